//! A stored object, and the headers that it keeps.

use super::content::Content;
use super::fault::Fault;
use super::quota::Charge;
use super::request::Request;
use super::tags::Tags;
use crate::protocol::s3::copy;
use arc_swap::ArcSwapOption;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::SystemTime;

const METADATA_MAX_BYTES: usize = 2 << 10;
const DEFAULT_CONTENT_TYPE: &str = "binary/octet-stream";
pub const STANDARD: &str = "STANDARD";
/// The first is the default.
const STORAGE_CLASSES: &[&str] = &[
    STANDARD,
    "DEEP_ARCHIVE",
    "GLACIER",
    "GLACIER_IR",
    "INTELLIGENT_TIERING",
    "ONEZONE_IA",
    "REDUCED_REDUNDANCY",
    "STANDARD_IA",
];
const DIRECTORY_STORAGE_CLASSES: &[&str] = &["EXPRESS_ONEZONE", "ONEZONE_IA"];

pub struct Object {
    pub content: Content,
    pub etag: String,
    pub modified: SystemTime,
    pub attributes: Attributes,
    /// The one thing that changes without a new version.
    pub tags: ArcSwapOption<Tags>,
    /// The [`fingerprint`] of the completion or rename that made it, by which a repeat of that is known.
    pub receipt: Option<u64>,
    _bookkeeping: Charge,
}

#[derive(Clone)]
pub struct Attributes {
    /// The content headers and the user's metadata, as the lines of a reply.
    pub lines: Box<str>,
    pub storage_class: &'static str,
}

impl Object {
    pub fn new(content: Content, attributes: Attributes, _bookkeeping: Charge) -> Object {
        let (etag, modified) = (content.etag(), SystemTime::now());
        Object { content, etag, modified, attributes, tags: ArcSwapOption::empty(), receipt: None, _bookkeeping }
    }

    pub fn with_tags(self, tags: Option<Arc<Tags>>) -> Object {
        Object { tags: ArcSwapOption::new(tags), ..self }
    }
}

/// The same for the same value, throughout a process.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Attributes {
    pub fn from_request(request: &Request) -> Result<Attributes, Fault> {
        let fields = &request.fields;
        let (mut lines, mut metadata_bytes) = (String::new(), 0);
        for (name, value) in fields.iter() {
            let name = String::from_utf8_lossy(name).to_ascii_lowercase();
            if copy::is_inherited(&name) {
                let value = str::from_utf8(value).map_err(|_| Fault::invalid(format!("{name} is not UTF-8")))?;
                metadata_bytes += name.strip_prefix("x-amz-meta-").map_or(0, |name| name.len() + value.len());
                lines.extend([&name, ": ", value, "\r\n"]);
            }
        }
        if metadata_bytes > METADATA_MAX_BYTES {
            return Err(Fault::new(400, "MetadataTooLarge", "The metadata is over the limit of 2 KiB"));
        }
        if fields.get("content-type").is_none() {
            lines.extend(["content-type: ", DEFAULT_CONTENT_TYPE, "\r\n"]);
        }
        let classes = if request.is_for_directory_bucket() { DIRECTORY_STORAGE_CLASSES } else { STORAGE_CLASSES };
        let asked = fields.get("x-amz-storage-class").unwrap_or(classes[0]);
        let storage_class = classes.iter().find(|&&class| class == asked);
        let unknown =
            || Fault::new(400, "InvalidStorageClass", format!("This bucket has no storage class {asked:.80}"));
        Ok(Attributes { lines: lines.into(), storage_class: storage_class.ok_or_else(unknown)? })
    }
}

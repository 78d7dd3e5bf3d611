//! A stored object, and the headers that it keeps.

use super::content::Content;
use super::fault::Fault;
use super::quota::Charge;
use crate::protocol::http::Fields;
use crate::protocol::s3::copy;
use std::time::SystemTime;

const METADATA_MAX_BYTES: usize = 2 << 10;
const DEFAULT_CONTENT_TYPE: &str = "binary/octet-stream";
pub const STANDARD: &str = "STANDARD";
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

pub struct Object {
    pub content: Content,
    pub etag: String,
    pub modified: SystemTime,
    pub attributes: Attributes,
    pub _bookkeeping: Charge,
}

#[derive(Clone)]
pub struct Attributes {
    /// The content headers and the user's metadata, as the lines of a reply.
    pub lines: Box<str>,
    pub storage_class: &'static str,
}

impl Attributes {
    pub fn from_request(fields: &Fields) -> Result<Attributes, Fault> {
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
        let asked = fields.get("x-amz-storage-class").unwrap_or(STANDARD);
        let storage_class = STORAGE_CLASSES.iter().find(|&&class| class == asked);
        let unknown = || Fault::new(400, "InvalidStorageClass", format!("There is no storage class {asked:.80}"));
        Ok(Attributes { lines: lines.into(), storage_class: storage_class.ok_or_else(unknown)? })
    }
}

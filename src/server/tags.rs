//! An object's tags, within S3's limits.

use super::fault::Fault;
use super::quota::Charge;
use super::request::decode;
use crate::protocol::http::Fields;
use serde::{Deserialize, Serialize};

const TAGS_MAX: usize = 10;
const KEY_MAX_CHARACTERS: usize = 128;
const VALUE_MAX_CHARACTERS: usize = 256;
/// What a tag takes besides its text.
const TAG_BYTES: usize = 96;

pub struct Tags {
    /// Sorted by key.
    pub list: Vec<Tag>,
    _charge: Charge,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Tag {
    key: String,
    value: String,
}

impl Tags {
    pub fn new(mut list: Vec<Tag>, reserve: impl FnOnce(u64) -> Result<Charge, Fault>) -> Result<Tags, Fault> {
        if list.len() > TAGS_MAX {
            return Err(Fault::new(400, "BadRequest", format!("An object can have at most {TAGS_MAX} tags")));
        }
        let fits = |text: &str, max| text.encode_utf16().count() <= max && !text.contains(char::is_control);
        let is_legal = |Tag { key, value }: &Tag| {
            !key.is_empty() && fits(key, KEY_MAX_CHARACTERS) && fits(value, VALUE_MAX_CHARACTERS)
        };
        if !list.iter().all(is_legal) {
            let rule = "A tag's key has 1 to 128 printable characters, and its value up to 256";
            return Err(Fault::new(400, "InvalidTag", rule));
        }
        list.sort_by(|one, other| one.key.cmp(&other.key));
        if !list.is_sorted_by(|one, next| one.key < next.key) {
            return Err(Fault::new(400, "InvalidTag", "Two tags have the same key"));
        }
        let bytes: usize = list.iter().map(|tag| TAG_BYTES + tag.key.len() + tag.value.len()).sum();
        Ok(Tags { _charge: reserve(bytes as u64)?, list })
    }
}

/// The tags in `x-amz-tagging`, which has the form of a query.
pub fn in_header(fields: &Fields) -> Result<Vec<Tag>, Fault> {
    let Some(header) = fields.all("x-amz-tagging").next() else { return Ok(Vec::new()) };
    let header = str::from_utf8(header).map_err(|_| Fault::invalid("x-amz-tagging is not UTF-8"))?;
    let pairs =
        header.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(key, value)| Ok(Tag { key: decode(key)?, value: decode(value)? })).collect()
}

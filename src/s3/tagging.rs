//! GetObjectTagging.

use super::get::Source;
use super::headers::is_condition;
use super::{Request, encode, xml};
use crate::Result;
use crate::http::Method;
use serde::Deserialize;

pub fn request(source: &Source) -> Request {
    let headers = source.headers.filtered(|name| !is_condition(name) && !name.contains("-server-side-"));
    Request::new(Method::Get, &source.location, headers)
        .query("tagging", "")
        .query_if("versionId", source.version.as_deref())
}

/// The tags, as the value of an `x-amz-tagging` header.
pub fn parse(body: &[u8]) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Tagging {
        #[serde(default)]
        tag_set: TagSet,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct TagSet {
        #[serde(default)]
        tag: Vec<Tag>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Tag {
        key: String,
        #[serde(default)]
        value: String,
    }
    let tags = xml::parse_result::<Tagging>("Tagging", "TagSet", body)?.tag_set.tag;
    Ok(encode::query(tags.iter().map(|tag| (tag.key.as_str(), tag.value.as_str()))))
}

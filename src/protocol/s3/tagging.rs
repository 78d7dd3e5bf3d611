//! GetObjectTagging and PutObjectTagging.

use super::checksum::content_md5;
use super::get::ObjectRef;
use super::headers::is_condition;
use super::{Request, encode, xml};
use crate::Result;
use crate::protocol::http::Method;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

pub fn get(source: &ObjectRef) -> Request {
    let headers = source.headers.filtered(|name| !is_condition(name) && !name.contains("-server-side-"));
    Request::new(Method::Get, &source.location, headers)
        .query("tagging", "")
        .query_if("versionId", source.version.as_deref())
}

/// `tags` is the value of an `x-amz-tagging` header.
pub fn put(object: &ObjectRef, tags: &str) -> Request {
    let text = |encoded: &str| xml::escape(&percent_decode_str(&encoded.replace('+', " ")).decode_utf8_lossy());
    let tag = |pair: &str| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        format!("<Tag><Key>{}</Key><Value>{}</Value></Tag>", text(key), text(value))
    };
    let tags: String = tags.split_terminator('&').map(tag).collect();
    let document = format!("<Tagging xmlns=\"{}\"><TagSet>{tags}</TagSet></Tagging>", xml::NAMESPACE);
    let md5 = content_md5([document.as_bytes()]);
    Request { method: Method::Put, ..get(object) }.header("content-md5", md5).document(document)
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

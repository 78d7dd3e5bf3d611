//! GetObjectTagging and PutObjectTagging.

use super::checksum::content_md5;
use super::get::ObjectRef;
use super::headers::is_condition;
use super::{Request, encode, xml};
use crate::Result;
use crate::protocol::http::Method;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use std::collections::BTreeMap;

pub type Tags = BTreeMap<String, String>;

pub fn get(source: &ObjectRef) -> Request {
    let headers = source.headers.filtered(|name| !is_condition(name) && !name.contains("-server-side-"));
    Request::new(Method::Get, &source.location, headers)
        .query("tagging", "")
        .query_if("versionId", source.version.as_deref())
}

/// `tags` is the value of an `x-amz-tagging` header.
pub fn from_header(tags: &str) -> Tags {
    let text = |encoded: &str| percent_decode_str(&encoded.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = tags.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(key, value)| (text(key), text(value))).collect()
}

pub fn to_header(tags: &Tags) -> String {
    encode::query(tags.iter().map(|(key, value)| (key.as_str(), value.as_str())))
}

/// No tags are set as an empty set, since a server that ignores `?tagging` would obey a DELETE.
pub fn put(object: &ObjectRef, tags: &Tags) -> Request {
    let tag = |(key, value): (&String, &String)| {
        format!("<Tag><Key>{}</Key><Value>{}</Value></Tag>", xml::escape(key), xml::escape(value))
    };
    let tags: String = tags.iter().map(tag).collect();
    let document = format!("<Tagging xmlns=\"{}\"><TagSet>{tags}</TagSet></Tagging>", xml::NAMESPACE);
    let md5 = content_md5([document.as_bytes()]);
    Request { method: Method::Put, ..get(object) }.header("content-md5", md5).document(document)
}

/// The tags, as the value of an `x-amz-tagging` header.
pub fn parse(body: &[u8]) -> Result<String> {
    Ok(to_header(&parse_tags(body)?))
}

pub fn parse_tags(body: &[u8]) -> Result<Tags> {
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
    Ok(tags.into_iter().map(|tag| (tag.key, tag.value)).collect())
}

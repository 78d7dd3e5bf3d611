//! GetObject and HeadObject.

use crate::protocol::http::{ByteRange, decimal};
use crate::server::bucket::Found;
use crate::server::conditions;
use crate::server::fault::Fault;
use crate::server::object::{Object, STANDARD};
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::store::Store;
use httpdate::HttpDate;

pub fn object(store: &Store, request: &Request) -> Result<Reply, Fault> {
    let Found { object, version } = store.find(request.bucket(), request.key(), request.version_id()?)?;
    if !conditions::OF_GET.is_modified(&request.fields, &object)? {
        return Ok(with_validators(Reply::new(304).version(version), &object));
    }
    let (content, size) = (&object.content, object.content.len());
    let asked = request.fields.get("range").and_then(parse_range);
    let mut reply = match asked.map(|range| range.within(size)) {
        Some(bytes) if bytes.is_empty() => {
            let fault = Fault::new(416, "InvalidRange", format!("The range is outside the object's {size} bytes"));
            return Ok(Reply::from(fault).header("content-range", format_args!("bytes */{size}")));
        }
        Some(bytes) => Reply::content(206, content, bytes.clone())
            .header("content-range", format_args!("bytes {}-{}/{size}", bytes.start, bytes.end - 1)),
        None => Reply::content(200, content, 0..size),
    };
    if asked.is_none() && request.fields.has_token("x-amz-checksum-mode", "ENABLED") {
        reply =
            reply.header("x-amz-checksum-crc64nvme", content.checksum()).lines("x-amz-checksum-type: FULL_OBJECT\r\n");
    }
    if object.attributes.storage_class != STANDARD {
        reply = reply.header("x-amz-storage-class", object.attributes.storage_class);
    }
    if let Some(tags) = &*object.tags.load() {
        reply = reply.header("x-amz-tagging-count", tags.list.len());
    }
    Ok(with_validators(reply.version(version), &object)
        .lines("accept-ranges: bytes\r\n")
        .lines(&object.attributes.lines))
}

fn with_validators(reply: Reply, object: &Object) -> Reply {
    reply.header("etag", &object.etag).header("last-modified", HttpDate::from(object.modified))
}

/// `None` for a backwards, malformed or multiple range, which S3 answers with the whole object.
pub fn parse_range(value: &str) -> Option<ByteRange> {
    match value.strip_prefix("bytes=")?.split_once('-')? {
        ("", len) => decimal(len).map(ByteRange::Suffix),
        (first, "") => decimal(first).map(ByteRange::From),
        (first, last) => {
            let (start, last) = (decimal(first)?, decimal(last)?);
            (start <= last).then_some(ByteRange::Bounded { start, end: last.saturating_add(1) })
        }
    }
}

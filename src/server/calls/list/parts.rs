//! ListParts.

use super::query::Query;
use crate::server::calls::multipart::{find, printable_key};
use crate::server::fault::Fault;
use crate::server::reply::{Reply, xml_time};
use crate::server::request::Request;
use crate::server::state::State;
use serde::Serialize;
use std::ops::Bound::{Excluded, Unbounded};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Page<'a> {
    bucket: &'a str,
    key: String,
    upload_id: &'a str,
    part_number_marker: u64,
    next_part_number_marker: u64,
    max_parts: usize,
    is_truncated: bool,
    part: Vec<Listed>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    part_number: u64,
    last_modified: String,
    e_tag: String,
    size: u64,
    #[serde(rename = "ChecksumCRC64NVME")]
    checksum: String,
}

pub fn page(state: &State, request: &Request) -> Result<Reply, Fault> {
    let (query, marker) = (Query::of(request, "max-parts")?, request.number("part-number-marker")?.unwrap_or(0));
    let (part, is_truncated) = state.store.with(request.bucket(), |bucket| {
        let later = find(bucket, request)?.parts.range((Excluded(marker), Unbounded));
        Ok(query.page(later.map(|(&part_number, (part, _))| Listed {
            part_number,
            last_modified: xml_time(part.modified),
            e_tag: part.content.etag(),
            size: part.content.len(),
            checksum: part.content.checksum().to_string(),
        })))
    })?;
    let page = Page {
        bucket: request.bucket(),
        key: printable_key(request),
        upload_id: request.parameter("uploadId").unwrap_or_default(),
        part_number_marker: marker,
        next_part_number_marker: part.last().map_or(marker, |last| last.part_number),
        max_parts: query.page_size,
        is_truncated,
        part,
    };
    state.document("ListPartsResult", &page)
}

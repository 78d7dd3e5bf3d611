//! ListParts, for one part.

use super::headers::Headers;
use super::{Request, xml};
use crate::Result;
use crate::protocol::http::Method;
use serde::Deserialize;

/// Asks about the part that `upload_part` has sent.
pub fn request(upload_part: &Request, headers: Headers) -> Request {
    let listing = Request::new(Method::Get, &upload_part.location, headers).query("max-parts", "1");
    let before = number_of(upload_part).saturating_sub(1).to_string();
    listing.query_if("uploadId", upload_part.parameter("uploadId")).query("part-number-marker", before)
}

/// The size and ETag of that part, if it is listed.
pub fn parse(upload_part: &Request, body: &[u8]) -> Result<Option<(u64, String)>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        #[serde(default)]
        part: Vec<Part>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Part {
        part_number: u32,
        size: u64,
        #[serde(rename = "ETag")]
        etag: String,
    }
    let mut parts = xml::parse_result::<Listed>("ListPartsResult", "Part", body)?.part.into_iter();
    Ok(parts.find(|part| part.part_number == number_of(upload_part)).map(|part| (part.size, part.etag)))
}

fn number_of(upload_part: &Request) -> u32 {
    upload_part.parameter("partNumber").and_then(|number| number.parse().ok()).unwrap_or(0)
}

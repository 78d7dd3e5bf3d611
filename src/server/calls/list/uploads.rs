//! ListMultipartUploads.

use super::query::{Echo, Query};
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
    #[serde(flatten)]
    echo: Echo,
    max_uploads: usize,
    is_truncated: bool,
    next_key_marker: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_upload_id_marker: Option<String>,
    upload: Vec<Listed>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
    upload_id: String,
    initiated: String,
    storage_class: &'static str,
}

pub fn page(state: &State, request: &Request) -> Result<Reply, Fault> {
    let query = Query::of(request, "max-uploads")?;
    let after = markers(request)?.max((query.prefix.to_owned(), String::new()));
    let (mut upload, is_truncated) = state.store.with(request.bucket(), |bucket| {
        let later = bucket.uploads.range((Excluded(after), Unbounded));
        let entries =
            later.take_while(|((key, _), _)| key.starts_with(query.prefix)).map(|((key, id), upload)| Listed {
                key: key.clone(),
                upload_id: id.clone(),
                initiated: xml_time(upload.started),
                storage_class: upload.attributes.storage_class,
            });
        Ok(query.page(entries))
    })?;
    let (next_key_marker, next_upload_id_marker) = match upload.last() {
        None => (String::new(), None),
        Some(last) if request.is_for_directory_bucket() => {
            (hex::encode(format!("{} {}", last.upload_id, last.key)), None)
        }
        Some(last) => (query.encode(&last.key), Some(last.upload_id.clone())),
    };
    upload.iter_mut().for_each(|listed| listed.key = query.encode(&listed.key));
    let (bucket, echo, max_uploads) = (request.bucket(), query.echo(), query.page_size);
    let page = Page { bucket, echo, max_uploads, is_truncated, next_key_marker, next_upload_id_marker, upload };
    state.document("ListMultipartUploadsResult", &page)
}

/// The key and the id after which to go on. A directory bucket hides both in the key marker.
fn markers(request: &Request) -> Result<(String, String), Fault> {
    let key_marker = request.parameter("key-marker").unwrap_or_default();
    if request.is_for_directory_bucket() && !key_marker.is_empty() {
        let text = hex::decode(key_marker).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (id, key) =
            text.split_once(' ').ok_or_else(|| Fault::invalid("The key marker is not one of this bucket's"))?;
        return Ok((key.to_owned(), id.to_owned()));
    }
    // Without an id, the marker stands after all uploads of its key: ids are hexadecimal, and sort before this.
    let id_marker = request.parameter("upload-id-marker").filter(|id| !id.is_empty()).unwrap_or("z");
    Ok((key_marker.to_owned(), id_marker.to_owned()))
}

//! ListObjectsV2 and ListMultipartUploads.

use crate::protocol::s3::encode;
use crate::server::fault::Fault;
use crate::server::object::Object;
use crate::server::reply::{Reply, xml_time};
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::store::Bucket;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

const PAGE_MAX_ENTRIES: u64 = 1000;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ObjectPage<'a> {
    name: &'a str,
    prefix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delimiter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding_type: Option<&'static str>,
    max_keys: usize,
    key_count: usize,
    is_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    continuation_token: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_continuation_token: Option<String>,
    contents: Vec<ListedObject<'a>>,
    common_prefixes: Vec<CommonPrefix>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ListedObject<'a> {
    key: String,
    last_modified: String,
    e_tag: &'a str,
    size: u64,
    storage_class: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

/// A key with its object, or a common prefix.
type Entry = (String, Option<Arc<Object>>);

pub fn objects(state: &State, request: &Request) -> Result<Reply, Fault> {
    let (encoding, max_keys) = (Encoding::of(request)?, page_size(request, "max-keys")?);
    let prefix = request.parameter("prefix").unwrap_or_default();
    let delimiter = request.parameter("delimiter").filter(|delimiter| !delimiter.is_empty());
    let (token, start_after) = (request.parameter("continuation-token"), request.parameter("start-after"));
    let after = token.map_or_else(|| Ok(start_after.unwrap_or_default().to_owned()), key_in_token)?;

    // One more than fits shows whether the page is the last.
    let mut entries: Vec<Entry> = state
        .store
        .with(request.bucket(), |bucket| Ok(walk(bucket, prefix, delimiter, &after).take(max_keys + 1).collect()))?;
    let has_more = entries.len() > max_keys;
    entries.truncate(max_keys);
    let next = entries.last().filter(|_| has_more).map(|(last, _)| STANDARD.encode(last));

    let (mut contents, mut common_prefixes) = (Vec::new(), Vec::new());
    for (name, object) in &entries {
        match object {
            Some(object) => contents.push(ListedObject {
                key: encoding.apply(name),
                last_modified: xml_time(object.modified),
                e_tag: &object.etag,
                size: object.content.len(),
                storage_class: object.attributes.storage_class,
            }),
            None => common_prefixes.push(CommonPrefix { prefix: encoding.apply(name) }),
        }
    }
    let page = ObjectPage {
        name: request.bucket(),
        prefix: encoding.apply(prefix),
        delimiter: delimiter.map(|text| encoding.apply(text)),
        start_after: start_after.map(|text| encoding.apply(text)),
        encoding_type: encoding.0,
        max_keys,
        key_count: entries.len(),
        is_truncated: next.is_some(),
        continuation_token: token,
        next_continuation_token: next,
        contents,
        common_prefixes,
    };
    state.document("ListBucketResult", &page)
}

/// The entries under `prefix` that sort after `after`. It jumps over the keys that a common prefix stands for.
fn walk(bucket: &Bucket, prefix: &str, delimiter: Option<&str>, after: &str) -> impl Iterator<Item = Entry> {
    let mut from = if after < prefix { Included(prefix.to_owned()) } else { Excluded(after.to_owned()) };
    let mut latest = after.to_owned();
    std::iter::from_fn(move || {
        loop {
            let (key, object) = bucket.objects.range::<String, _>((from.as_ref(), Unbounded)).next()?;
            let rest = key.strip_prefix(prefix)?;
            let Some(len) = delimiter.and_then(|delimiter| Some(rest.find(delimiter)? + delimiter.len())) else {
                from = Excluded(key.clone());
                return Some((key.clone(), Some(Arc::clone(object))));
            };
            let common = &key[..prefix.len() + len];
            from = Excluded(format!("{common}{}", char::MAX).max(key.clone()));
            if common > latest.as_str() {
                latest = common.to_owned();
                return Some((latest.clone(), None));
            }
        }
    })
}

fn key_in_token(token: &str) -> Result<String, Fault> {
    let key = STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    key.ok_or_else(|| Fault::invalid("The continuation token is not one of this server's"))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct UploadPage<'a> {
    bucket: &'a str,
    prefix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding_type: Option<&'static str>,
    max_uploads: usize,
    is_truncated: bool,
    next_key_marker: &'a str,
    next_upload_id_marker: &'a str,
    upload: &'a [ListedUpload],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ListedUpload {
    key: String,
    upload_id: String,
    initiated: String,
    storage_class: &'static str,
}

pub fn uploads(state: &State, request: &Request) -> Result<Reply, Fault> {
    let (encoding, max_uploads) = (Encoding::of(request)?, page_size(request, "max-uploads")?);
    let prefix = request.parameter("prefix").unwrap_or_default();
    let key_marker = request.parameter("key-marker").unwrap_or_default();
    // Without an id, the marker stands after all uploads of its key: ids are hexadecimal, and sort before this.
    let id_marker = request.parameter("upload-id-marker").filter(|id| !id.is_empty()).unwrap_or("z");
    let (key, id) = (key_marker, id_marker).max((prefix, ""));

    let mut listed: Vec<ListedUpload> = state.store.with(request.bucket(), |bucket| {
        let later = bucket.uploads.range((Excluded((key.to_owned(), id.to_owned())), Unbounded));
        let page = later.take_while(|((key, _), _)| key.starts_with(prefix)).take(max_uploads + 1);
        let entries = page.map(|((key, id), upload)| ListedUpload {
            key: encoding.apply(key),
            upload_id: id.clone(),
            initiated: xml_time(upload.started),
            storage_class: upload.attributes.storage_class,
        });
        Ok(entries.collect())
    })?;
    let is_truncated = listed.len() > max_uploads && max_uploads > 0;
    listed.truncate(max_uploads);
    let page = UploadPage {
        bucket: request.bucket(),
        prefix: encoding.apply(prefix),
        encoding_type: encoding.0,
        max_uploads,
        is_truncated,
        next_key_marker: listed.last().map_or("", |last| &last.key),
        next_upload_id_marker: listed.last().map_or("", |last| &last.upload_id),
        upload: &listed,
    };
    state.document("ListMultipartUploadsResult", &page)
}

fn page_size(request: &Request, parameter: &str) -> Result<usize, Fault> {
    Ok(request.number(parameter)?.unwrap_or(PAGE_MAX_ENTRIES).min(PAGE_MAX_ENTRIES) as usize)
}

/// The `encoding-type` that was asked for.
struct Encoding(Option<&'static str>);

impl Encoding {
    fn of(request: &Request) -> Result<Encoding, Fault> {
        match request.parameter("encoding-type") {
            None => Ok(Encoding(None)),
            Some("url") => Ok(Encoding(Some("url"))),
            Some(_) => Err(Fault::invalid("The only encoding-type is url")),
        }
    }

    /// S3 writes a space as `+` here.
    fn apply(&self, text: &str) -> String {
        if self.0.is_some() { encode::path(text).to_string().replace("%20", "+") } else { text.to_owned() }
    }
}

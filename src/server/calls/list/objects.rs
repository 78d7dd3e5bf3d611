//! ListObjects and ListObjectsV2.

use super::query::{CommonPrefix, Echo, Query};
use super::walk::{self, Entry};
use crate::server::fault::Fault;
use crate::server::object::Object;
use crate::server::reply::{Reply, xml_time};
use crate::server::request::Request;
use crate::server::state::State;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

const ROOT: &str = "ListBucketResult";

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Page<'a> {
    name: &'a str,
    #[serde(flatten)]
    echo: Echo,
    max_keys: usize,
    is_truncated: bool,
    contents: Vec<ListedObject>,
    common_prefixes: Vec<CommonPrefix>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ListedObject {
    key: String,
    last_modified: String,
    e_tag: String,
    size: u64,
    storage_class: &'static str,
}

pub fn v1(state: &State, request: &Request) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Document<'a> {
        marker: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_marker: Option<String>,
        #[serde(flatten)]
        page: Page<'a>,
    }
    let (query, marker) = (Query::of(request, "max-keys")?, request.parameter("marker").unwrap_or_default());
    let (page, next) = page(state, request, &query, marker)?;
    // Without a delimiter, S3 leaves the client to go on from the last key.
    let next_marker = query.delimiter.and(next).map(|last| query.encode(&last));
    state.document(ROOT, &Document { marker: query.encode(marker), next_marker, page })
}

pub fn v2(state: &State, request: &Request) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Document<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        start_after: Option<String>,
        key_count: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        continuation_token: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_continuation_token: Option<String>,
        #[serde(flatten)]
        page: Page<'a>,
    }
    let query = Query::of(request, "max-keys")?;
    let (token, start_after) = (request.parameter("continuation-token"), request.parameter("start-after"));
    let after = token.map_or_else(|| Ok(start_after.unwrap_or_default().to_owned()), key_in_token)?;
    let (page, next) = page(state, request, &query, &after)?;
    let document = Document {
        start_after: start_after.map(|text| query.encode(text)),
        key_count: page.contents.len() + page.common_prefixes.len(),
        continuation_token: token,
        next_continuation_token: next.map(|last| STANDARD.encode(last)),
        page,
    };
    state.document(ROOT, &document)
}

/// The page, and its last name if it is truncated.
fn page<'a>(
    state: &State,
    request: &'a Request,
    query: &Query<'_>,
    after: &str,
) -> Result<(Page<'a>, Option<String>), Fault> {
    let (entries, is_truncated) = state.store.with(request.bucket(), |bucket| {
        let owned = |(name, versions): Entry<'_>| (name.to_owned(), versions.and_then(|it| it.current().cloned()));
        Ok(match request.is_for_directory_bucket() {
            true => query.page(walk::in_hash_order(bucket, query, after).into_iter().map(owned)),
            false => query.page(walk::in_key_order(bucket, query, after, |it| it.current().is_some()).map(owned)),
        })
    })?;
    let (mut contents, mut common_prefixes) = (Vec::new(), Vec::new());
    for (name, object) in &entries {
        match object {
            Some(object) => contents.push(ListedObject::new(query.encode(name), object)),
            None => common_prefixes.push(CommonPrefix { prefix: query.encode(name) }),
        }
    }
    let (name, echo, max_keys) = (request.bucket(), query.echo(), query.page_size);
    let next = entries.last().filter(|_| is_truncated).map(|(last, _)| last.clone());
    Ok((Page { name, echo, max_keys, is_truncated, contents, common_prefixes }, next))
}

impl ListedObject {
    fn new(key: String, object: &Object) -> ListedObject {
        ListedObject {
            key,
            last_modified: xml_time(object.modified),
            e_tag: object.etag.clone(),
            size: object.content.len(),
            storage_class: object.attributes.storage_class,
        }
    }
}

fn key_in_token(token: &str) -> Result<String, Fault> {
    let key = STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    key.ok_or_else(|| Fault::invalid("The continuation token is not one of this server's"))
}

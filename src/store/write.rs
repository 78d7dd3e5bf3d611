//! Writing and copying whole objects.

use super::AmazonS3;
use super::error::{self, convert, generic, not_supported};
use super::policy::with_headers;
use super::read::ATTRIBUTE_HEADERS;
use crate::protocol::s3::headers::Headers;
use crate::{Payload, Written};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, CopyMode, Error, PutMode, PutOptions, PutPayload, PutResult, Result, TagSet,
};

pub(super) async fn put(store: &AmazonS3, path: &Path, bytes: PutPayload, options: PutOptions) -> Result<PutResult> {
    let headers = new_object_headers(store, path, &options.attributes, &options.tags)?;
    let put = with_headers!(store.client.put(store.at(path), payload(bytes)), headers);
    let written = match options.mode {
        PutMode::Overwrite => put.await.map_err(convert),
        _ if !store.policy.conditional_put => Err(Error::NotImplemented {
            operation: "a conditional `put_opts` while conditional_put is disabled".to_owned(),
            implementer: store.to_string(),
        }),
        PutMode::Create => put.if_none_match("*").await.map_err(error::of_creating),
        PutMode::Update(version) => {
            let etag = version.e_tag.ok_or_else(|| generic("a conditional update needs the object's ETag"))?;
            put.if_match(etag).await.map_err(error::of_updating)
        }
    };
    written.map(|written| put_result(&written))
}

pub(super) async fn copy(store: &AmazonS3, from: &Path, to: &Path, mode: CopyMode) -> Result<()> {
    let copy = with_headers!(store.client.copy(store.at(from), store.at(to)), store.policy.copy);
    match mode {
        CopyMode::Overwrite => copy.await.map(drop).map_err(convert),
        CopyMode::Create => {
            let copy = if store.policy.conditional_copy_in_parts { copy.multipart() } else { copy };
            copy.if_none_match("*").await.map(drop).map_err(error::of_creating)
        }
    }
}

pub(super) fn new_object_headers(
    store: &AmazonS3,
    path: &Path,
    attributes: &Attributes,
    tags: &TagSet,
) -> Result<Headers> {
    let mut headers = store.policy.write.clone();
    if let Some(content_type) = store.policy.content_type_by_suffix(path) {
        headers.set_checked("content-type", content_type).map_err(generic)?;
    }
    for (attribute, value) in attributes {
        let name = match (attribute, ATTRIBUTE_HEADERS.iter().find(|(_, known)| known == attribute)) {
            (Attribute::Metadata(key), _) => &format!("x-amz-meta-{key}"),
            (_, Some((name, _))) => *name,
            (_, None) => return Err(not_supported(format!("objring does not know the attribute {attribute:?}"))),
        };
        headers.set_checked(name, value).map_err(generic)?;
    }
    if store.policy.tagging && !tags.is_empty() {
        headers.set_checked("x-amz-tagging", tags.encoded()).map_err(generic)?;
    }
    Ok(headers)
}

pub(super) fn payload(bytes: PutPayload) -> Payload {
    bytes.into_iter().collect()
}

pub(super) fn put_result(written: &Written) -> PutResult {
    let (e_tag, version) = (written.etag().map(str::to_owned), written.version_id().map(str::to_owned));
    PutResult { e_tag, version, extensions: Default::default() }
}

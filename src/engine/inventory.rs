//! Buckets, versions and unfinished uploads.
//!
//! A server that lacks one of these calls may ignore the query that names it, and carry out another call. So a reply
//! must show what it answers, and away from AWS a read goes before each change.

use super::Call;
use super::request::{self, Attempts};
use crate::protocol::http::Head;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::inventory::buckets::{self, BucketEntry, BucketListing};
use crate::protocol::s3::inventory::uploads::{self, UploadEntry, UploadListing};
use crate::protocol::s3::inventory::versions::{VersionEntry, VersionListing};
use crate::protocol::s3::inventory::{Marker, Page, folder_of, versioning};
use crate::protocol::s3::list::Listing;
use crate::protocol::s3::{Request, bucket, xml};
use crate::{Error, ErrorKind, Result};
use std::sync::Arc;

/// How far a listing of uploads has come.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct UploadCursor {
    scope: Scope,
    marker: Option<Marker>,
}

/// MinIO takes a prefix of uploads for a whole key. What else is under it shows only in a listing of the bucket.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Scope {
    #[default]
    PerhapsOneKey,
    Prefix,
    RestOfBucket,
}

pub(crate) async fn list_buckets(
    call: &Arc<Call>,
    listing: &BucketListing,
    token: Option<&str>,
) -> Result<Page<BucketEntry, String>> {
    read(call, &listing.request(token), buckets::parse).await.map_err(lacks("listing buckets"))
}

pub(crate) async fn list_versions(
    call: &Arc<Call>,
    listing: &VersionListing,
    marker: Option<&Marker>,
) -> Result<Page<VersionEntry, Marker>> {
    read(call, &listing.request(marker), |body| listing.parse(body)).await.map_err(lacks("listing versions"))
}

pub(crate) async fn list_uploads(
    call: &Arc<Call>,
    listing: &UploadListing,
    cursor: UploadCursor,
) -> Result<Page<UploadEntry, UploadCursor>> {
    let (wanted, mut scope) = (&listing.prefix, cursor.scope);
    let prefix = match scope {
        Scope::RestOfBucket => wanted.with_key("")?,
        _ if wanted.is_directory_bucket() => folder_of(wanted)?,
        _ => wanted.clone(),
    };
    let asked = UploadListing { prefix, ..listing.clone() };
    let mut page = match read(call, &asked.request(cursor.marker.as_ref()), |body| asked.parse(body)).await {
        // So rclone says that the bucket has none.
        Err(error) if error.code() == Some("NoSuchUpload") => return Ok(Page { entries: Vec::new(), next: None }),
        page => page.map_err(lacks("listing uploads"))?,
    };
    let is_below = |upload: &UploadEntry| upload.key() != wanted.key();
    let takes_prefixes = call.tenant.capabilities.is_aws || wanted.is_directory_bucket() || wanted.key().is_empty();
    if scope == Scope::PerhapsOneKey && (takes_prefixes || page.entries.iter().any(is_below)) {
        scope = Scope::Prefix;
    }
    let is_new = |upload: &UploadEntry| scope != Scope::RestOfBucket || is_below(upload);
    page.entries.retain(|upload| upload.key().starts_with(wanted.key()) && is_new(upload));
    let next = match (page.next, scope) {
        (None, Scope::PerhapsOneKey) => Some(UploadCursor { scope: Scope::RestOfBucket, marker: None }),
        (None, _) => None,
        (marker, scope) => Some(UploadCursor { scope, marker }),
    };
    Ok(Page { entries: page.entries, next })
}

/// Aborts an upload to the call's location.
pub(crate) async fn abort_upload(call: &Arc<Call>, id: &str, headers: Headers) -> Result<()> {
    if !call.tenant.capabilities.is_aws {
        let request = uploads::look_up(&call.location, id, headers.clone());
        let known = read_beside_object(Attempts::new(call, None), &request, uploads::parse_look_up).await;
        let why = "its parts are listed first, to be sure that the server would not delete the object instead";
        unless_trusted(call, known.map_err(lacks("listing an upload's parts")), why)?;
    }
    remove(call, &uploads::abort(&call.location, id, headers)).await.map_err(lacks("aborting uploads"))
}

pub(crate) async fn set_versioning(call: &Arc<Call>, enabled: bool, headers: Headers) -> Result<()> {
    let change = versioning::put(&call.location, enabled, headers.clone());
    let query = versioning::get(&call.location, headers);
    let check = async || {
        let why = "the setting is read too, to be sure that the server has it";
        let found = read(call, &query, versioning::parse).await;
        unless_trusted(call, found.map(Some), why)
    };
    let set = async {
        if call.tenant.capabilities.is_aws {
            return request::perform(call, &change).await;
        }
        // Without its query, the change is a request to make the bucket.
        check().await?;
        request::perform(call, &change).await?;
        match check().await? == Some(!enabled) {
            true => Err(Error::new(ErrorKind::Unsupported, "it accepted the setting, and did not keep it")),
            false => Ok(()),
        }
    };
    set.await.map_err(lacks("versioning"))
}

/// Deletes the call's bucket, if it is empty.
pub(crate) async fn delete_bucket(call: &Arc<Call>, headers: Headers) -> Result<()> {
    if !call.tenant.capabilities.is_aws {
        let why = "it is listed first, since SeaweedFS deletes a bucket with all that is in it";
        if let Some(contents) = unless_trusted(call, find_contents(call, &headers).await, why)? {
            return Err(Error::new(ErrorKind::Conflict, format!("the bucket is not empty: {contents}")));
        }
    }
    match remove(call, &bucket::delete(&call.location, headers.clone())).await {
        Err(error) if error.code() == Some("BucketNotEmpty") => match find_contents(call, &headers).await {
            Ok(Some(contents)) => Err(error.and(contents)),
            _ => Err(error),
        },
        outcome => outcome.map_err(lacks("deleting buckets")),
    }
}

/// Says what the call's bucket still holds.
async fn find_contents(call: &Arc<Call>, headers: &Headers) -> Result<Option<&'static str>> {
    const OBJECTS: &str = "it holds objects";
    let (prefix, headers) = (call.location.clone(), headers.clone());
    let listing = Listing { prefix, delimiter: None, start_after: None, page_size: None, headers };
    let objects = request::list_page(call, &listing, None).await?;
    if !objects.entries.is_empty() {
        return Ok(Some(OBJECTS));
    }
    if !call.location.is_directory_bucket() {
        let Listing { prefix, headers, .. } = listing;
        match list_versions(call, &VersionListing { prefix, delimiter: None, page_size: None, headers }, None).await {
            Ok(versions) if !versions.entries.is_empty() => return Ok(Some("old versions or delete markers remain")),
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
            _ => {}
        }
    }
    Ok(objects.next.map(|_| OBJECTS))
}

/// Sends a deletion, which an attempt whose reply was lost may have carried out.
async fn remove(call: &Arc<Call>, request: &Request) -> Result<()> {
    let mut attempts = Attempts::new(call, None);
    match attempts.exchange(request, |_, _| Ok(())).await {
        Err(error) if error.kind() == ErrorKind::NotFound && attempts.maybe_applied => Ok(()),
        outcome => outcome,
    }
}

async fn read<T>(call: &Arc<Call>, request: &Request, parse: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
    Attempts::new(call, None).exchange(request, |_, body| parse(body)).await
}

/// Reads a document at an object's own path. The object itself may be of any size, and may look like that document.
pub(super) async fn read_beside_object<T>(
    mut attempts: Attempts,
    request: &Request,
    parse: fn(&[u8]) -> Result<T>,
) -> Result<T> {
    let call = Arc::clone(&attempts.call);
    let refuse_object = |head: &Head| match ["etag", "last-modified"].iter().any(|it| head.fields.get(it).is_some()) {
        true if !call.tenant.capabilities.is_aws => {
            Err(Error::new(ErrorKind::Unsupported, "it answered with the object itself"))
        }
        _ => Ok(()),
    };
    let (head, reply) = attempts.send(request).await?;
    refuse_object(&head)?;
    match reply.collect(xml::DOCUMENT_MAX_BYTES, &call.engine().pool, &call.trace).await.and_then(|body| parse(&body)) {
        Err(error) if error.is_transient() => {
            attempts.exchange(request, |head, body| refuse_object(&head).and_then(|()| parse(body))).await
        }
        document => document.inspect(|_| attempts.succeeded()),
    }
}

/// The outcome of a read that guards a change. Whoever may not read must trust the server, with `probe_server(false)`.
pub(super) fn unless_trusted<T: Default>(call: &Call, outcome: Result<T>, why: &str) -> Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::AccessDenied && call.may_probe() => Err(error.and(why)),
        Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(T::default()),
        outcome => outcome,
    }
}

/// Names `feature` in an error which shows that the server does not have it.
pub(super) fn lacks(feature: &'static str) -> impl Fn(Error) -> Error {
    move |error| {
        let is_refused = error.status() == Some(501) || error.code() == Some("NotImplemented");
        match is_refused || error.kind() == ErrorKind::Unsupported {
            true => error.meaning(ErrorKind::Unsupported, &format!("the server does not support {feature}")),
            false => error,
        }
    }
}

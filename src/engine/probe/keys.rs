//! Some servers take `a\b`, `a//b` or `/a/b` for `a/b`. No call on such a key may read or change that other object.

use super::scratch::{Experiment, SCRATCH_BYTES, Scratch, for_reads, lock};
use crate::endpoint::capabilities::Keeping;
use crate::engine::request::Attempts;
use crate::engine::{Call, request};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers::{Headers, is_checksum, is_condition};
use crate::protocol::s3::key::{self, Oddities};
use crate::protocol::s3::list::Listing;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Location, Result};
use std::sync::Arc;

const LISTED_PAGES_MAX: usize = 16;

fn oddities(call: &Call, at: &Location) -> Option<Oddities> {
    Oddities::of(at.key()).filter(|_| call.may_probe_at(at))
}

/// Fails unless the server stores the call's key as it is named. The caller must hold no permit, here and below.
pub(crate) async fn check_write(call: &Call, headers: &Headers, empty: bool) -> Result<()> {
    let Some(oddities) = oddities(call, &call.location) else { return Ok(()) };
    let known = call.capabilities();
    // A key that ends in a slash may be good for a folder's marker, and lose any bytes.
    let empty = empty && call.location.key().ends_with('/');
    let experiment = || -> Experiment<Keeping> { Box::new(move |scratch| Box::pin(keeps_the_key(scratch, empty))) };
    match Box::pin(known.keys.find((oddities, empty), call, headers, experiment)).await {
        Ok(Keeping::Kept) => Ok(()),
        Ok(Keeping::Unreadable) if oddities.are_only_accents() => Ok(()),
        Ok(Keeping::Unreadable) => Err(Error::new(
            ErrorKind::AccessDenied,
            "a scratch object could not be read back, so nothing shows that the server keeps such a key",
        )),
        Ok(Keeping::Renamed) => {
            let path = key::as_path(call.location.key());
            let message =
                format!("the server cannot store this key as it is named: it takes it for a path, like {path:?}");
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        Err(error) => {
            Err(error
                .and("that was a scratch object, to learn whether the server keeps such a key; nothing else was sent"))
        }
    }
}

async fn keeps_the_key(scratch: &Scratch, empty: bool) -> Result<Keeping> {
    let (call, headers) = (&scratch.call, for_reads(&scratch.headers));
    let odd = call.location.with_key(&key::alike(call.location.key(), &scratch.name))?;
    let bytes = if empty { &[] } else { SCRATCH_BYTES };
    scratch.put(&odd, bytes).await?;
    match look(call, &odd, &headers).await? {
        Presence::Found(info) if info.size() == Some(bytes.len() as u64) => {}
        Presence::Hidden => return Ok(Keeping::Unreadable),
        _ => return Ok(Keeping::Renamed),
    }
    let aliased = look_at_aliases(call, &odd, &headers).await?.iter().any(|alias| matches!(alias, Presence::Found(_)));
    // A server may answer for a folder as if it were an object.
    let kept = !aliased || (empty && is_listed(call, &odd, &headers).await?);
    Ok(if kept { Keeping::Kept } else { Keeping::Renamed })
}

/// A HEAD of a key that comes from the caller.
pub(crate) async fn describe(call: &Arc<Call>, source: &ObjectRef) -> Result<ObjectInfo> {
    check_read(call, source).await?;
    request::head(call, source).await
}

/// Fails if a read of `source` would get another object's bytes. It writes nothing, and needs no other right.
pub(crate) async fn check_read(call: &Arc<Call>, source: &ObjectRef) -> Result<()> {
    match oddities(call, &source.location).filter(|_| source.version.is_none()) {
        Some(oddities) => Box::pin(check_odd_read(call, source, oddities)).await,
        None => Ok(()),
    }
}

async fn check_odd_read(call: &Arc<Call>, source: &ObjectRef, oddities: Oddities) -> Result<()> {
    let (at, known) = (&source.location, call.tenant.capabilities.of(source.location.bucket()));
    if lock(&known.distinct_in_reads).contains(&oddities) {
        return Ok(());
    }
    let headers = source.headers.filtered(|name| !is_condition(name) && !is_checksum(name));
    let own = match look(call, at, &headers).await? {
        Presence::Found(own) => own.etag().map(str::to_owned),
        // A refused HEAD has no code, and does not show that a GET would be refused.
        _ => match etag_by_get(call, at, &headers).await? {
            Some(etag) => etag,
            None => return check_listed(call, at, &headers).await.map_err(|error| cannot_tell(error, at))?,
        },
    };
    let aliases = look_at_aliases(call, at, &headers).await?;
    let is_the_same = |alias: &Presence| matches!(alias, Presence::Found(info) if info.etag() == own.as_deref());
    if aliases.iter().any(is_the_same) {
        return check_listed(call, at, &headers).await.map_err(|error| cannot_tell(error, at))?;
    }
    if aliases.iter().any(|alias| matches!(alias, Presence::Hidden)) {
        // Whoever may not list is told that of every missing key.
        return check_listed(call, at, &headers).await.or_else(|error| match error.kind() {
            ErrorKind::AccessDenied => Ok(Ok(())),
            _ => Err(cannot_tell(error, at)),
        })?;
    }
    // An alias with another ETag teaches nothing: it may be the same object, which has just been replaced.
    if aliases.iter().all(|alias| matches!(alias, Presence::Absent)) {
        lock(&known.distinct_in_reads).insert(oddities);
    }
    Ok(())
}

/// `None` if the object is empty, and so has no first byte to ask for.
async fn etag_by_get(call: &Arc<Call>, at: &Location, headers: &Headers) -> Result<Option<Option<String>>> {
    let source = ObjectRef { location: at.clone(), version: None, headers: headers.clone() };
    match Attempts::new(call, None).send(&source.get(Some(ByteRange::Bounded { start: 0, end: 1 }))).await {
        Err(error) if error.kind() == ErrorKind::InvalidRange => Ok(None),
        answer => Ok(Some(answer?.0.fields.get("etag").map(str::to_owned))),
    }
}

/// The outer error is the listing's own.
async fn check_listed(call: &Arc<Call>, at: &Location, headers: &Headers) -> Result<Result<()>> {
    let message = || format!("there is no such key; the server takes it for a path, like {:?}", key::as_path(at.key()));
    Ok(is_listed(call, at, headers).await?.then_some(()).ok_or_else(|| Error::new(ErrorKind::NotFound, message())))
}

/// Whether to send a deletion of `at`. If not, there is no such key, and the server might delete another for it.
pub(crate) async fn is_safe_to_delete(call: &Arc<Call>, at: &Location, headers: &Headers) -> Result<bool> {
    let Some(oddities) = oddities(call, at) else { return Ok(true) };
    let headers = for_reads(headers);
    Box::pin(async {
        let harmless = |alias: &Presence| match alias {
            Presence::Found(_) => false,
            Presence::Absent => true,
            Presence::Hidden => oddities.are_only_accents(),
        };
        // A key such as `/` is the bucket itself, as a path.
        let aliases = look_at_aliases(call, at, &headers).await?;
        let is_harmless = aliases.iter().all(harmless) && !key::as_path(at.key()).is_empty();
        Ok(is_harmless || is_listed(call, at, &headers).await.map_err(|error| cannot_tell(error, at))?)
    })
    .await
}

fn cannot_tell(error: Error, at: &Location) -> Error {
    error.and(&format!("only a listing shows whether the server takes this key for '{}'", key::as_path(at.key())))
}

enum Presence {
    Found(ObjectInfo),
    Absent,
    /// The server would not say.
    Hidden,
}

async fn look_at_aliases(call: &Arc<Call>, at: &Location, headers: &Headers) -> Result<Vec<Presence>> {
    let mut found = Vec::new();
    // Composing can make a key longer, and then it names nothing.
    for alias in key::aliases(at.key()).iter().filter_map(|alias| at.with_key(alias).ok()) {
        found.push(look(call, &alias, headers).await?);
    }
    Ok(found)
}

async fn look(call: &Arc<Call>, at: &Location, headers: &Headers) -> Result<Presence> {
    match request::head(call, &ObjectRef { location: at.clone(), version: None, headers: headers.clone() }).await {
        Ok(info) => Ok(Presence::Found(info)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Presence::Absent),
        Err(error) if error.status().is_some() && !error.is_transient() => Ok(Presence::Hidden),
        Err(error) => Err(error),
    }
}

/// The request names only clean folders, since some servers spell their keys as those were spelt.
async fn is_listed(call: &Arc<Call>, at: &Location, headers: &Headers) -> Result<bool> {
    let (key, folder) = (at.key(), key::clean_folder(at.key()));
    let before = &key[..key.char_indices().last().map_or(0, |(last, _)| last)];
    let listing = Listing {
        prefix: at.with_key(folder)?,
        delimiter: None,
        start_after: (before.len() > folder.len() && !before[folder.len()..].contains('/')).then(|| before.to_owned()),
        page_size: (key == folder).then_some(1),
        headers: for_reads(headers),
    };
    let mut token = None;
    for _ in 0..LISTED_PAGES_MAX {
        let page = request::list_page(call, &listing, token.as_deref()).await?;
        if page.next.is_none() || page.entries.iter().any(|entry| entry.key() >= key) {
            return Ok(page.entries.iter().any(|entry| entry.key() == key));
        }
        token = page.next;
    }
    Err(Error::limit(format!("the key is not within {LISTED_PAGES_MAX} pages of where it should be listed")))
}

//! What only directory buckets have: zones, a control plane, CreateSession, appending and RenameObject.

use super::credentials::Credentials;
use super::headers::{Headers, RENAME_SOURCE, WRITE_OFFSET};
use super::{Request, elements, encode, xml};
use crate::protocol::http::{Fields, Method};
use crate::{Error, ErrorKind, Location, Result};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use std::time::Duration;

/// The id of the zone that a name such as `logs--usw2-az1--x-s3` holds.
pub fn zone(bucket: &str) -> Option<&str> {
    let (rest, _suffix) = bucket.rsplit_once("--")?;
    rest.rsplit_once("--").map(|(_, zone)| zone).filter(|zone| !zone.is_empty())
}

/// Whether the request is about a directory bucket itself, and not about what it holds.
pub fn is_for_control_plane(request: &Request) -> bool {
    let has = |name: &str| request.parameter(name).is_some();
    let is_about_the_bucket = || match request.method {
        Method::Put | Method::Delete => true,
        _ => ["location", "tagging", "versioning"].into_iter().any(has),
    };
    request.location.key().is_empty() && request.location.bucket().ends_with("--x-s3") && is_about_the_bucket()
}

/// Whether a session's keys may sign it. They are good for one bucket, and a copy may read another.
pub fn takes_a_session(request: &Request) -> bool {
    request.location.is_directory_bucket()
        && request.parameter("session").is_none()
        && request.headers.get("x-amz-copy-source").is_none()
        && !is_for_control_plane(request)
}

pub fn create_session(bucket: &Location) -> Request {
    Request::to_bucket(Method::Get, bucket, Headers::default()).query("session", "")
}

/// The keys, and how long they have left at `now`.
pub fn parse_session(fields: &Fields, body: &[u8], now: Timestamp) -> Result<(Credentials, Duration)> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Created {
        credentials: Keys,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Keys {
        access_key_id: String,
        secret_access_key: String,
        session_token: String,
        expiration: String,
    }
    // A server that does not know the parameter takes the request for a listing.
    if elements::root_name(body).as_deref() == Some("ListBucketResult") {
        return Err(explain_no_session(Error::protocol("it answered with a listing")));
    }
    let keys = xml::parse_result::<Created>("CreateSessionResult", "Credentials", body)?.credentials;
    let ends: Timestamp =
        keys.expiration.trim().parse().map_err(|_| Error::protocol("the session has no valid end"))?;
    let keys = Credentials::new(keys.access_key_id, keys.secret_access_key).session_token(keys.session_token);
    if keys.session_token.is_none() {
        return Err(Error::protocol("the session has no token"));
    }
    // The server's clock counts, but it states only whole seconds. Ours says where in that second it is.
    let date = fields.get("date").and_then(|date| Timestamp::try_from(httpdate::parse_http_date(date).ok()?).ok());
    let now = date.map_or(now, |date| now.clamp(date, date.checked_add(SignedDuration::from_secs(1)).unwrap_or(date)));
    let life = ends.duration_since(now).try_into().unwrap_or_default();
    Ok((Credentials { is_bucket_session: true, ..keys }.checked()?, life))
}

pub fn explain_no_session(error: Error) -> Error {
    error.meaning(ErrorKind::Unsupported, "the name is a directory bucket's, and the server has no CreateSession")
}

/// Turns a PUT into an append to an object of `offset` bytes.
pub fn append(put: Request, offset: u64) -> Request {
    put.header(WRITE_OFFSET, offset.to_string())
}

/// `token` lets the server know a repetition of this request.
pub fn rename(source: &Location, destination: &Location, mut headers: Headers, token: u128) -> Request {
    let (bucket, key) = (source.bucket(), source.key());
    // Servers take the key alone, or `[/]bucket/key`. Only a key that looks like the latter needs it.
    let is_ambiguous = key.starts_with('/') || key.strip_prefix(bucket).is_some_and(|rest| rest.starts_with('/'));
    let folder = if is_ambiguous { format!("/{bucket}/") } else { String::new() };
    if headers.get("x-amz-client-token").is_none() {
        headers.set("x-amz-client-token", format!("{token:032x}"));
    }
    let request = Request::new(Method::Put, destination, headers).query("renameObject", "");
    request.header(RENAME_SOURCE, format!("{folder}{}", encode::path(key)))
}

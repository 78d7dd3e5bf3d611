//! The checks of an endpoint. They only read: the first bytes of one object, and a listing if a folder is named.

mod paths;
mod reach;

use super::finding::{Finding, Need};
use super::settings;
use crate::failure::Outcome;
use crate::options::{Globals, TransportName};
use objring::{Client, ClientBuilder, Error, ErrorKind, Location, Object};
use reach::Lookups;
use std::time::{Duration, SystemTime};

const SAMPLE_BYTES: u64 = 4096;
const LISTED_KEYS_MAX: usize = 100;
/// A diagnosis should not wait out the retries that a transfer would.
const ATTEMPTS_MAX: u32 = 2;
const PATHS_TRIED_MAX: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Servers refuse from 5 minutes on.
const SKEW_WARNING_SECONDS: u64 = 60;

pub fn check(globals: &Globals, target: &Location) -> Outcome<Vec<Finding>> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    Ok(runtime.block_on(examine(globals, target)).unwrap_or_else(|error| vec![settings::refused(&error)]))
}

fn impatient(builder: ClientBuilder) -> ClientBuilder {
    builder.max_attempts(ATTEMPTS_MAX).call_timeout(CALL_TIMEOUT)
}

/// An error is for settings with which no client starts.
async fn examine(globals: &Globals, target: &Location) -> Result<Vec<Finding>, Error> {
    let lookups = Lookups::default();
    let builder = impatient(settings::tolerant_builder(globals)).resolver(lookups.resolver());
    let unsigned = builder.clone().anonymous().build()?;
    let any_object = if target.key().is_empty() { target.with_key("key")? } else { target.clone() };
    let url = unsigned.presign(&any_object).await?;
    let origin = url.split('/').take(3).collect::<Vec<_>>().join("/");
    let paths = paths::list(&unsigned.snapshot(), &origin);
    // Enough to get past every path that is broken.
    let builder = builder.max_attempts(ATTEMPTS_MAX.max(paths.len().min(PATHS_TRIED_MAX) as u32));
    let mut outcome = async { sample(&builder.clone().build()?, target).await }.await;
    let no_keys = outcome.as_ref().err().filter(|error| error.kind() == ErrorKind::Credentials).cloned();
    if no_keys.is_some() {
        // The way to the server can be checked without them.
        outcome = sample(&unsigned, target).await;
    }

    let unanswered =
        outcome.as_ref().err().filter(|error| error.status().is_none() || error.kind() == ErrorKind::Proxy);
    let mut findings = reach::check(&origin, paths.len(), &lookups, unanswered);
    findings.extend(paths::check(&builder.anonymous(), &paths, &any_object).await);
    if let Some(error) = no_keys {
        let remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a --profile, or pass --no-sign-request";
        findings.push(Finding::fail("credentials", error, remedy));
    } else if unanswered.is_none() {
        findings.extend(credentials(globals, outcome.as_ref().err()));
        match outcome {
            Ok(Some(object)) => findings.extend([readable(&object), clock(&object), dialect(globals, &object).await]),
            Ok(None) => findings.extend(nothing_to_read(target)),
            Err(error) => findings.push(refusal(&error)),
        }
    }
    Ok(findings)
}

/// The first bytes of the object, or of one in the folder. A GET, since the refusal of a HEAD states no cause.
async fn sample(client: &Client, target: &Location) -> Result<Option<Object>, Error> {
    let is_folder = target.key().is_empty() || target.key().ends_with('/');
    let object = if is_folder { first_with_bytes(client, target).await? } else { Some(target.clone()) };
    let Some(object) = object else { return Ok(None) };
    match client.get(object).range(0..SAMPLE_BYTES).await {
        // A folder may have been named without its slash.
        Err(error) if error.kind() == ErrorKind::NotFound && !is_folder => {
            let folder = target.with_key(&format!("{}/", target.key()))?;
            let Ok(Some(object)) = first_with_bytes(client, &folder).await else { return Err(error) };
            client.get(object).range(0..SAMPLE_BYTES).await.map(Some)
        }
        outcome => outcome.map(Some),
    }
}

async fn first_with_bytes(client: &Client, folder: &Location) -> Result<Option<Location>, Error> {
    let mut entries = client.list(folder).stream();
    for _ in 0..LISTED_KEYS_MAX {
        match entries.next().await.transpose()? {
            Some(entry) if entry.size() > 0 => return Ok(Some(entry.location().clone())),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// A refusal is left to [`refusal`]. A server says that a key is missing only to those whom it lets in.
fn credentials(globals: &Globals, error: Option<&Error>) -> Option<Finding> {
    let detail = if globals.no_sign_request { "none: the server takes unsigned requests" } else { "accepted" };
    error.is_none_or(|error| error.kind() == ErrorKind::NotFound).then(|| Finding::ok("credentials", detail))
}

fn refusal(error: &Error) -> Finding {
    let (check, remedy) = match (error.code().unwrap_or_default(), error.kind()) {
        ("RequestTimeTooSkewed", _) => ("clock", "synchronise this host and the server, as with chrony"),
        ("InvalidAccessKeyId", _) => {
            ("credentials", "use a key id that this endpoint knows: check --profile and AWS_ACCESS_KEY_ID")
        }
        ("SignatureDoesNotMatch", _) => ("credentials", "check the secret key, and that no proxy rewrites the request"),
        ("ExpiredToken" | "InvalidToken", _) => ("credentials", "log in again, or renew AWS_SESSION_TOKEN"),
        (_, ErrorKind::AccessDenied) => {
            ("credentials", "use keys that may read it: s3:GetObject, and s3:ListBucket for a folder")
        }
        (_, ErrorKind::NotFound) => ("object", "name a bucket and a key that exist; `objring ls` lists them"),
        (_, ErrorKind::Throttled) => ("object", "the server is overloaded or starting: try again later"),
        _ => ("object", "check that --endpoint-url and --region name the S3 service, and read its log"),
    };
    Finding::fail(check, error, remedy)
}

fn readable(object: &Object) -> Finding {
    let (location, wait) = (object.info().location(), object.report().timings().first_byte);
    Finding::ok("object", format!("{location}: read {} bytes, the first after {wait:.1?}", object.bytes().len()))
}

fn nothing_to_read(folder: &Location) -> [Finding; 2] {
    let remedy = "name an object of one byte or more";
    [
        Finding::warn("object", format!("{folder} lists nothing to read, so the clock is not checked"), remedy),
        Finding::lack("dialect", Need::Rdma, "not known, with nothing to read", remedy),
    ]
}

fn clock(object: &Object) -> Finding {
    let Some(theirs) = object.info().header("date").and_then(|date| httpdate::parse_http_date(date).ok()) else {
        return Finding::warn("clock", "the server sends no date to compare with", "compare `date -u` on both hosts");
    };
    let (skew, direction) = match SystemTime::now().duration_since(theirs) {
        Ok(ahead) => (ahead.as_secs(), "ahead of"),
        Err(behind) => (behind.duration().as_secs(), "behind"),
    };
    if skew < SKEW_WARNING_SECONDS {
        return Finding::ok("clock", format!("within {} s of the server's", skew + 1));
    }
    let remedy = "synchronise both, as with chrony. objring adjusts after one refusal, but its presigned URLs cannot";
    Finding::warn("clock", format!("{skew} s {direction} the server's"), remedy)
}

/// Reads the same bytes again as a transfer would, which probes the endpoint by reading alone.
async fn dialect(globals: &Globals, over_tcp: &Object) -> Finding {
    const CHECK: &str = "dialect";
    let remedy = "it takes a device here and a server that speaks dc or rc-v2. Name rc-v3 or v1 with --rdma-dialect, \
        and beside https pass --transport rdma";
    if globals.transport == TransportName::Tcp {
        return Finding::ok(CHECK, "not tried, under --transport tcp");
    } else if over_tcp.bytes().is_empty() {
        return Finding::lack(
            CHECK,
            Need::Rdma,
            "not known: the object is empty",
            "name an object of one byte or more",
        );
    }
    let read = async {
        let client = impatient(globals.client_builder()).rdma_min_size(1).build()?;
        let object = client.get(over_tcp.info().location()).range(0..SAMPLE_BYTES).await;
        client.idle().await;
        object
    };
    match read.await {
        Err(error) => Finding::lack(CHECK, Need::Rdma, error, remedy),
        Ok(object) if object.report().rdma_bytes() == 0 => {
            let reason = object.report().fallback_reason().unwrap_or("the bytes went over TCP");
            Finding::lack(CHECK, Need::Rdma, format!("none: {reason}"), remedy)
        }
        Ok(object) if object.info().etag() == over_tcp.info().etag() && object.bytes() != over_tcp.bytes() => {
            let detail = format!("{} gave other bytes than TCP did", object.report().transport());
            Finding::fail(CHECK, detail, "use --transport tcp, and report it to the server's maker")
        }
        Ok(object) => {
            Finding::ok(CHECK, format!("{} carried a read; writes are not tried", object.report().transport()))
        }
    }
}

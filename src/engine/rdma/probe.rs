//! Finds out which dialect a bucket's server speaks, by a transfer that can do no harm: a read of one byte, or a part
//! of a scratch upload.

use super::confirm;
use super::fallback::{is_about_the_object, is_local};
use crate::engine::connection::{Failure, Miss, RetryAction};
use crate::engine::multipart::OpenUpload;
use crate::engine::request::Attempts;
use crate::engine::{Call, Job, request};
use crate::protocol::http::{ByteRange, Method};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::list::Listing;
use crate::protocol::s3::put::Integrity;
use crate::protocol::s3::{Request, delete};
use crate::{Error, ErrorKind, Location, Result};
use objring_runtime::Buffer;
use objring_runtime::rdma::Memory;
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// Several packets at any MTU, so that ends which differ in theirs fail here.
const SCRATCH_BYTES: usize = 10_000;
const LISTED_KEYS_MAX: u32 = 16;
const TIMEOUT_MIN: Duration = Duration::from_secs(60);

/// Why a probe found no dialect.
pub(super) enum Negative {
    /// Asking again at once would give the same.
    Settled(String),
    Unsettled(String),
    /// The object to read was replaced or removed, which says nothing of the endpoint.
    ObjectChanged(Error),
}

/// Runs a probe as a call of its own, so that it stays out of its caller's report.
pub(super) async fn run_probe<F>(
    caller: &Call,
    location: Location,
    probe: impl FnOnce(Arc<Call>) -> F + Send + 'static,
) -> Result<Dialect, Negative>
where
    F: Future<Output = Result<Result<Dialect, Negative>>> + 'static,
{
    let timeout = Some(caller.tenant.tuning.stall_timeout.saturating_mul(4).max(TIMEOUT_MIN));
    let job = Job { timeout, priority: caller.priority, ..Job::new(&caller.tenant, "PROBE", location) };
    match async { job.start(probe)?.await }.await {
        Ok((found, _)) => found,
        Err(error) => Err(Negative::Unsettled(format!("the probe for RDMA failed: {error}"))),
    }
}

pub(super) async fn probe_by_reading(call: Arc<Call>, source: ObjectRef) -> Result<Result<Dialect, Negative>> {
    let request = source.get(Some(ByteRange::Bounded { start: 0, end: 1 }));
    try_dialects(&call, &request, || Memory::Writable(Buffer::new(1)), &Cell::default()).await
}

/// For a server that takes whole objects and no parts: reads the first byte of any object beside the one to write.
pub(super) async fn probe_by_listing(call: Arc<Call>) -> Result<Result<Dialect, Negative>> {
    let prefix = call.location.with_key(folder(&call.location))?;
    let listing = Listing {
        prefix,
        delimiter: None,
        start_after: None,
        page_size: Some(LISTED_KEYS_MAX),
        headers: Headers::default(),
    };
    let entries = request::list_page(&call, &listing, None).await?.entries;
    let entry = entries
        .iter()
        .find(|entry| entry.size() > 0)
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "there is nothing to read"))?;
    let source = ObjectRef { location: entry.location().clone(), version: None, headers: Headers::default() };
    match probe_by_reading(call, source).await? {
        // That object is no concern of the writer's.
        Err(Negative::ObjectChanged(error)) => Err(error),
        found => Ok(found),
    }
}

pub(super) async fn probe_by_part(call: Arc<Call>) -> Result<Result<Dialect, Negative>> {
    let integrity = Integrity { signed_payload: false, ..call.tenant.tuning.integrity };
    let open = OpenUpload::create(&call, Headers::default(), integrity).await?;
    // In pages of its own, since a child that is forked meanwhile may lack those that are registered.
    let mut bytes = Buffer::new(SCRATCH_BYTES);
    bytes.fill(0x5a);
    let (bytes, may_be_stored) = (bytes.into_bytes(), Cell::new(false));
    let (request, _) = open.upload().part(1, bytes.clone().into());
    let found = try_dialects(&call, &request, || Memory::Readable(bytes.clone()), &may_be_stored).await;
    let _ = open.abort().await;
    if !may_be_stored.get() {
        return found;
    }
    // Some rc-v2 servers ignore the target's query, and would store each part as the whole object.
    let scratch = ObjectRef { location: call.location.clone(), version: None, headers: Headers::default() };
    let verdict = match request::head(&call, &scratch).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return found,
        Ok(stored) => {
            if stored.size() == Some(SCRATCH_BYTES as u64) {
                call.capabilities().rdma.proved(Dialect::RcV2);
            }
            Negative::Settled("the server stores an rc-v2 part as a whole object".to_owned())
        }
        // A key that may not be read is refused whether it exists or not.
        Err(error) => {
            Negative::Unsettled(format!("it cannot be checked that rc-v2 parts are stored as parts: {error}"))
        }
    };
    let _ = request::perform(&call, &delete::one(&call.location, None, Headers::default())).await;
    Ok(Err(verdict))
}

/// Sets `may_be_stored` if an rc-v2 session has got as far as moving the bytes.
async fn try_dialects(
    call: &Arc<Call>,
    request: &Request,
    memory: impl Fn() -> Memory,
    may_be_stored: &Cell<bool>,
) -> Result<Result<Dialect, Negative>> {
    let rdma = call.tenant.rdma().expect("only a client with RDMA probes");
    let (mut reasons, mut settled, writes) = (Vec::new(), true, request.method == Method::Put);
    for &dialect in &rdma.dialects {
        let (mut attempts, len) = (Attempts::new(call, None), request.body.len().max(1));
        if let Some(reason) = dialect.cannot_carry(request, 0, len) {
            reasons.push(reason);
            settled = false;
            continue;
        }
        let miss = loop {
            let outcome = attempts.send_by_rdma(&rdma.sender, dialect, request, 0..len, memory()).await?.1;
            if dialect == Dialect::RcV2
                && matches!(outcome, Ok(_) | Err(Miss::Failed(Failure { maybe_applied: true, .. })))
            {
                may_be_stored.set(true);
            }
            let outcome = match outcome {
                Ok(receipt) if writes => confirm::write(&mut attempts, dialect, request, receipt).await?.map(drop),
                outcome => outcome.and_then(|receipt| confirm::count(dialect, &receipt)),
            };
            match outcome {
                Ok(()) => return Ok(Ok(dialect)),
                Err(Miss::Failed(failure))
                    if !matches!(failure.action, RetryAction::Wait(_))
                        || failure.error.kind() == ErrorKind::Throttled =>
                {
                    attempts.recover(failure).await?;
                }
                Err(miss) => break miss,
            }
        };
        let (reason, mishandled) = match miss {
            Miss::Declined(reason) => (reason, false),
            Miss::Botched(reason) => (reason, true),
            Miss::Failed(failure)
                if !writes
                    && is_about_the_object(dialect, &failure)
                    && failure.error.kind() != ErrorKind::AccessDenied =>
            {
                return Ok(Err(Negative::ObjectChanged(failure.error)));
            }
            Miss::Failed(failure) => {
                settled &= would_fail_again(dialect, &failure);
                (failure.error.to_string(), failure.error.kind() == ErrorKind::ChecksumMismatch)
            }
        };
        // That it can read in this dialect would prove nothing for a PUT.
        if writes && mishandled && dialect != Dialect::RcV2 && rdma.single_puts {
            call.capabilities().rdma.forbid_single_puts(&format!("{dialect} mishandled a part: {reason}"));
        }
        reasons.push(format!("{dialect}: {reason}"));
    }
    let reason = format!("the endpoint speaks no RDMA here ({})", reasons.join("; "));
    Ok(Err(if settled { Negative::Settled(reason) } else { Negative::Unsettled(reason) }))
}

fn would_fail_again(dialect: Dialect, failure: &Failure) -> bool {
    let error = &failure.error;
    if is_local(failure) {
        // A device never learns DC, but a port comes back and locked memory is freed.
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
        return cause.is_some_and(|cause| cause.kind() == io::ErrorKind::Unsupported);
    }
    // Refusing the part's checksum is how a server that ignores the token answers.
    let lasting = !error.is_transient() || error.kind() == ErrorKind::ChecksumMismatch;
    lasting && error.status().is_some_and(|status| status < 500) && !is_about_the_object(dialect, failure)
}

/// In the same folder, where the caller is likely to have the same rights.
pub(super) fn scratch_beside(location: &Location) -> Location {
    let name = format!(".objring-probe-{:032x}", fastrand::u128(..));
    let beside = location.with_key(&format!("{}{name}", folder(location)));
    beside.or_else(|_| location.with_key(&name)).expect("the name is short")
}

fn folder(location: &Location) -> &str {
    &location.key()[..location.key().rfind('/').map_or(0, |slash| slash + 1)]
}

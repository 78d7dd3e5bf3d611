//! Makes a directory bucket's session when a request needs one, and renews it for as long as it is used.
//!
//! One CreateSession runs at a time for a bucket, as a job of its own. Only requests with no valid session wait for it.

use crate::endpoint::sessions::{BucketSession, Standing};
use crate::engine::scheduler::Priority;
use crate::engine::{Call, Job, Tenant};
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::express;
use crate::{Error, Location, Result};
use futures_util::future::LocalBoxFuture;
use objring_runtime::{sleep_until, spawn};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Gives the keys and their life.
pub(super) type Creating = LocalBoxFuture<'static, Result<(Credentials, Duration)>>;
/// Sends CreateSession for the call's bucket. That takes attempts, which in turn come here.
type Create = fn(call: Arc<Call>, with_retries: bool) -> Creating;

/// Whether `session` can sign now. If it is due, its renewal starts.
pub(super) fn is_ready(tenant: &Arc<Tenant>, at: &Location, session: &Arc<BucketSession>, create: Create) -> bool {
    let standing = session.standing(Instant::now());
    if standing == Standing::Due {
        renew(tenant, at, session, create);
    }
    standing != Standing::Over
}

/// Returns once the bucket of `at` has a session. The caller must hold no permit.
pub(super) async fn wait(call: &Call, at: &Location, create: Create) -> Result<()> {
    let (session, began) = (call.tenant.sender.sessions.of(at.bucket()), Instant::now());
    let waiting = async {
        // If the one who asks gives up, the next in line takes over.
        let mut last_failure = session.creating.lock().await;
        if session.standing(Instant::now()) != Standing::Over {
            return Ok(());
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(failed_at, _)| *failed_at >= began) {
            return Err(error.clone());
        }
        let own = Arc::clone(&session);
        let running = job(&call.tenant, at).start(async move |call| replace(call, &own, create, true).await)?;
        let outcome = running.await.map(drop).map_err(explain);
        *last_failure = outcome.clone().err().map(|error| (Instant::now(), error));
        outcome
    };
    call.trace.timed(|time| &mut time.credentials, waiting).await.map_err(|error| error.moved_to(at))
}

/// It makes no retries, which would hold up `Client::idle`. After a failure, a later request starts it again.
fn renew(tenant: &Arc<Tenant>, at: &Location, session: &Arc<BucketSession>, create: Create) {
    let Ok(turn) = Arc::clone(&session.creating).try_lock_owned() else { return };
    if session.standing(Instant::now()) == Standing::Fresh {
        return;
    }
    let session = Arc::clone(session);
    let started = job(tenant, at).start(async move |call| {
        let _turn = turn;
        replace(call, &session, create, false).await.inspect_err(|error| {
            tracing::warn!(%error, "a session could not be renewed, and the earlier one stays in use");
            session.postpone_renewal();
        })
    });
    started.into_iter().for_each(|running| running.detach());
}

fn job(tenant: &Arc<Tenant>, at: &Location) -> Job {
    // The deadlines are those of the calls that wait.
    let timeout = Some(Duration::MAX);
    Job { priority: Priority::High, timeout, ..Job::new(tenant, "SESSION for", at.without_key()) }
}

async fn replace(call: Arc<Call>, session: &Arc<BucketSession>, create: Create, with_retries: bool) -> Result<()> {
    let (keys, life) = create(Arc::clone(&call), with_retries).await?;
    // The timer must keep neither alive.
    let (tenant, timed, at) = (Arc::downgrade(&call.tenant), Arc::downgrade(session), call.location.clone());
    session.replace(keys, life, |due| {
        spawn(async move {
            sleep_until(due).await;
            if let Some((tenant, session)) = tenant.upgrade().zip(timed.upgrade().filter(|session| session.is_used())) {
                renew(&tenant, &at, &session, create);
            }
        })
    });
    Ok(())
}

/// A 404 must not pass for the absence of the object that the caller is after.
fn explain(error: Error) -> Error {
    match (error.status(), error.code()) {
        (_, Some("NoSuchBucket")) => error,
        (Some(404 | 405 | 501), _) => express::explain_no_session(error),
        _ => error,
    }
}

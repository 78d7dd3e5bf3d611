//! Runs a probe as a call of its own, once for all who ask, and removes the scratch objects that it wrote.

use crate::endpoint::capabilities::{Finding, Findings};
use crate::engine::job::CLEAN_UP_TIMEOUT;
use crate::engine::request::Attempts;
use crate::engine::{Call, Job, request};
use crate::protocol::http::Method;
use crate::protocol::s3::checksum::content_md5;
use crate::protocol::s3::headers::{self, Headers};
use crate::protocol::s3::put::Stored;
use crate::protocol::s3::{Request, key};
use crate::{Location, Result};
use futures_util::future::{Either, LocalBoxFuture, select};
use objring_runtime::{TaskError, timeout};
use std::cell::RefCell;
use std::hash::Hash;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::watch;

pub(super) const SCRATCH_BYTES: &[u8] = b"objring wrote this to learn what the server can do. It may be deleted.";

pub(super) type Experiment<A> = Box<dyn for<'a> FnOnce(&'a Scratch) -> LocalBoxFuture<'a, Result<A>> + Send>;

impl<Q: Copy + Eq + Hash, A: Copy + Send + Sync + 'static> Findings<Q, A> {
    /// The caller must hold no permit, as the probe needs one.
    pub(super) async fn find(
        &self,
        question: Q,
        caller: &Call,
        headers: &Headers,
        experiment: impl Fn() -> Experiment<A>,
    ) -> Result<A> {
        loop {
            let (finding, own) = {
                let mut findings = lock(&self.0);
                match findings.get(&question).filter(|finding| !matches!(*finding.borrow(), Some(Err(_)))) {
                    Some(finding) => (finding.subscribe(), None),
                    None => {
                        let (own, finding) = watch::channel(None);
                        findings.insert(question, own.clone());
                        (finding, Some(own))
                    }
                }
            };
            let is_own = own.map(|own| start(caller, headers, own, experiment())).is_some();
            match wait(finding).await {
                // Another caller's rights, in another folder, say nothing of ours.
                Err(error) if !is_own && !error.is_transient() => {}
                outcome => return outcome,
            }
        }
    }
}

/// A probe that nobody else waits for.
pub(super) async fn run<A: Copy + Send + Sync + 'static>(
    caller: &Call,
    headers: &Headers,
    experiment: Experiment<A>,
) -> Result<A> {
    let (own, finding) = watch::channel(None);
    start(caller, headers, own, experiment);
    wait(finding).await
}

async fn wait<A: Copy>(mut finding: watch::Receiver<Option<Result<A>>>) -> Result<A> {
    let found = finding.wait_for(Option::is_some).await.ok().and_then(|found| found.clone());
    found.unwrap_or_else(|| Err(TaskError::Stopped.into()))
}

/// The probe outlives callers that give up, so that it gets to clean up.
fn start<A: Send + Sync + 'static>(caller: &Call, headers: &Headers, finding: Finding<A>, experiment: Experiment<A>) {
    /// Tells those who wait if the probe's ring stops.
    struct Due<A>(Finding<A>);
    impl<A> Drop for Due<A> {
        fn drop(&mut self) {
            self.0.send_modify(|found| {
                found.get_or_insert_with(|| Err(TaskError::Stopped.into()));
            });
        }
    }
    let job = Job::new(&caller.tenant, "PROBE", caller.location.clone());
    let (due, headers) = (Due(finding), headers.filtered(belongs_on_scratch));
    let started = Job { priority: caller.priority, outlives_close: true, ..job }.start(async move |call| {
        let name = format!(".objring-probe-s3-{:032x}", fastrand::u128(..));
        let scratch = Scratch { call, name, headers, written: RefCell::default() };
        let probing = pin!(async {
            let outcome = experiment(&scratch).await;
            scratch.clean_up().await;
            outcome
        });
        let outcome = match select(probing, pin!(due.0.closed())).await {
            Either::Left((outcome, _)) => Some(outcome),
            Either::Right((_, rest)) => timeout(CLEAN_UP_TIMEOUT, rest).await.ok(),
        };
        scratch.warn_of_leftovers();
        due.0.send_replace(outcome);
        Ok(())
    });
    started.into_iter().for_each(|running| running.detach());
}

/// A bucket's policy or a gateway may demand any other of the caller's headers.
fn belongs_on_scratch(name: &str) -> bool {
    const PREFIXES: &[&str] = &["content-", "x-amz-copy-source", "x-amz-object-lock-", "x-amz-storage-class"];
    let about_the_object = PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || name.ends_with("-directive");
    !(about_the_object || headers::is_condition(name) || headers::is_checksum(name) || name.contains("-customer-"))
}

/// The objects of one probe.
pub(super) struct Scratch {
    pub(super) call: Arc<Call>,
    pub(super) name: String,
    pub(super) headers: Headers,
    written: RefCell<Vec<(Location, Option<String>)>>,
}

impl Scratch {
    /// In the caller's folder, where it is likely to have the same rights.
    pub(super) fn beside(&self, suffix: &str) -> Result<Location> {
        let (location, name) = (&self.call.location, format!("{}{suffix}", self.name));
        let folder = key::clean_folder(location.key());
        location.with_key(&format!("{folder}{name}")).or_else(|_| location.with_key(&name))
    }

    pub(super) fn put_request(&self, at: &Location, bytes: &'static [u8]) -> Request {
        let request = Request::new(Method::Put, at, self.headers.clone()).body(bytes.into(), false);
        if at.is_directory_bucket() { request } else { request.header("content-md5", content_md5([bytes])) }
    }

    pub(super) async fn put(&self, at: &Location, bytes: &'static [u8]) -> Result<Stored> {
        self.write(&mut Attempts::new(&self.call, None), &self.put_request(at, bytes)).await
    }

    /// Sends a request that may make an object, and notes that for removal.
    pub(super) async fn write(&self, attempts: &mut Attempts, request: &Request) -> Result<Stored> {
        self.written.borrow_mut().push((request.location.clone(), None));
        let outcome = attempts.exchange(request, |head, _| Stored::from_fields(&head.fields, None)).await;
        let mut written = self.written.borrow_mut();
        if !attempts.maybe_applied {
            written.pop();
        }
        written.extend(outcome.iter().map(|stored| (request.location.clone(), stored.version_id.clone())));
        outcome
    }

    async fn clean_up(&self) {
        let mut written = self.written.borrow().clone();
        written.dedup();
        for object in written.iter().rev() {
            let remove =
                async |version| request::delete_one(&self.call, &object.0, version, for_reads(&self.headers)).await;
            let removed = match remove(object.1.as_deref()).await {
                // Deleting a version is a right of its own, and Object Lock forbids it. A marker at least hides it.
                Err(error) if !error.is_transient() && object.1.is_some() => remove(None).await,
                outcome => outcome,
            };
            self.written.borrow_mut().retain(|other| removed.is_err() || other != object);
        }
    }

    fn warn_of_leftovers(&self) {
        if let Some((object, _)) = self.written.borrow().last() {
            tracing::warn!(?object, "a scratch object could not be deleted");
        }
    }
}

/// Those of a call's headers that belong on a read or a deletion of another object: who asks, and who pays.
pub(crate) fn for_reads(given: &Headers) -> Headers {
    given.filtered(|name| belongs_on_scratch(name) && !headers::is_attribute(name))
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! A value that a blocking call loads and that goes stale: credentials, or a host's addresses.
//!
//! Reading takes no lock. One load runs at a time, on a helper thread, and only callers with no valid value wait.

use crate::{Error, ErrorKind, Result};
use arc_swap::ArcSwapOption;
use futures_util::future::{FutureExt, Shared};
use objring_runtime::{Task, unblock, unblock_alone};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a failed load is believed, so that a queue of calls does not become a queue of loads.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);
const REFRESH_RETRY_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Refreshed<T>(Arc<State<T>>);

pub(crate) struct Loaded<T> {
    pub(crate) value: T,
    /// From then on it is loaded again in the background.
    pub(crate) refresh_at: Option<Instant>,
    /// From then on it is not used.
    pub(crate) expires_at: Option<Instant>,
}

type Entry<T> = Loaded<Result<Arc<T>>>;
type Flight<T> = Shared<Task<Result<Arc<T>>>>;

struct State<T> {
    current: ArcSwapOption<Entry<T>>,
    flight: Mutex<Option<Flight<T>>>,
    load: Box<dyn Fn() -> Result<Loaded<T>> + Send + Sync>,
    /// What a panic in `load` is reported as.
    kind: ErrorKind,
}

impl<T: Send + Sync + 'static> Refreshed<T> {
    pub(crate) fn new(kind: ErrorKind, load: impl Fn() -> Result<Loaded<T>> + Send + Sync + 'static) -> Refreshed<T> {
        Refreshed(Arc::new(State {
            current: ArcSwapOption::empty(),
            flight: Mutex::new(None),
            load: Box::new(load),
            kind,
        }))
    }

    /// The value, unless the caller would have to wait for it.
    pub(crate) fn peek(&self) -> Option<Result<Arc<T>>> {
        let entry = self.0.current.load_full()?;
        if entry.refresh_at.is_none() && entry.expires_at.is_none() {
            return Some(entry.value.clone());
        }
        let now = Instant::now();
        if entry.expires_at.is_some_and(|time| time <= now) {
            return None;
        }
        if entry.refresh_at.is_some_and(|time| time <= now) {
            drop(self.start_load(Some(&entry)));
        }
        Some(entry.value.clone())
    }

    pub(crate) async fn get(&self) -> Result<Arc<T>> {
        loop {
            let seen = self.0.current.load_full();
            if let Some(value) = self.peek() {
                return value;
            }
            if let Some(flight) = self.start_load(seen.as_ref()) {
                return self.join(flight).await;
            }
        }
    }

    /// Starts a load if one is due, for a caller that does not need the value now.
    pub(crate) fn keep_fresh(&self, now: Instant) {
        let current = self.0.current.load();
        if current.as_ref().is_some_and(|entry| entry.refresh_at.is_some_and(|time| time <= now)) {
            drop(self.start_load(current.as_ref()));
        }
    }

    /// Forgets `value`, unless it has been replaced already.
    pub(crate) fn invalidate(&self, value: &Arc<T>) {
        if let Some(current) = self.holding(value) {
            self.0.current.compare_and_swap(&current, None);
        }
    }

    /// Loads again in the background, and returns whether `value` was still the current one. It stays if that fails.
    pub(crate) fn reload(&self, value: &Arc<T>) -> bool {
        self.holding(value).and_then(|entry| self.start_load(Some(&entry))).is_some()
    }

    /// As [`Refreshed::get`], after the load that is under way.
    pub(crate) async fn newest(&self) -> Result<Arc<T>> {
        let flight = self.0.flight().clone();
        match flight {
            Some(flight) => self.join(flight).await,
            None => self.get().await,
        }
    }

    async fn join(&self, flight: Flight<T>) -> Result<Arc<T>> {
        // A load that never ran, for want of a thread, must not be joined for ever.
        let forget = |_: &_| drop(self.0.flight().take_if(|current| current.ptr_eq(&flight)));
        flight.clone().await.inspect_err(forget)?
    }

    fn holding(&self, value: &Arc<T>) -> Option<Arc<Entry<T>>> {
        self.0.current.load_full().filter(|entry| entry.value.as_ref().is_ok_and(|held| Arc::ptr_eq(held, value)))
    }

    /// Joins the load under way or starts one. Gives `None` if `seen` has been replaced in the meantime.
    fn start_load(&self, seen: Option<&Arc<Entry<T>>>) -> Option<Flight<T>> {
        let mut flight = self.0.flight();
        if flight.is_none() && self.0.current.load().as_ref().map(Arc::as_ptr) == seen.map(Arc::as_ptr) {
            let state = Arc::clone(&self.0);
            let load = move || state.load_now();
            // One tenant's slow provider must not take the helpers that serve everyone's lookups and files.
            *flight =
                Some(if self.0.kind == ErrorKind::Credentials { unblock_alone(load) } else { unblock(load) }.shared());
        }
        flight.clone()
    }
}

impl<T> State<T> {
    fn flight(&self) -> MutexGuard<'_, Option<Flight<T>>> {
        self.flight.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn load_now(&self) -> Result<Arc<T>> {
        let loaded = catch_unwind(AssertUnwindSafe(&self.load));
        let loaded = loaded.unwrap_or_else(|_| Err(Error::new(self.kind, "the hook given to the client panicked")));
        let now = Instant::now();
        let usable = |entry: &Arc<Entry<T>>| entry.value.is_ok() && entry.expires_at.is_none_or(|time| time > now);
        let entry = match (loaded, self.current.load_full().filter(usable)) {
            (Ok(Loaded { value, refresh_at, expires_at }), _) => {
                Loaded { value: Ok(Arc::new(value)), refresh_at, expires_at }
            }
            (Err(error), Some(old)) => {
                tracing::warn!(%error, "a refresh failed, and the earlier value stays in use");
                Loaded {
                    value: old.value.clone(),
                    refresh_at: Some(now + REFRESH_RETRY_DELAY),
                    expires_at: old.expires_at,
                }
            }
            (Err(error), None) => {
                Loaded { value: Err(error), refresh_at: None, expires_at: Some(now + FAILURE_LIFETIME) }
            }
        };
        let value = entry.value.clone();
        let mut flight = self.flight();
        self.current.store(Some(Arc::new(entry)));
        *flight = None;
        value
    }
}

//! One tenant's sessions with directory buckets: the keys of each, and when to replace them.
//!
//! A session is fresh, then due for renewal while it still serves, and then over. A refusal can end it early.

use super::signing::UNKNOWN_KEY_CODES;
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::refusal::Refusal;
use crate::{Error, Result};
use objring_runtime::Task;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

const BUCKETS_MAX: usize = 1024;
/// Renewal starts this long before the end, or half way through a shorter life.
const RENEWAL_LEAD: Duration = Duration::from_secs(60);
/// A session is given up this long before its end, or a tenth of a shorter life: a request takes time to arrive.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);
const RENEWAL_RETRY_DELAY: Duration = Duration::from_secs(1);
/// A session that looks over when it arrives is still tried.
const LIFETIME_MIN: Duration = Duration::from_millis(500);
const LIFETIME_MAX: Duration = Duration::from_secs(24 * 3600);
/// How often a session is replaced after a refusal that may have any cause.
const SUSPICION_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Sessions(RwLock<BTreeMap<String, Arc<BucketSession>>>);

#[derive(Default)]
pub(crate) struct BucketSession {
    state: Mutex<State>,
    /// Held while a CreateSession is under way. It has the last failure, for those who were waiting then.
    pub(crate) creating: Arc<tokio::sync::Mutex<Option<(Instant, Error)>>>,
}

#[derive(Default)]
struct State {
    current: Option<Current>,
    suspected_at: Option<Instant>,
}

struct Current {
    keys: Arc<Credentials>,
    renew_at: Instant,
    ends_at: Instant,
    is_used: bool,
    _renewal_timer: Task<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Fresh,
    Due,
    Over,
}

impl Sessions {
    pub(crate) fn of(&self, bucket: &str) -> Arc<BucketSession> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(bucket) {
            return Arc::clone(known);
        }
        let mut buckets = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if buckets.len() >= BUCKETS_MAX && !buckets.contains_key(bucket) {
            // The one that ends first, of those that nobody is waiting for.
            let oldest = buckets.iter().min_by_key(|(_, session)| {
                (Arc::strong_count(session) > 1, session.state().current.as_ref().map(|current| current.ends_at))
            });
            if let Some(name) = oldest.map(|(name, _)| name.clone()) {
                buckets.remove(&name);
            }
        }
        Arc::clone(buckets.entry(bucket.to_owned()).or_default())
    }
}

impl BucketSession {
    pub(crate) fn standing(&self, now: Instant) -> Standing {
        match &self.state().current {
            Some(current) if now < current.ends_at.min(current.renew_at) => Standing::Fresh,
            Some(current) if now < current.ends_at => Standing::Due,
            _ => Standing::Over,
        }
    }

    /// The newest keys, to sign with.
    pub(crate) fn keys(&self) -> Result<Arc<Credentials>> {
        let mut state = self.state();
        let lack = || Error::limit(format!("over {BUCKETS_MAX} directory buckets are in use at once"));
        let current = state.current.as_mut().ok_or_else(lack)?;
        current.is_used = true;
        Ok(Arc::clone(&current.keys))
    }

    pub(crate) fn is_used(&self) -> bool {
        self.state().current.as_ref().is_some_and(|current| current.is_used)
    }

    /// Takes keys that have `life` left. `timer` is told when they are due, and its task ends with them.
    pub(crate) fn replace(&self, keys: Credentials, life: Duration, timer: impl FnOnce(Instant) -> Task<()>) {
        let life = life.clamp(LIFETIME_MIN, LIFETIME_MAX);
        let end = Instant::now() + life;
        let (renew_at, ends_at) = (end - RENEWAL_LEAD.min(life / 2), end - EXPIRY_MARGIN.min(life / 10));
        let current =
            Current { keys: Arc::new(keys), renew_at, ends_at, is_used: false, _renewal_timer: timer(renew_at) };
        self.state().current = Some(current);
    }

    pub(crate) fn postpone_renewal(&self) {
        self.state().current.iter_mut().for_each(|current| current.renew_at = Instant::now() + RENEWAL_RETRY_DELAY);
    }

    /// Ends the session if `refusal` may be about it, and returns whether another is worth a try.
    pub(crate) fn refused(&self, used: &Arc<Credentials>, refusal: &Refusal) -> bool {
        let code = refusal.code.as_deref();
        let is_certain = refusal.is_expired_token() || code.is_some_and(|code| UNKNOWN_KEY_CODES.contains(&code));
        // A reply to HEAD has no code.
        if !is_certain && !matches!((refusal.status, code), (400, None) | (403, None | Some("AccessDenied"))) {
            return false;
        }
        let (now, mut state) = (Instant::now(), self.state());
        let State { current, suspected_at } = &mut *state;
        let Some(current) =
            current.as_mut().filter(|current| Arc::ptr_eq(&current.keys, used) && now < current.ends_at)
        else {
            return true;
        };
        if !is_certain {
            if suspected_at.is_some_and(|time| now < time + SUSPICION_INTERVAL) {
                return false;
            }
            *suspected_at = Some(now);
        }
        current.ends_at = now;
        true
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

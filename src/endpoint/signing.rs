//! What a signature needs from outside: credentials that are kept fresh, and a clock that agrees with the server's.

use super::refreshed::{Loaded, Refreshed};
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::refusal::Refusal;
use crate::protocol::s3::sign::{self, Scheme, SigningKey};
use crate::protocol::s3::wire::Signer;
use crate::report::Trace;
use crate::{BoxError, Error, ErrorKind, Result};
use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use objring_runtime::timeout;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(60);
/// Refreshing starts this long before expiry, or half way through a shorter life.
const REFRESH_LEAD: Duration = Duration::from_secs(15 * 60);
/// Keys are given up this long before expiry, or a tenth of a shorter life: a request takes time to arrive.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// Keys that look expired when they arrive are still tried, as the clock here may be the one that is wrong.
const LIFETIME_MIN: Duration = Duration::from_secs(1);
const LIFETIME_MAX: Duration = Duration::from_secs(365 * 24 * 3600);
/// How often keys are replaced on a mere suspicion.
const SUSPICION_INTERVAL: Duration = Duration::from_secs(60);
/// How often a provider is asked again for keys that the server does not know.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a refused request keeps its permit while the provider is asked. It then waits without one.
const RENEWAL_WAIT_MAX: Duration = Duration::from_millis(250);
/// What servers say of keys that were revoked or rotated, or that MinIO has forgotten.
pub(super) const UNKNOWN_KEY_CODES: &[&str] =
    &["InvalidAccessKeyId", "InvalidClientTokenId", "InvalidToken", "InvalidTokenId", "SignatureDoesNotMatch"];

pub(crate) type Provider = Arc<dyn Fn() -> Result<Credentials, BoxError> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum CredentialSource {
    Anonymous,
    Fixed(Credentials),
    Provider(Provider),
}

pub(crate) enum CredentialCache {
    Anonymous,
    Fixed(Arc<Credentials>),
    Provided {
        keys: Refreshed<Credentials>,
        suspected: Mutex<Option<(Instant, Arc<Credentials>)>>,
        renewed: Mutex<Option<Instant>>,
    },
}

impl CredentialCache {
    pub(crate) fn new(source: CredentialSource) -> Result<CredentialCache> {
        Ok(match source {
            CredentialSource::Anonymous => CredentialCache::Anonymous,
            CredentialSource::Fixed(credentials) => CredentialCache::Fixed(Arc::new(credentials.checked()?)),
            CredentialSource::Provider(provider) => {
                let keys = Refreshed::new(ErrorKind::Credentials, move || load(&provider));
                CredentialCache::Provided { keys, suspected: Mutex::default(), renewed: Mutex::default() }
            }
        })
    }

    pub(crate) async fn get(&self, trace: &Trace) -> Result<Option<Arc<Credentials>>> {
        let provided = match self {
            CredentialCache::Anonymous => return Ok(None),
            CredentialCache::Fixed(credentials) => return Ok(Some(Arc::clone(credentials))),
            CredentialCache::Provided { keys, .. } => keys,
        };
        if let Some(credentials) = provided.peek() {
            return credentials.map(Some);
        }
        match Box::pin(trace.timed(|time| &mut time.credentials, timeout(PROVIDER_TIMEOUT, provided.get()))).await {
            Ok(credentials) => credentials.map(Some),
            Err(_) => Err(no_answer()),
        }
    }

    /// Whether a request can be signed with no wait. One that was refused needs the result of a renewal.
    pub(crate) fn is_ready(&self, was_refused: bool) -> bool {
        !matches!(self, CredentialCache::Provided { keys, .. } if was_refused || keys.peek().is_none())
    }

    pub(crate) async fn wait(&self, trace: &Trace) -> Result<()> {
        let CredentialCache::Provided { keys, .. } = self else { return Ok(()) };
        let newest = trace.timed(|time| &mut time.credentials, timeout(PROVIDER_TIMEOUT, keys.newest())).await;
        newest.map_err(|_| no_answer())?.map(drop)
    }

    /// Drops keys that the server called expired, and returns whether others can be had.
    pub(crate) fn reject(&self, credentials: &Arc<Credentials>) -> bool {
        let CredentialCache::Provided { keys, .. } = self else { return false };
        keys.invalidate(credentials);
        true
    }

    /// Asks the provider again if `refusal` may mean that the server does not know the keys, and returns whether it
    /// gave others or still may. A `bare` refusal is one to HEAD, which has no body to say why.
    pub(crate) async fn renew(
        &self,
        used: Option<&Arc<Credentials>>,
        refusal: &Refusal,
        bare: bool,
        trace: &Trace,
    ) -> bool {
        let (CredentialCache::Provided { keys, renewed, .. }, Some(used)) = (self, used) else { return false };
        let interval = match refusal.code.as_deref() {
            Some(code) if UNKNOWN_KEY_CODES.contains(&code) => RENEWAL_INTERVAL,
            None if bare && refusal.status == 403 => SUSPICION_INTERVAL,
            _ => return false,
        };
        {
            let mut renewed = renewed.lock().unwrap_or_else(PoisonError::into_inner);
            if renewed.is_none_or(|time| time.elapsed() > interval) && keys.reload(used) {
                *renewed = Some(Instant::now());
            }
        }
        let newest = trace.timed(|time| &mut time.credentials, timeout(RENEWAL_WAIT_MAX, keys.newest())).await;
        newest.map_or(true, |newest| newest.is_ok_and(|newest| !are_the_same(&newest, used)))
    }

    /// As [`CredentialCache::reject`], after a refusal that may have any cause. If new keys did not help, they stay.
    pub(crate) fn suspect(&self, credentials: &Arc<Credentials>) -> bool {
        let CredentialCache::Provided { suspected, .. } = self else { return false };
        let mut suspected = suspected.lock().unwrap_or_else(PoisonError::into_inner);
        suspected.take_if(|(time, _)| time.elapsed() > SUSPICION_INTERVAL);
        let (_, suspect) = suspected.get_or_insert_with(|| (Instant::now(), Arc::clone(credentials)));
        Arc::ptr_eq(suspect, credentials) && self.reject(credentials)
    }
}

fn no_answer() -> Error {
    Error::new(ErrorKind::Credentials, "the credential provider gave no answer within 60 s")
}

fn are_the_same(one: &Credentials, other: &Credentials) -> bool {
    one.access_key_id == other.access_key_id
        && one.secret_access_key == other.secret_access_key
        && one.session_token == other.session_token
}

fn load(provider: &Provider) -> Result<Loaded<Credentials>> {
    let value =
        provider().map_err(|cause| Error::caused(ErrorKind::Credentials, "no credentials", cause))?.checked()?;
    let left = value.expires_at.map(|time| time.duration_since(SystemTime::now()).unwrap_or_default());
    let (now, life) = (Instant::now(), left.map(|left| left.clamp(LIFETIME_MIN, LIFETIME_MAX)));
    let refresh_at = life.map(|life| now + life - REFRESH_LEAD.min(life / 2));
    Ok(Loaded { value, refresh_at, expires_at: life.map(|life| now + life - EXPIRY_MARGIN.min(life / 10)) })
}

/// The time here, corrected by what the server has said of its own.
#[derive(Default)]
pub(crate) struct Clock {
    offset_seconds: AtomicI64,
}

impl Clock {
    pub(crate) fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_second(now.as_second() + self.offset_seconds.load(Ordering::Relaxed)).unwrap_or(now)
    }

    pub(crate) fn set(&self, server_time: Timestamp) {
        self.offset_seconds.store(server_time.as_second() - Timestamp::now().as_second(), Ordering::Relaxed);
    }
}

/// What the latest request for a region was signed with.
pub(crate) struct KeyCache {
    scheme: Scheme,
    latest: ArcSwapOption<Second>,
}

/// All that stays the same for a second. The key lasts for the day.
struct Second {
    at: i64,
    time: String,
    credentials: Arc<Credentials>,
    key: Arc<SigningKey>,
}

impl KeyCache {
    pub(crate) fn new(scheme: Scheme) -> KeyCache {
        KeyCache { scheme, latest: ArcSwapOption::empty() }
    }

    /// Calls `write` with a signer for `now`, or with none for an anonymous request.
    pub(crate) fn sign<T>(
        &self,
        credentials: Option<&Arc<Credentials>>,
        region: &str,
        now: Timestamp,
        write: impl FnOnce(Option<&Signer<'_>>) -> T,
    ) -> T {
        let Some(credentials) = credentials else { return write(None) };
        let latest = self.latest.load();
        let latest = latest.as_deref().filter(|latest| Arc::ptr_eq(&latest.credentials, credentials));
        if let Some(Second { time, key, .. }) = latest.filter(|latest| latest.at == now.as_second()) {
            return write(Some(&Signer { credentials, key, time }));
        }
        let time = sign::format_time(now);
        let key = match latest.filter(|latest| latest.key.scope().starts_with(&time[..8])) {
            Some(latest) => Arc::clone(&latest.key),
            None => Arc::new(SigningKey::for_scheme(self.scheme, credentials, &time[..8], region)),
        };
        let written = write(Some(&Signer { credentials, key: &key, time: &time }));
        self.latest.store(Some(Arc::new(Second {
            at: now.as_second(),
            time,
            credentials: Arc::clone(credentials),
            key,
        })));
        written
    }
}

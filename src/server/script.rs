//! Faults that a test has asked for, and which request gets which.

use super::request::{decode, split_path};
use crate::protocol::http::RequestHead;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const FAULTS_MAX: usize = 1024;
const METHODS: &[&str] = &["GET", "HEAD", "PUT", "POST", "DELETE"];

/// Something to go wrong, and the requests that it strikes. By default that is the next request, whatever it is.
///
/// ```
/// use objring::server::{ScriptedFault, Server};
///
/// let server = Server::builder().start()?;
/// // The second and third GET of this key are throttled.
/// let throttle = server.inject(ScriptedFault::error(503, "SlowDown").method("GET").key("model").after(1).times(2))?;
/// assert_eq!(throttle.hits(), 0);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is given to `Server::inject`"]
pub struct ScriptedFault {
    action: Action,
    method: Option<String>,
    bucket: Option<String>,
    key: Option<String>,
    key_prefix: String,
    parameter: Option<String>,
    to_spare: u64,
    to_strike: u64,
}

/// A fault that a server has been given. Dropping this leaves the fault in place.
#[derive(Clone, Debug)]
pub struct InjectedFault {
    hits: Arc<AtomicU64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Error { status: u16, code: &'static str },
    Delay(Duration),
    Disconnect,
    LoseReply,
    CutBody { offset: u64 },
    StallBody { offset: u64, pause: Duration },
    DamageBody { offset: u64 },
}

#[derive(Default)]
pub struct Script {
    faults: Mutex<Vec<(ScriptedFault, InjectedFault)>>,
    /// Keeps the lock off the path of a server that has no faults.
    has_faults: AtomicBool,
}

impl ScriptedFault {
    /// Answers with this status and S3 error code, and does not carry the request out.
    ///
    /// The status is from 300 to 599 but not 304, or 200 for the error that S3 can send inside a success.
    pub fn error(status: u16, code: &'static str) -> ScriptedFault {
        ScriptedFault::new(Action::Error { status, code })
    }

    /// Waits before it reads the request's body and carries it out.
    pub fn delay(delay: Duration) -> ScriptedFault {
        ScriptedFault::new(Action::Delay(delay))
    }

    /// Closes the connection, and does not carry the request out.
    pub fn disconnect() -> ScriptedFault {
        ScriptedFault::new(Action::Disconnect)
    }

    /// Carries the request out, and closes the connection in place of a reply.
    pub fn lose_reply() -> ScriptedFault {
        ScriptedFault::new(Action::LoseReply)
    }

    /// Closes the connection after this many bytes of the reply's body.
    pub fn cut_body(offset: u64) -> ScriptedFault {
        ScriptedFault::new(Action::CutBody { offset })
    }

    /// Goes silent for `pause` after this many bytes of the reply's body, and then sends the rest.
    pub fn stall_body(offset: u64, pause: Duration) -> ScriptedFault {
        ScriptedFault::new(Action::StallBody { offset, pause })
    }

    /// Inverts the byte at this offset of the reply's body, if it is that long. The stored object stays whole.
    pub fn damage_body(offset: u64) -> ScriptedFault {
        ScriptedFault::new(Action::DamageBody { offset })
    }

    /// Strikes only this method: `GET`, `HEAD`, `PUT`, `POST` or `DELETE`.
    pub fn method(self, method: impl AsRef<str>) -> ScriptedFault {
        ScriptedFault { method: Some(method.as_ref().to_ascii_uppercase()), ..self }
    }

    /// Strikes only this bucket.
    pub fn bucket(self, name: impl Into<String>) -> ScriptedFault {
        ScriptedFault { bucket: Some(name.into()), ..self }
    }

    /// Strikes only this key, which is not percent-encoded. The empty key stands for calls on a bucket.
    pub fn key(self, key: impl Into<String>) -> ScriptedFault {
        ScriptedFault { key: Some(key.into()), ..self }
    }

    /// Strikes only keys that start with this.
    pub fn key_prefix(self, prefix: impl Into<String>) -> ScriptedFault {
        ScriptedFault { key_prefix: prefix.into(), ..self }
    }

    /// Strikes only requests whose query has this: a name such as `uploadId`, or a pair such as `partNumber=2`.
    pub fn parameter(self, parameter: impl Into<String>) -> ScriptedFault {
        ScriptedFault { parameter: Some(parameter.into()), ..self }
    }

    /// Lets this many of the requests that match pass first.
    pub fn after(self, requests: u64) -> ScriptedFault {
        ScriptedFault { to_spare: requests, ..self }
    }

    /// Strikes this many requests. The default is 1.
    pub fn times(self, requests: u64) -> ScriptedFault {
        ScriptedFault { to_strike: requests, ..self }
    }

    /// Strikes until [`Server::clear_faults`](super::Server::clear_faults).
    pub fn always(self) -> ScriptedFault {
        self.times(u64::MAX)
    }

    fn new(action: Action) -> ScriptedFault {
        let key_prefix = String::new();
        ScriptedFault {
            action,
            method: None,
            bucket: None,
            key: None,
            key_prefix,
            parameter: None,
            to_spare: 0,
            to_strike: 1,
        }
    }

    fn mistake(&self) -> Option<&'static str> {
        match self.action {
            Action::Error { status, .. } if !matches!(status, 200 | 300..=303 | 305..=599) => {
                Some("an error's status must be 200, or from 300 to 599 but not 304")
            }
            _ if self.method.as_deref().is_some_and(|method| !METHODS.contains(&method)) => {
                Some("a fault's method must be GET, HEAD, PUT, POST or DELETE")
            }
            _ => (self.to_strike == 0).then_some("a fault must strike at least once"),
        }
    }

    fn matches(&self, method: &str, (bucket, key): (&str, &str), query: &str) -> bool {
        let is = |wanted: &Option<String>, found: &str| wanted.as_deref().is_none_or(|wanted| wanted == found);
        let has = |wanted: &str| {
            let mut pairs = query.split('&').filter_map(|pair| decode(pair).ok());
            pairs.any(|pair| pair == wanted || pair.split('=').next() == Some(wanted))
        };
        is(&self.method, method)
            && is(&self.bucket, bucket)
            && is(&self.key, key)
            && key.starts_with(&self.key_prefix)
            && self.parameter.as_deref().is_none_or(has)
    }
}

impl InjectedFault {
    /// How many requests it has struck so far.
    pub fn hits(&self) -> u64 {
        self.hits.load(Ordering::Relaxed)
    }
}

impl Script {
    pub fn add(&self, fault: ScriptedFault) -> io::Result<InjectedFault> {
        let mut faults = self.lock();
        let too_many = (faults.len() == FAULTS_MAX).then_some("the server is at its limit of 1,024 waiting faults");
        if let Some(mistake) = fault.mistake().or(too_many) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, mistake));
        }
        let injected = InjectedFault { hits: Arc::default() };
        faults.push((fault, injected.clone()));
        self.has_faults.store(true, Ordering::Release);
        Ok(injected)
    }

    pub fn clear(&self) {
        let mut faults = self.lock();
        faults.clear();
        self.has_faults.store(false, Ordering::Release);
    }

    /// The first fault that is due takes the request, and later ones do not see it.
    pub fn action_for(&self, head: &RequestHead) -> Option<Action> {
        if !self.has_faults.load(Ordering::Acquire) {
            return None;
        }
        let (path, query) = head.target.split_once('?').unwrap_or((&head.target, ""));
        let (method, path) = (head.method?.as_str(), decode(path).ok()?);
        let mut faults = self.lock();
        let (fault, injected) = faults.iter_mut().find_map(|(fault, injected)| {
            if !fault.matches(method, split_path(&path), query) {
                return None;
            }
            let is_due = fault.to_spare == 0;
            fault.to_spare = fault.to_spare.saturating_sub(1);
            is_due.then_some((fault, injected))
        })?;
        fault.to_strike -= 1;
        injected.hits.fetch_add(1, Ordering::Relaxed);
        let action = fault.action;
        faults.retain(|(fault, _)| fault.to_strike > 0);
        self.has_faults.store(!faults.is_empty(), Ordering::Release);
        Some(action)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(ScriptedFault, InjectedFault)>> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

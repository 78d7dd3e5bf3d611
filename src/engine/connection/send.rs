//! One attempt: get a connection, sign, send, and learn what a refusal has to teach.

use super::connect::connect;
use super::http::Connection;
use super::{Pool, Reply};
use crate::endpoint::buckets::{Buckets, Target};
use crate::endpoint::route::{QUEUE_DELAY_MIN, Route};
use crate::endpoint::sessions::{BucketSession, Sessions};
use crate::endpoint::signing::{Clock, CredentialCache, CredentialSource};
use crate::endpoint::{Network, PathLease, Paths, Purpose, Resolver};
use crate::location::access_point::is_arn;
use crate::protocol::http::{Head, Method, decimal};
use crate::protocol::s3::address::{self, Endpoint};
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::placement::Rules;
use crate::protocol::s3::refusal::{ERROR_BODY_MAX_BYTES, Refusal};
use crate::protocol::s3::{Request, express, wire};
use crate::report::{Trace, Transport};
use crate::{Error, ErrorKind, Result};
use jiff::Timestamp;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

/// The silence allowed to a copy or to the completion of an upload.
const SLOW_CALL_SILENCE: Duration = Duration::from_secs(15 * 60);
/// Such a call would take that long to notice a dead connection, so it uses only one that was just heard from.
const SLOW_CALL_IDLE_MAX: Duration = Duration::from_secs(1);
/// Less may wait 200 ms for its acknowledgement, so only more, or a handshake, shows the round trip.
const ACKNOWLEDGED_AT_ONCE_BYTES: u64 = 16 << 10;
/// This much fits an empty socket, and one TLS record.
const ONE_SEND_BYTES: u64 = 8 << 10;
/// Servers refuse from 5 minutes on. Below this, a bare refusal has some other cause.
const SKEW_SUSPECT_SECONDS: u64 = 4 * 60;

pub(crate) struct SenderSettings {
    /// Nodes of one store. There is at least one.
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) rules: Rules,
    /// Whether requests to a directory bucket are signed with the keys of a session.
    pub(crate) uses_sessions: bool,
    pub(crate) region: crate::endpoint::FirstRegion,
    pub(crate) credentials: CredentialSource,
    pub(crate) stall_timeout: Duration,
}

/// Sends requests to one store with one identity.
pub(crate) struct Sender {
    /// For each endpoint.
    buckets: Vec<Buckets>,
    paths: Option<Arc<Paths>>,
    pub(crate) credentials: CredentialCache,
    pub(crate) sessions: Sessions,
    uses_sessions: bool,
    clock: Clock,
    network: Arc<Network>,
    stall_timeout: Duration,
    pool: Arc<Pool>,
}

pub(crate) struct Failure {
    pub(crate) error: Error,
    pub(crate) action: RetryAction,
    /// The server may have carried the request out.
    pub(crate) maybe_applied: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RetryAction {
    /// Whatever the error itself allows, no sooner than the server asked.
    Wait(Duration),
    /// A pooled connection had died: resend at once on a new one.
    Reconnect,
    /// The region, clock or credentials were corrected: resend at once.
    Resend,
    /// The bucket's session was refused: resend with another.
    NewSession,
    /// The link has been set aside, and a sound one is left: resend at once.
    Elsewhere,
}

/// What came back from an attempt, and what it was signed with.
struct Answer {
    head: Head,
    reply: Reply,
    credentials: Option<Arc<Credentials>>,
    signed_at: Timestamp,
    sent_at: Instant,
}

impl Sender {
    pub(crate) fn new(
        settings: SenderSettings,
        network: Arc<Network>,
        pool: Arc<Pool>,
        paths: Option<Arc<Paths>>,
    ) -> Result<Sender> {
        let SenderSettings { endpoints, rules, uses_sessions, region, credentials, stall_timeout } = settings;
        let buckets_at = |(endpoint, index)| Buckets::new(endpoint, index, rules, region.clone());
        let buckets = endpoints.into_iter().zip(0..).map(buckets_at).collect();
        let credentials = CredentialCache::new(credentials)?;
        let uses_sessions = uses_sessions && !matches!(credentials, CredentialCache::Anonymous);
        let (sessions, clock) = (Sessions::default(), Clock::default());
        Ok(Sender { buckets, paths, credentials, sessions, uses_sessions, clock, network, stall_timeout, pool })
    }

    /// The first of the store's nodes.
    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.buckets[0].endpoint
    }

    pub(crate) async fn default_region(&self) -> &str {
        self.buckets[0].default_region.settle().await
    }

    pub(crate) fn paths(&self) -> Option<&Arc<Paths>> {
        self.paths.as_ref()
    }

    /// Takes a path, if this client has a choice of them.
    pub(crate) async fn book(&self, purpose: Purpose, trace: &Trace) -> Option<Box<PathLease>> {
        Some(Box::pin(self.paths.as_ref()?.book(purpose, trace)).await)
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.pool
    }

    pub(crate) fn resolver(&self) -> &Resolver {
        &self.network.resolver
    }

    pub(super) fn stall_timeout(&self) -> Duration {
        self.stall_timeout
    }

    pub(crate) fn uses_sessions(&self) -> bool {
        self.uses_sessions
    }

    /// The session whose keys sign `request`, if it takes one.
    pub(crate) fn session_for(&self, request: &Request) -> Option<Arc<BucketSession>> {
        (self.uses_sessions && express::takes_a_session(request)).then(|| self.sessions.of(request.location.bucket()))
    }

    /// Makes one attempt, by `path` if one is booked, and on a new connection if `fresh`. Only a 2xx reply is
    /// returned.
    pub(crate) async fn send(
        &self,
        request: &Request,
        mut path: Option<Box<PathLease>>,
        fresh: bool,
        trace: &Trace,
    ) -> Result<(Head, Reply), Failure> {
        self.default_region().await;
        if path.is_none() && self.paths.is_some() {
            let download = request.method == Method::Get;
            path = self.book(Purpose { download, ..Purpose::default() }, trace).await;
        }
        let buckets = &self.buckets[path.as_deref().map_or(0, PathLease::endpoint)];
        let target = buckets.target(request, &self.network).map_err(Failure::unsent)?;
        match self.exchange(request, &target, path, fresh, trace).await? {
            Answer { head, reply, .. } if head.status < 300 => Ok((head, reply)),
            refused => Err(Box::pin(self.diagnose(request, &target, refused, trace)).await),
        }
    }

    pub(crate) async fn presign(&self, request: &Request, seconds: u64, trace: &Trace) -> Result<String> {
        self.default_region().await;
        let target = self.buckets[0].target(request, &self.network)?;
        let credentials = self.credentials.get(trace).await?;
        Ok(target.key.sign(credentials.as_ref(), &target.region, self.clock.now(), |signer| {
            wire::presigned_url(request, &target.address, signer, seconds)
        }))
    }

    async fn exchange(
        &self,
        request: &Request,
        target: &Target,
        path: Option<Box<PathLease>>,
        fresh: bool,
        trace: &Trace,
    ) -> Result<Answer, Failure> {
        let mut credentials = self.keys_for(request, trace).await?;
        let patient = request.slow || request.patience > 1;
        let (route, idle_max) = (&target.route, if patient { SLOW_CALL_IDLE_MAX } else { Duration::MAX });
        // A link that is still down fails a new connection at once, and an old one only by its silence.
        let trial = path.as_ref().inspect(|path| path.ticket.begin()).is_some_and(|path| path.ticket.is_trial());
        // One plain send must carry it, and it must not matter if that goes to a connection which has closed.
        let cheap_to_repeat = path.is_none()
            && request.body.len() < ONE_SEND_BYTES
            && request.body.chunks().count() <= 1
            && request.is_idempotent();
        let (key, mut sent_at) = (route.pool_key(path.as_deref()), Instant::now());
        let pooled = if fresh || trial { None } else { self.pool.take(key, idle_max, cheap_to_repeat, sent_at) };
        let reused = pooled.is_some();
        trace.update(|report| report.attempts += 1);
        let mut connection = match pooled {
            Some(connection) => connection,
            None => {
                let connection = Box::pin(self.connect(route, path.as_deref(), trace)).await?;
                credentials = self.keys_for(request, trace).await?;
                sent_at = Instant::now();
                connection
            }
        };
        connection.stream.path = path;

        let signed_at = self.clock.now();
        let head = target.key.sign(credentials.as_ref(), &target.region, signed_at, |signer| {
            wire::head(request, &target.address, signer, route.recipient())
        });
        let silence = if request.slow { self.stall_timeout.max(SLOW_CALL_SILENCE) } else { self.stall_timeout };
        route.keep_fresh(sent_at);
        connection.output.extend(std::iter::once(head).chain(request.body.chunks().cloned()));
        let outcome = connection.exchange(request.method, silence.max(self.stall_timeout * request.patience)).await;

        let (first_byte, peer) = (sent_at.elapsed(), connection.peer);
        let request_id = outcome.as_ref().ok().and_then(|head| head.fields.get("x-amz-request-id"));
        let (method, status) = (request.method.as_str(), outcome.as_ref().ok().map(|head| head.status));
        let range = request.headers.get("range");
        tracing::debug!(method, range, status, %peer, reused, request_id, ?first_byte, "request");
        trace.update(|report| {
            report.timings.first_byte += first_byte;
            report.transport = if connection.stream.is_tls() { Transport::Tls } else { Transport::Tcp };
            (report.peer, report.request_id) = (Some(peer), request_id.map(str::to_owned));
        });
        let stale = |error: &Error| reused && error.is_transient() && connection.input.unread().is_empty();
        match (&connection.stream.path, &outcome) {
            (Some(path), Ok(head)) => path.answered(head.status),
            (Some(path), Err(error)) if !stale(error) || error.kind() == ErrorKind::TimedOut => path.broke(error),
            _ => {}
        }
        match outcome {
            Ok(mut head) => {
                // MinIO hangs up unannounced after refusing a body. A conditional write that met that on reuse
                // would end as unknown.
                head.keep_alive &= request.body.is_empty() || !(400..500).contains(&head.status);
                // Among several paths, the balancer goes around a slow one.
                let is_congested = first_byte > QUEUE_DELAY_MIN
                    && (!reused || request.body.len() >= ACKNOWLEDGED_AT_ONCE_BYTES)
                    && self.paths.is_none()
                    && route.is_congested(connection.stream.round_trip());
                let mut reply = Reply::new(connection, &head, silence);
                reply.is_congested = is_congested;
                Ok(Answer { reply, head, credentials, signed_at, sent_at })
            }
            Err(error) if stale(&error) => {
                if error.kind() == ErrorKind::TimedOut {
                    self.pool.close_route(connection.route, sent_at);
                }
                Err(Failure { error, action: RetryAction::Reconnect, maybe_applied: true })
            }
            Err(error) => Err(Failure::unanswered(error)),
        }
    }

    async fn keys_for(&self, request: &Request, trace: &Trace) -> Result<Option<Arc<Credentials>>, Failure> {
        if let Some(session) = self.session_for(request) {
            let evicted = |error| Failure { action: RetryAction::NewSession, ..Failure::unsent(error) };
            return session.keys().map(Some).map_err(evicted);
        }
        self.credentials.get(trace).await.map_err(Failure::unsent)
    }

    async fn connect(
        &self,
        route: &Route,
        path: Option<&PathLease>,
        trace: &Trace,
    ) -> Result<Box<Connection>, Failure> {
        connect(route, self.pool.slot().await, &self.network, path, trace).await.map_err(|error| {
            match error.is_transient() && path.is_some_and(|path| path.unreachable(&error)) {
                true => Failure { action: RetryAction::Elsewhere, ..Failure::unsent(error) },
                false => Failure::unsent(error),
            }
        })
    }

    async fn diagnose(&self, request: &Request, target: &Target, answer: Answer, trace: &Trace) -> Failure {
        let Answer { head, reply, credentials, signed_at, sent_at } = answer;
        // The server dates its reply, which a long upload puts well after the signature.
        let answered_at = signed_at.checked_add(sent_at.elapsed()).unwrap_or(signed_at);
        let refusal = self.read_refusal(&head, reply, trace).await;
        let corrected = (refusal.may_be_wrong_region() && self.correct_region(request, target, &refusal, trace).await)
            || (credentials.is_some() && self.correct_clock(&head, &refusal, answered_at));
        let action = match (credentials, self.session_for(request)) {
            _ if corrected => RetryAction::Resend,
            (Some(used), Some(session)) if session.refused(&used, &refusal) => RetryAction::NewSession,
            (Some(used), None) if self.correct_keys(request, &used, &refusal, trace).await => RetryAction::Resend,
            _ => RetryAction::Wait(requested_delay(&head)),
        };
        let maybe_applied = head.status >= 500 && !matches!(head.status, 501 | 503) || matches!(head.status, 460 | 499);
        let elsewhere = refusal.region.clone().filter(|_| matches!(head.status, 301 | 302 | 307));
        let error = match (refusal.into_error(), elsewhere) {
            (error, Some(region)) => error.meaning(ErrorKind::Service, &format!("the bucket is in {region:.64}")),
            (error, None) => error,
        };
        Failure { error, action, maybe_applied }
    }

    /// The status stands even if the body that explains it is cut, malformed or too long.
    async fn read_refusal(&self, head: &Head, reply: Reply, trace: &Trace) -> Refusal {
        Refusal::from_reply(head, &reply.collect(ERROR_BODY_MAX_BYTES, &self.pool, trace).await.unwrap_or_default())
    }

    async fn correct_keys(&self, request: &Request, used: &Arc<Credentials>, refusal: &Refusal, trace: &Trace) -> bool {
        // A reply to HEAD has no body to say what is wrong.
        let bare = request.method == Method::Head && refusal.code.is_none();
        let suspect = bare && refusal.status == 400 && used.session_token.is_some();
        self.credentials.renew(Some(used), refusal, bare, trace).await
            || (refusal.is_expired_token() && self.credentials.reject(used))
            || (suspect && self.credentials.suspect(used))
    }

    async fn correct_region(&self, request: &Request, target: &Target, refusal: &Refusal, trace: &Trace) -> bool {
        if is_arn(request.location.bucket()) {
            return false;
        }
        let mut named = refusal.region.clone();
        let unexplained = refusal.status != 400
            || matches!(
                refusal.code.as_deref(),
                None | Some("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException")
            );
        let is_settled = target.confirmed.load(Ordering::Relaxed) || request.location.is_directory_bucket();
        if named.is_none() && unexplained && !is_settled {
            // A question that got no answer settles nothing, and is asked again next time.
            let Ok(answer) = self.ask_region(request, target, trace).await else { return false };
            named = answer;
            target.confirmed.store(named.as_ref().is_none_or(|region| *region == target.region), Ordering::Relaxed);
        }
        let region =
            named.and_then(|region| address::check_region(&region).ok()).filter(|region| *region != target.region);
        let (bucket, network) = (request.location.bucket(), &self.network);
        region.is_some_and(|region| self.buckets.iter().all(|buckets| buckets.place(bucket, &region, network).is_ok()))
    }

    /// S3 names the region in any answer to HeadBucket. Other servers do so only in an error document.
    async fn ask_region(&self, request: &Request, target: &Target, trace: &Trace) -> Result<Option<String>, Failure> {
        let to_bucket = |method: Method| Request::to_bucket(method, &request.location, Headers::default());
        for probe in [to_bucket(Method::Head), to_bucket(Method::Get).query("location", "")] {
            let path = self.book(Purpose { endpoint: Some(target.endpoint), ..Purpose::default() }, trace).await;
            let Answer { head, reply, .. } = self.exchange(&probe, target, path, false, trace).await?;
            if let Some(region) = self.read_refusal(&head, reply, trace).await.region {
                return Ok(Some(region));
            }
        }
        Ok(None)
    }

    fn correct_clock(&self, head: &Head, refusal: &Refusal, answered_at: Timestamp) -> bool {
        let date = head.fields.get("date").and_then(|date| httpdate::parse_http_date(date).ok());
        let stated = refusal.server_time.as_ref().and_then(|time| time.parse().ok());
        let Some(server_time) = stated.or_else(|| Timestamp::try_from(date?).ok()) else { return false };
        let apart = server_time.as_second().abs_diff(answered_at.as_second());
        let skewed = refusal.code.as_deref() == Some("RequestTimeTooSkewed")
            || (matches!(head.status, 400 | 401 | 403) && apart > SKEW_SUSPECT_SECONDS);
        if skewed {
            self.clock.set(server_time);
        }
        skewed
    }
}

fn requested_delay(head: &Head) -> Duration {
    let number = |name: &str| head.fields.get(name).and_then(decimal);
    let milliseconds = number("x-amz-retry-after").map(Duration::from_millis);
    let date = |name: &str| httpdate::parse_http_date(head.fields.get(name)?).ok();
    let until_date = || date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok();
    milliseconds.or_else(|| number("retry-after").map(Duration::from_secs)).or_else(until_date).unwrap_or_default()
}

impl Failure {
    pub(crate) fn unsent(error: Error) -> Failure {
        Failure { error, action: RetryAction::Wait(Duration::ZERO), maybe_applied: false }
    }

    /// The request went out, and no usable answer came back.
    pub(crate) fn unanswered(error: Error) -> Failure {
        Failure { maybe_applied: true, ..Failure::unsent(error) }
    }
}

//! What an error reply says, and what it means for the next attempt.

use super::elements;
use crate::protocol::http::Head;
use crate::{Error, ErrorKind};
use serde::Deserialize;

/// The rest of a longer error body is not read.
pub const ERROR_BODY_MAX_BYTES: usize = 64 << 10;

/// These ask for fewer requests, whatever status they come with.
const THROTTLING_CODES: &[&str] = &[
    "BandwidthLimitExceeded",
    "EC2ThrottledException",
    "LimitExceededException",
    "PriorRequestNotComplete",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "ServiceUnavailable",
    "SlowDown",
    "SlowDownRead",
    "SlowDownWrite",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequests",
    "TooManyRequestsException",
    "TransactionInProgressException",
];
const PASSING_CODES: &[&str] =
    &["IncompleteBody", "InternalError", "RequestError", "RequestTimeout", "RequestTimeoutException"];

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Refusal {
    #[serde(skip)]
    pub status: u16,
    pub code: Option<String>,
    pub message: Option<String>,
    pub request_id: Option<String>,
    /// The bucket's region, which the server may name with any error.
    pub region: Option<String>,
    pub server_time: Option<String>,
}

impl Refusal {
    pub fn bare(status: u16) -> Refusal {
        Refusal { status, ..Refusal::default() }
    }

    /// The body may be empty, HTML or cut short.
    pub fn from_document(status: u16, body: &[u8]) -> Refusal {
        Refusal { status, ..elements::deserialize(body).unwrap_or_default() }
    }

    pub fn from_reply(head: &Head, body: &[u8]) -> Refusal {
        let mut refusal = Refusal::from_document(head.status, body);
        let header = |name: &str| head.fields.get(name).map(str::to_owned);
        refusal.request_id = header("x-amz-request-id").or(refusal.request_id);
        refusal.region = header("x-amz-bucket-region").or(refusal.region).filter(|region| !region.is_empty());
        refusal
    }

    /// Whether another region's signature might be accepted.
    pub fn may_be_wrong_region(&self) -> bool {
        matches!(self.status, 301 | 302 | 307 | 400)
    }

    pub fn is_expired_token(&self) -> bool {
        matches!(self.code.as_deref(), Some("ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired"))
    }

    pub fn into_error(self) -> Error {
        let (kind, transient) = self.classify();
        let reason = ::http::StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        let mut text = match (&self.code, self.message.as_deref().filter(|message| !message.is_empty())) {
            (Some(code), Some(message)) => format!("{code:.100}: {message:.500}"),
            (Some(code), None) => format!("{code:.100}"),
            (None, _) if self.status == 200 => "the server failed after it had answered 200".to_owned(),
            (None, _) => reason.unwrap_or("the server refused the request").to_owned(),
        };
        if self.status == 407 {
            text = format!("the proxy refused the request: {text}");
        }
        let error = Error::new(kind, text).answered(self.status, self.code, self.request_id);
        if transient { error.transient() } else { error }
    }

    fn classify(&self) -> (ErrorKind, bool) {
        use ErrorKind::*;
        match (self.code.as_deref().unwrap_or_default(), self.status) {
            (code, status) if THROTTLING_CODES.contains(&code) || matches!(status, 429 | 503 | 509 | 529) => {
                (Throttled, true)
            }
            (code, _) if PASSING_CODES.contains(&code) => (Service, true),
            ("ConditionalRequestConflict" | "OperationAborted", _) => (Conflict, true),
            // The bytes were damaged on the way. Garage calls that an invalid digest.
            ("BadDigest" | "InvalidDigest" | "XAmzContentChecksumMismatch" | "XAmzContentSHA256Mismatch", _) => {
                (ChecksumMismatch, true)
            }
            ("NoSuchKey" | "NoSuchBucket" | "NoSuchUpload" | "NoSuchVersion", _) | (_, 404) => (NotFound, false),
            ("AccessDenied" | "InvalidToken", _) | (_, 401 | 403) => (AccessDenied, false),
            _ if self.is_expired_token() => (AccessDenied, false),
            ("PreconditionFailed" | "InvalidWriteOffset", _) | (_, 412) => (PreconditionFailed, false),
            (_, 304) => (NotModified, false),
            (_, 407) => (Proxy, false),
            (_, 409) => (Conflict, false),
            (_, 416) => (InvalidRange, false),
            ("", 200) | (_, 408 | 500 | 502 | 504) => (Service, true),
            // What load balancers, proxies and CDNs answer when they cannot get through to the server.
            (_, 421 | 425 | 460 | 499 | 520..=525 | 527 | 530 | 598 | 599) => (Service, true),
            _ => (Service, false),
        }
    }
}

//! Checks Signature Version 4, in a header or in a presigned query.

use super::fault::Fault;
use super::request::Request;
use crate::protocol::http::decimal;
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::encode;
use crate::protocol::s3::sign::{self, Canonical, SigningKey};
use arc_swap::ArcSwapOption;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use jiff::Timestamp;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

pub const PRESIGNED_PARAMETERS: &[&str] = &[
    "X-Amz-Algorithm",
    "X-Amz-Content-Sha256",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-S3session-Token",
    "X-Amz-Security-Token",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
];

const EXPRESS_SERVICE: &str = "s3express";
const SKEW_MAX_SECONDS: i64 = 15 * 60;
const EXPIRY_MAX_SECONDS: u64 = 7 * 24 * 3600;

pub struct Authenticator {
    credentials: Credentials,
    /// The key of the latest good signature. Deriving one costs more than all the rest of a small GET.
    key: ArcSwapOption<KeptKey>,
}

struct KeptKey {
    /// Each session has its own.
    access_key_id: String,
    key: SigningKey,
}

/// The pieces of `KEY/20261225/us-east-1/s3/aws4_request`.
struct Credential<'a> {
    access_key_id: &'a str,
    /// All that follows the id.
    scope: &'a str,
    day: &'a str,
    region: &'a str,
    service: &'a str,
}

/// What a request says of its own signature.
struct Claim<'a> {
    credential: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
    time: &'a str,
    token: Option<&'a str>,
    payload_hash: &'a str,
    /// For how long a presigned URL is good.
    expiry_seconds: Option<u64>,
}

impl Authenticator {
    pub fn new(credentials: Credentials) -> Authenticator {
        Authenticator { credentials, key: ArcSwapOption::empty() }
    }

    /// `session` stands in for the server's own keys.
    pub fn check(&self, request: &Request, session: Option<&Credentials>, now: SystemTime) -> Result<(), Fault> {
        let (claim, keys) = (Claim::of(request)?, session.unwrap_or(&self.credentials));
        let Credential { access_key_id, scope, day, region, service } = claim.split_credential()?;
        let lists_directory_buckets = service == EXPRESS_SERVICE && request.path == "/";
        let expected =
            if request.is_for_directory_bucket() || lists_directory_buckets { EXPRESS_SERVICE } else { "s3" };
        if service != expected {
            return Err(claim.malformed(format!("The credential's service must be {expected}")));
        }
        if access_key_id != keys.access_key_id {
            return Err(Fault::new(403, "InvalidAccessKeyId", "The access key id is not this server's"));
        }
        if !is_same_secret(claim.token.unwrap_or(""), keys.session_token.as_deref().unwrap_or("")) {
            return Err(Fault::new(400, "InvalidToken", "The session token is missing or is not this server's"));
        }
        claim.check_time(day, now)?;

        let cached =
            self.key.load_full().filter(|kept| kept.key.scope() == scope && kept.access_key_id == access_key_id);
        let is_new = cached.is_none();
        let kept = cached.unwrap_or_else(|| {
            let key = SigningKey::for_service(&keys.secret_access_key, day, region, expected);
            Arc::new(KeptKey { access_key_id: access_key_id.to_owned(), key })
        });
        if !is_same_secret(&claim.expected_signature(request, &kept.key)?, claim.signature) {
            return Err(Fault::new(403, "SignatureDoesNotMatch", "The signature is wrong: check the secret key"));
        }
        if is_new {
            self.key.store(Some(kept));
        }
        Ok(())
    }
}

/// Nothing else tells ListDirectoryBuckets from ListBuckets.
pub fn is_signed_for_express(request: &Request) -> bool {
    Claim::of(request).is_ok_and(|claim| claim.split_credential().is_ok_and(|it| it.service == EXPRESS_SERVICE))
}

impl<'a> Claim<'a> {
    fn of(request: &'a Request) -> Result<Claim<'a>, Fault> {
        match (request.fields.get("authorization"), request.parameter("X-Amz-Signature")) {
            (Some(header), None) => Claim::from_header(header, request),
            (None, Some(signature)) => Claim::from_query(signature, request),
            (Some(_), Some(_)) => Err(Fault::invalid("The request is signed in both a header and the query")),
            (None, None) => Err(Fault::denied("The request is not signed with Signature Version 4")),
        }
    }

    fn from_header(header: &'a str, request: &'a Request) -> Result<Claim<'a>, Fault> {
        let malformed = |missing| Fault::new(400, "AuthorizationHeaderMalformed", format!("{missing} is missing"));
        let items = header.strip_prefix(sign::ALGORITHM).ok_or_else(|| malformed(sign::ALGORITHM))?;
        let item = |name| {
            let mut items = items.split(',');
            items.find_map(|item| item.trim().strip_prefix(name)?.strip_prefix('=')).ok_or_else(|| malformed(name))
        };
        let field = |name| request.fields.get(name).ok_or_else(|| malformed(name));
        Ok(Claim {
            credential: item("Credential")?,
            signed_headers: item("SignedHeaders")?,
            signature: item("Signature")?,
            time: field("x-amz-date")?,
            token: request.fields.get("x-amz-security-token"),
            payload_hash: field("x-amz-content-sha256")?,
            expiry_seconds: None,
        })
    }

    fn from_query(signature: &'a str, request: &'a Request) -> Result<Claim<'a>, Fault> {
        let malformed = |message| Fault::new(400, "AuthorizationQueryParametersError", message);
        let parameter = |name| request.parameter(name).ok_or_else(|| malformed(format!("{name} is missing")));
        if parameter("X-Amz-Algorithm")? != sign::ALGORITHM {
            return Err(malformed(format!("X-Amz-Algorithm must be {}", sign::ALGORITHM)));
        }
        let expiry = decimal(parameter("X-Amz-Expires")?).filter(|&seconds| seconds <= EXPIRY_MAX_SECONDS);
        let too_long = || malformed(format!("X-Amz-Expires must be a number up to {EXPIRY_MAX_SECONDS}"));
        Ok(Claim {
            credential: parameter("X-Amz-Credential")?,
            signed_headers: parameter("X-Amz-SignedHeaders")?,
            signature,
            time: parameter("X-Amz-Date")?,
            token: request.parameter("X-Amz-Security-Token"),
            payload_hash: sign::UNSIGNED_PAYLOAD,
            expiry_seconds: Some(expiry.ok_or_else(too_long)?),
        })
    }

    /// An id may itself hold slashes.
    fn split_credential(&self) -> Result<Credential<'a>, Fault> {
        let split = || {
            let mut pieces = self.credential.strip_suffix("/aws4_request")?.rsplitn(4, '/');
            let (service, region, day, access_key_id) =
                (pieces.next()?, pieces.next()?, pieces.next()?, pieces.next()?);
            Some(Credential { access_key_id, scope: &self.credential[access_key_id.len() + 1..], day, region, service })
        };
        split().ok_or_else(|| self.malformed("The credential must have the form KEY/DAY/REGION/s3/aws4_request"))
    }

    fn check_time(&self, day: &str, now: SystemTime) -> Result<(), Fault> {
        let civil = jiff::civil::DateTime::strptime("%Y%m%dT%H%M%SZ", self.time);
        let signed = civil.and_then(|civil| jiff::tz::Offset::UTC.to_timestamp(civil));
        let signed = signed.map_err(|_| self.malformed("The date must have the form 20261225T133337Z"))?;
        if self.time.get(..8) != Some(day) {
            return Err(self.malformed("The credential's day is not that of the request's date"));
        }
        let now = Timestamp::try_from(now).unwrap_or_default();
        let age = now.as_second() - signed.as_second();
        match self.expiry_seconds {
            None if age.abs() > SKEW_MAX_SECONDS => {
                let message = format!("The request's time is over 15 minutes from the server's, {now:.0}");
                Err(Fault::new(403, "RequestTimeTooSkewed", message))
            }
            Some(_) if age < -SKEW_MAX_SECONDS => Err(Fault::denied("Request is not valid yet")),
            Some(expiry) if age > expiry as i64 => Err(Fault::denied("Request has expired")),
            _ => Ok(()),
        }
    }

    fn expected_signature(&self, request: &Request, key: &SigningKey) -> Result<String, Fault> {
        let names: Vec<&str> = self.signed_headers.split(';').collect();
        // Strict order also keeps one long value from being named, and so hashed, thousands of times.
        if !names.is_sorted_by(|one, next| one < next) || self.signed_headers.contains(char::is_uppercase) {
            return Err(self.malformed("The signed headers must be in lower case, sorted, and each named once"));
        }
        let is_signed = |name: &[u8]| names.iter().any(|signed| signed.as_bytes().eq_ignore_ascii_case(name));
        let needs_signing = |name: &&[u8]| name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case(b"x-amz-"));
        let mut required = request.fields.iter().map(|(name, _)| name).filter(needs_signing).chain([&b"host"[..]]);
        if let Some(name) = required.find(|name| !is_signed(name)) {
            return Err(Fault::denied(format!("The header {} is not signed", name.escape_ascii())));
        }

        let join = |name: &&str| {
            let values = request.fields.all(name).map(String::from_utf8_lossy);
            values.reduce(|all, next| format!("{all},{next}").into()).unwrap_or_default()
        };
        let values: Vec<Cow<'_, str>> = names.iter().map(join).collect();
        let headers: Vec<(&str, &str)> = names.iter().zip(&values).map(|(name, value)| (*name, &**value)).collect();
        let pairs = request.query.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let canonical = Canonical {
            method: request.method.as_str(),
            path: &Cow::from(encode::path(&request.path)),
            query: &encode::query(pairs.filter(|(name, _)| *name != "X-Amz-Signature")),
            headers: &headers,
            payload_hash: self.payload_hash,
        };
        Ok(key.sign(self.time, &canonical))
    }

    fn malformed(&self, message: impl Into<Cow<'static, str>>) -> Fault {
        let presigned = self.expiry_seconds.is_some();
        Fault::new(
            400,
            if presigned { "AuthorizationQueryParametersError" } else { "AuthorizationHeaderMalformed" },
            message,
        )
    }
}

fn is_same_secret(one: &str, other: &str) -> bool {
    verify_slices_are_equal(one.as_bytes(), other.as_bytes()).is_ok()
}

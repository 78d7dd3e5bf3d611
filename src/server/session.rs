//! The sessions of directory buckets. A token carries its own terms under a MAC, so the server keeps nothing.

use super::fault::Fault;
use super::request::Request;
use crate::protocol::http::{Method, decimal};
use crate::protocol::s3::credentials::Credentials;
use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use jiff::Timestamp;
use std::time::{Duration, SystemTime};

pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(5 * 60);
pub const LIFETIME_MAX: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct Sessions {
    key: hmac::Key,
    lifetime: Duration,
}

pub struct Session {
    pub keys: Credentials,
    /// `EXPIRY.MODE.ID.MAC`, with the expiry in milliseconds since 1970.
    pub token: String,
    pub expiry: Timestamp,
}

impl Sessions {
    pub fn new(lifetime: Duration) -> Sessions {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).expect("the system has random numbers");
        Sessions { key, lifetime }
    }

    pub fn create(&self, request: &Request, id: u64, now: SystemTime) -> Result<Session, Fault> {
        let mode = request.fields.get("x-amz-create-session-mode").unwrap_or("ReadWrite");
        if !matches!(mode, "ReadWrite" | "ReadOnly") {
            return Err(Fault::invalid("The session mode must be ReadWrite or ReadOnly"));
        }
        let expiry = Timestamp::try_from(now + self.lifetime).unwrap_or_default();
        let (id, milliseconds) = (format!("ASIA{id:016X}"), expiry.as_millisecond());
        let terms = format!("{milliseconds}.{mode}.{id}");
        let mac = hex::encode(hmac::sign(&self.key, sealed_text(&terms, request).as_bytes()));
        Ok(Session { keys: self.keys(&id, &terms), token: format!("{terms}.{mac}"), expiry })
    }

    /// The keys that the request must be signed with, if it has a session's token.
    pub fn keys_for(&self, request: &Request, now: SystemTime) -> Result<Option<Credentials>, Fault> {
        let token = request.fields.get("x-amz-s3session-token").or_else(|| request.parameter("X-Amz-S3session-Token"));
        let Some(token) = token else { return Ok(None) };
        let open = || {
            let (terms, mac) = token.rsplit_once('.')?;
            hmac::verify(&self.key, sealed_text(terms, request).as_bytes(), &hex::decode(mac).ok()?).ok()?;
            let mut items = terms.split('.');
            Some((decimal(items.next()?)?, items.next()?, self.keys(items.next()?, terms)))
        };
        let foreign = || Fault::new(400, "InvalidToken", "The session token is not one of this bucket's");
        let (expiry, mode, keys) = open().ok_or_else(foreign)?;
        if now >= SystemTime::UNIX_EPOCH + Duration::from_millis(expiry) {
            return Err(Fault::new(400, "ExpiredToken", "The provided token has expired."));
        }
        if mode == "ReadOnly" && !matches!(request.method, Method::Get | Method::Head) {
            return Err(Fault::denied("The session is read-only"));
        }
        if request.parameter("session").is_some() || request.has_header("x-amz-copy-source") {
            return Err(Fault::denied("CreateSession and copies are signed with the ordinary keys, not a session's"));
        }
        Ok(Some(keys))
    }

    fn keys(&self, id: &str, terms: &str) -> Credentials {
        Credentials::new(id, hex::encode(hmac::sign(&self.key, format!("secret {terms}").as_bytes())))
    }
}

fn sealed_text(terms: &str, request: &Request) -> String {
    format!("token {terms}/{}", request.bucket())
}

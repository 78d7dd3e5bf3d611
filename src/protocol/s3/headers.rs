//! The headers that a caller asks for, checked so that no value can become a header of its own.

use crate::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use std::borrow::Cow;

/// S3's own limit for a request's head.
const HEADERS_MAX_BYTES: usize = 8 << 10;

pub const WRITE_OFFSET: &str = "x-amz-write-offset-bytes";
pub const RENAME_SOURCE: &str = "x-amz-rename-source";
pub const REQUEST_PAYER: &str = "x-amz-request-payer";

/// Set by the library, which would misread the reply or sign wrongly if they were changed. A server that ignores one of
/// the last two replaces the object.
const RESERVED: &[&str] = &[
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "range",
    "transfer-encoding",
    "upgrade",
    "x-amz-content-sha256",
    "x-amz-copy-source",
    "x-amz-copy-source-range",
    "x-amz-date",
    "x-amz-region-set",
    "x-amz-s3session-token",
    "x-amz-security-token",
    RENAME_SOURCE,
    WRITE_OFFSET,
];

/// Lower-case names, each once.
#[derive(Clone, Default)]
pub struct Headers(Cow<'static, [(Cow<'static, str>, Cow<'static, str>)]>);

impl Headers {
    /// Asks for the object's checksum. Most reads have no other header, and then this allocates nothing.
    pub fn ask_for_checksum(&mut self) {
        const ASK: &[(Cow<'static, str>, Cow<'static, str>)] =
            &[(Cow::Borrowed("x-amz-checksum-mode"), Cow::Borrowed("ENABLED"))];
        match self.0.is_empty() {
            true => self.0 = Cow::Borrowed(ASK),
            false => self.set(ASK[0].0.clone(), ASK[0].1.clone()),
        }
    }

    /// Sets a header whose name and value are known to be legal.
    pub fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) {
        let name = name.into();
        self.remove(&name);
        self.0.to_mut().push((name, value.into()));
    }

    /// Sets a header from a caller's text.
    pub fn set_checked(&mut self, name: &str, value: &str) -> Result<()> {
        let parsed = ::http::HeaderName::try_from(name);
        let name = parsed.map_err(|_| Error::invalid(format!("'{name:.80}' is not a legal header name")))?;
        if RESERVED.contains(&name.as_str()) {
            return Err(Error::invalid(format!("the header {name} is set by objring itself")));
        }
        // The value stays out of the message: it may be an encryption key.
        if !is_printable(value) {
            return Err(Error::invalid(format!("the value of {name} is not printable ASCII: encode it first")));
        }
        self.set(name.as_str().to_owned(), value.trim().to_owned());
        if self.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > HEADERS_MAX_BYTES {
            return Err(Error::limit("the request's headers are over the limit of 8 KiB"));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(found, _)| *found == name).map(|(_, value)| value)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.to_mut().retain(|(found, _)| found != name);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Headers {
        Headers(self.0.iter().filter(|(name, _)| keep(name)).cloned().collect())
    }

    pub fn has_checksum(&self) -> bool {
        self.iter().any(|(name, _)| is_checksum(name))
    }

    pub fn has_write_condition(&self) -> bool {
        self.iter().any(|(name, _)| is_condition(name))
    }
}

pub fn is_printable(value: &str) -> bool {
    value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

pub fn is_condition(name: &str) -> bool {
    name.starts_with("if-")
}

pub fn is_checksum(name: &str) -> bool {
    name.starts_with("x-amz-checksum-")
}

/// Whether a header describes the stored object, and so belongs on the request that creates it and no other.
pub fn is_attribute(name: &str) -> bool {
    const PREFIXES: &[&str] = &["content-", "x-amz-meta", "x-amz-grant-", "x-amz-object-lock-", "x-amz-tagging"];
    const NAMES: &[&str] =
        &["cache-control", "expires", "x-amz-acl", "x-amz-storage-class", "x-amz-website-redirect-location"];
    // A customer's own key is needed for every part.
    let encryption = name.starts_with("x-amz-server-side-encryption") && !name.contains("-customer-");
    encryption || NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Puts the quotes back on an ETag that was given without them.
pub fn quote_etag(etag: &str) -> String {
    match etag.trim() {
        etag if etag == "*" || etag.contains('"') => etag.to_owned(),
        bare => format!("\"{bare}\""),
    }
}

/// The three headers that carry a customer's encryption key.
pub fn customer_key(key: &[u8; 32]) -> [(&'static str, String); 3] {
    [
        ("x-amz-server-side-encryption-customer-algorithm", "AES256".to_owned()),
        ("x-amz-server-side-encryption-customer-key", STANDARD.encode(key)),
        ("x-amz-server-side-encryption-customer-key-md5", STANDARD.encode(Md5::digest(key))),
    ]
}

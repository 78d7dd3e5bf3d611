//! Signature Versions 4 and 4A.

use super::credentials::Credentials;
use super::sigv4a;
use aws_lc_rs::digest;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
pub const EMPTY_PAYLOAD_HASH: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

/// A time as `x-amz-date` has it: `20261225T133337Z`.
pub fn format_time(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%SZ").to_string()
}

/// The parts of a request that a signature covers.
pub struct Canonical<'a> {
    pub method: &'a str,
    /// Encoded.
    pub path: &'a str,
    /// Encoded and sorted.
    pub query: &'a str,
    /// Lower-case names, sorted, each once.
    pub headers: &'a [(&'a str, &'a str)],
    pub payload_hash: &'a str,
}

/// How a bucket's requests are signed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    S3,
    Express,
    /// Version 4A, for a multi-region access point.
    AllRegions,
}

/// The key that a secret gives for one day and region. Deriving it costs more than signing, so it is kept.
pub struct SigningKey {
    key: Key,
    scope: String,
}

enum Key {
    /// Not aws-lc's, which allocates and copies a kilobyte for each use.
    Symmetric(Hmac<Sha256>),
    Asymmetric(sigv4a::Key),
}

/// In hexadecimal.
pub enum Signature {
    Symmetric(Hex),
    Asymmetric(String),
}

impl Signature {
    pub fn as_str(&self) -> &str {
        match self {
            Signature::Symmetric(hex) => hex.as_str(),
            Signature::Asymmetric(hex) => hex,
        }
    }
}

impl SigningKey {
    /// `day` has the form `20261225`.
    pub fn new(secret: &str, day: &str, region: &str) -> SigningKey {
        SigningKey::for_service(secret, day, region, "s3")
    }

    pub fn for_service(secret: &str, day: &str, region: &str, service: &str) -> SigningKey {
        let keyed = |key: &[u8]| Hmac::<Sha256>::new_from_slice(key).expect("a key may have any length");
        let mut key = keyed(format!("AWS4{secret}").as_bytes());
        for step in [day, region, service, "aws4_request"] {
            key = keyed(&key.chain_update(step).finalize().into_bytes());
        }
        SigningKey { key: Key::Symmetric(key), scope: format!("{day}/{region}/{service}/aws4_request") }
    }

    pub fn for_scheme(scheme: Scheme, credentials: &Credentials, day: &str, region: &str) -> SigningKey {
        let secret = &credentials.secret_access_key;
        match scheme {
            Scheme::S3 => SigningKey::new(secret, day, region),
            Scheme::Express => SigningKey::for_service(secret, day, region, "s3express"),
            Scheme::AllRegions => SigningKey {
                key: Key::Asymmetric(sigv4a::Key::derive(&credentials.access_key_id, secret)),
                scope: format!("{day}/s3/aws4_request"),
            },
        }
    }

    pub fn algorithm(&self) -> &'static str {
        match self.key {
            Key::Symmetric(_) => ALGORITHM,
            Key::Asymmetric(_) => sigv4a::ALGORITHM,
        }
    }

    /// The regions that a request must name, where the scope names none.
    pub fn region_set(&self) -> Option<&'static str> {
        matches!(self.key, Key::Asymmetric(_)).then_some("*")
    }

    /// `20261225/us-east-1/s3/aws4_request`.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// The signature in hexadecimal. `time` comes from [`format_time`].
    pub fn sign(&self, time: &str, request: &Canonical<'_>) -> String {
        self.sign_using(&mut String::new(), time, request).as_str().to_owned()
    }

    /// The same, with `text` as room to work in.
    pub fn sign_using(&self, text: &mut String, time: &str, request: &Canonical<'_>) -> Signature {
        text.clear();
        for line in [request.method, request.path, request.query] {
            text.push_str(line);
            text.push('\n');
        }
        for (name, value) in request.headers {
            text.push_str(name);
            text.push(':');
            push_collapsed(text, value);
            text.push('\n');
        }
        text.push('\n');
        push_signed_headers(text, request.headers);
        text.push('\n');
        text.push_str(request.payload_hash);
        // aws-lc's is twice as fast where the processor has no SHA instructions.
        let hash = hex_of(digest::digest(&digest::SHA256, text.as_bytes()).as_ref());

        text.clear();
        for line in [self.algorithm(), time, &self.scope] {
            text.push_str(line);
            text.push('\n');
        }
        text.push_str(hash.as_str());
        match &self.key {
            Key::Symmetric(key) => {
                Signature::Symmetric(hex_of(&key.clone().chain_update(&text).finalize().into_bytes()))
            }
            Key::Asymmetric(key) => Signature::Asymmetric(key.sign(text)),
        }
    }
}

/// Adds `host;x-amz-date`.
pub fn push_signed_headers(text: &mut String, headers: &[(&str, &str)]) {
    for (index, (name, _)) in headers.iter().enumerate() {
        if index > 0 {
            text.push(';');
        }
        text.push_str(name);
    }
}

pub fn sha256_hex<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut context = digest::Context::new(&digest::SHA256);
    chunks.into_iter().for_each(|chunk| context.update(chunk));
    hex_of(context.finish().as_ref()).as_str().to_owned()
}

/// 256 bits in hexadecimal.
pub type Hex = hex::Buffer<32>;

fn hex_of(digest: &[u8]) -> Hex {
    let mut text = Hex::new();
    text.format_slice(digest);
    text
}

/// Runs of spaces and tabs count as one space in the signature, though not on the wire.
fn push_collapsed(text: &mut String, value: &str) {
    // Most values have none, and this finds that out many bytes at a time.
    if !value.bytes().fold(false, |found, byte| found | (byte <= b' ')) {
        return text.push_str(value);
    }
    for (index, word) in value.split_ascii_whitespace().enumerate() {
        text.extend([if index == 0 { "" } else { " " }, word]);
    }
}

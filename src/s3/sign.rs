//! Signature Version 4.

use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;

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

/// The key that a secret gives for one day and region. Deriving it costs more than signing, so it is kept.
pub struct SigningKey {
    key: hmac::Key,
    scope: String,
}

impl SigningKey {
    /// `day` has the form `20261225`.
    pub fn new(secret: &str, day: &str, region: &str) -> SigningKey {
        let mut key = hmac::Key::new(hmac::HMAC_SHA256, format!("AWS4{secret}").as_bytes());
        for step in [day, region, "s3", "aws4_request"] {
            key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, step.as_bytes()).as_ref());
        }
        SigningKey { key, scope: format!("{day}/{region}/s3/aws4_request") }
    }

    /// `20261225/us-east-1/s3/aws4_request`.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// The signature in hexadecimal. `time` comes from [`format_time`].
    pub fn sign(&self, time: &str, request: &Canonical<'_>) -> String {
        let mut text = String::with_capacity(512);
        text.extend([request.method, "\n", request.path, "\n", request.query, "\n"]);
        for (name, value) in request.headers {
            text.extend([name, ":"]);
            push_collapsed(&mut text, value);
            text.push('\n');
        }
        text.extend(["\n", &signed_headers(request.headers), "\n", request.payload_hash]);
        let hash = sha256_hex([text.as_bytes()]);

        text.clear();
        text.extend([ALGORITHM, "\n", time, "\n", &self.scope, "\n", &hash]);
        hex_of_256_bits(hmac::sign(&self.key, text.as_bytes()).as_ref())
    }
}

/// `host;x-amz-date`.
pub fn signed_headers(headers: &[(&str, &str)]) -> String {
    let mut names = String::with_capacity(96);
    headers.iter().for_each(|(name, _)| names.extend([name, ";"]));
    names.pop();
    names
}

pub fn sha256_hex<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut context = digest::Context::new(&digest::SHA256);
    chunks.into_iter().for_each(|chunk| context.update(chunk));
    hex_of_256_bits(context.finish().as_ref())
}

/// `hex::encode` goes one `char` at a time, which shows in the cost of a small GET.
fn hex_of_256_bits(bytes: &[u8]) -> String {
    let mut text = vec![0; 64];
    hex::encode_to_slice(bytes, &mut text).expect("SHA-256 gives 32 bytes");
    String::from_utf8(text).expect("hexadecimal is ASCII")
}

/// Runs of spaces and tabs count as one space in the signature, though not on the wire.
fn push_collapsed(text: &mut String, value: &str) {
    for (index, word) in value.split_ascii_whitespace().enumerate() {
        text.extend([if index == 0 { "" } else { " " }, word]);
    }
}

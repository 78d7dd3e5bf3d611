//! HTTP/1.1 with no I/O and no clock: bytes in, meaning out.

mod body;
mod fields;
mod range;
mod request;
#[cfg(feature = "server")]
mod request_parser;
mod response;
#[cfg(test)]
mod tests;

pub use body::Framing;
pub use fields::Fields;
pub use range::{ByteRange, ContentRange};
pub use request::{Method, RequestWriter};
#[cfg(feature = "server")]
pub use request_parser::{RequestBody, RequestHead};
pub use response::{Head, ResponseParser};

/// The most bytes in a head. Interim replies count towards the final one's.
pub const HEAD_MAX_BYTES: usize = 64 << 10;
/// The most header lines in a head.
pub const FIELDS_MAX: usize = 1024;

/// Reads digits and nothing else: `str::parse` would also take a sign.
pub fn decimal(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

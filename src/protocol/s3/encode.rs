//! Percent-encoding as SigV4 defines it. Text is encoded once, and what is signed is what is sent.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

pub fn path(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED_IN_PATH)
}

/// A path from a typed URL, whose own escapes stay as they are.
pub fn typed_path(text: &str) -> PercentEncode<'_> {
    const UNESCAPED: &AsciiSet = &RESERVED_IN_PATH.remove(b'%');
    utf8_percent_encode(text, UNESCAPED)
}

pub fn component(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

/// The canonical query string: encoded, then sorted.
pub fn query<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut encoded: Vec<(String, String)> =
        pairs.map(|(name, value)| (component(name).to_string(), component(value).to_string())).collect();
    encoded.sort();
    encoded.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}

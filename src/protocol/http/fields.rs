//! The header lines of a message, kept as they arrived and searched on demand.

use super::decimal;
use crate::{Error, Result};
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    raw: Box<[u8]>,
    /// Where each name and value is in `raw`.
    spans: Box<[(Range<u32>, Range<u32>)]>,
}

impl Fields {
    /// `parsed` must point into `raw`.
    pub fn new(raw: &[u8], parsed: &[httparse::Header<'_>]) -> Fields {
        let span = |part: &[u8]| {
            let start = if part.is_empty() { 0 } else { (part.as_ptr().addr() - raw.as_ptr().addr()) as u32 };
            start..start + part.len() as u32
        };
        let spans = parsed.iter().map(|field| (span(field.name.as_bytes()), span(field.value))).collect();
        // A value's only line breaks are those of a fold, which RFC 9112 has a client read as spaces.
        let unfolded = raw.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte });
        Fields { raw: unfolded.collect(), spans }
    }

    /// The first value under `name`, if it is text.
    pub fn get(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.all(name).next()?).ok()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let same_length = self.spans.iter().filter(|(found, _)| found.len() == name.len());
        same_length.filter(|(found, _)| self.at(found).eq_ignore_ascii_case(name.as_bytes())).map(|(_, v)| self.at(v))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.spans.iter().map(|(name, value)| (self.at(name), self.at(value)))
    }

    /// The items of a comma-separated list, over all lines with that name.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.all(name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
    }

    pub fn has_token(&self, name: &str, token: &str) -> bool {
        self.list(name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
    }

    /// The declared length. Repeats must agree.
    pub fn content_length(&self) -> Result<Option<u64>> {
        let mut length = None;
        for item in self.list("content-length") {
            let value = std::str::from_utf8(item).ok().and_then(decimal);
            if value.is_none() || length.is_some_and(|earlier| Some(earlier) != value) {
                return Err(Error::protocol("Content-Length is malformed, or given twice with different values"));
            }
            length = value;
        }
        Ok(length)
    }

    /// Whether the body is chunked. No other transfer coding is understood.
    pub fn is_chunked(&self) -> Result<bool> {
        let mut codings = self.list("transfer-encoding").filter(|coding| !coding.eq_ignore_ascii_case(b"identity"));
        match (codings.next(), codings.next()) {
            (None, _) => Ok(false),
            (Some(only), None) if only.eq_ignore_ascii_case(b"chunked") => Ok(true),
            _ => Err(Error::protocol("Transfer-Encoding is something other than chunked")),
        }
    }

    fn at(&self, span: &Range<u32>) -> &[u8] {
        &self.raw[span.start as usize..span.end as usize]
    }
}

//! The header lines of a message, kept as they arrived and searched on demand.

use super::decimal;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    /// A [`Span`] for each line, and then the head.
    raw: Box<[u8]>,
    lines: usize,
    /// A bit for the hash of each name. Most that are looked for are absent, and this shows it at once.
    names: u64,
}

/// Where a name starts and ends in `raw`, and then its value.
type Span = [[u8; 4]; 4];

impl Fields {
    /// `parsed` must point into `head`.
    pub fn new(head: &[u8], parsed: &[httparse::Header<'_>]) -> Fields {
        let spans_len = parsed.len() * size_of::<Span>();
        let (mut raw, mut names) = (Vec::with_capacity(spans_len + head.len()), 0);
        let bounds = |part: &[u8]| {
            let start = if part.is_empty() { 0 } else { spans_len + part.as_ptr().addr() - head.as_ptr().addr() };
            [start, start + part.len()].map(|offset| (offset as u32).to_ne_bytes())
        };
        for field in parsed {
            raw.extend_from_slice([bounds(field.name.as_bytes()), bounds(field.value)].as_flattened().as_flattened());
            names |= bit_of(field.name);
        }
        raw.extend_from_slice(head);
        // A value's only line breaks are those of a fold, which RFC 9112 has a client read as spaces.
        for byte in &mut raw[spans_len..] {
            *byte = if (*byte == b'\r') | (*byte == b'\n') { b' ' } else { *byte };
        }
        Fields { raw: raw.into(), lines: parsed.len(), names }
    }

    /// The first value under `name`, if it is text.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.all(name).next()?).ok()
    }

    #[inline]
    pub fn all(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let spans = if self.names & bit_of(name) == 0 { &[] } else { self.spans() };
        let same_length = spans.iter().filter(|[start, end, ..]| offset(*end) - offset(*start) == name.len());
        let named = same_length.filter(|[start, end, ..]| self.at(*start, *end).eq_ignore_ascii_case(name.as_bytes()));
        named.map(|[.., start, end]| self.at(*start, *end))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.spans().iter().map(|span| (self.at(span[0], span[1]), self.at(span[2], span[3])))
    }

    /// The items of a comma-separated list, over all lines with that name.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.all(name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
    }

    pub fn has_token(&self, name: &str, token: &str) -> bool {
        let is_token = |item: &[u8]| item.trim_ascii().eq_ignore_ascii_case(token.as_bytes());
        self.all(name).any(|value| value.split(|&byte| byte == b',').any(is_token))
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

    fn spans(&self) -> &[Span] {
        &self.raw.as_chunks().0.as_chunks().0[..self.lines]
    }

    fn at(&self, start: [u8; 4], end: [u8; 4]) -> &[u8] {
        &self.raw[offset(start)..offset(end)]
    }
}

fn offset(bytes: [u8; 4]) -> usize {
    u32::from_ne_bytes(bytes) as usize
}

/// The same in either letter case.
#[inline]
fn bit_of(name: &str) -> u64 {
    let last = name.bytes().next_back().map_or(0, |byte| byte | 0x20);
    1 << ((5 * name.len() + usize::from(last)) % 64)
}

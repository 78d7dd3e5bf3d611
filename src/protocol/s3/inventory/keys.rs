//! The keys of a listing, as the server wrote them and as they are.

use crate::{Error, Location, Result};
use percent_encoding::percent_decode_str;

pub struct KeyDecoder {
    is_encoded: bool,
    decoded: Vec<u8>,
}

impl KeyDecoder {
    /// `encoding` is the reply's `EncodingType`.
    pub fn new(encoding: &str) -> KeyDecoder {
        KeyDecoder { is_encoded: encoding.eq_ignore_ascii_case("url"), decoded: Vec::new() }
    }

    /// A caller may delete whatever is listed, so a key from outside `prefix` must not get through.
    pub fn locate(&mut self, listed: &str, prefix: &Location) -> Result<Location> {
        let within = self.decode(listed).filter(|key| key.starts_with(prefix.key()));
        within.and_then(|key| prefix.with_key(key).ok()).ok_or_else(|| {
            Error::protocol(format!("the listed key '{listed:.200}' is malformed or outside the prefix"))
        })
    }

    pub fn decode<'a>(&'a mut self, listed: &'a str) -> Option<&'a str> {
        if !self.is_encoded || !listed.bytes().any(|byte| matches!(byte, b'%' | b'+')) {
            return Some(listed);
        }
        self.decoded.clear();
        for word in listed.split('+') {
            self.decoded.extend(percent_decode_str(word));
            self.decoded.push(b' ');
        }
        self.decoded.pop();
        str::from_utf8(&self.decoded).ok()
    }
}

/// `prefix` up to its last slash, which is all that a directory bucket can be asked for.
pub fn folder_of(prefix: &Location) -> Result<Location> {
    prefix.with_key(&prefix.key()[..prefix.key().rfind('/').map_or(0, |slash| slash + 1)])
}

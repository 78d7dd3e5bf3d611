//! Keys that a server which treats them as paths would take for other keys.

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// The ways in which a key differs from a clean path, as a set. Servers differ on each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Oddities(u8);

const BACKSLASH: u8 = 1;
const LEADING_SLASH: u8 = 2;
const DOUBLE_SLASH: u8 = 4;
const DOT_SEGMENT: u8 = 8;
const DOT_DOT_SEGMENT: u8 = 16;
const TRAILING_SLASH: u8 = 32;
/// An accent is a character of its own where it could be part of its letter.
const DECOMPOSED: u8 = 64;

impl Oddities {
    pub fn of(key: &str) -> Option<Oddities> {
        let (mut found, key) = (if is_composed(key) { 0 } else { DECOMPOSED }, key.as_bytes());
        found |= if key.contains(&b'\\') { BACKSLASH } else { 0 };
        let mut start = 0;
        for segment in key.split(|&byte| byte == b'/') {
            let (first, last) = (start == 0, start + segment.len() == key.len());
            found |= match segment {
                b"" if first => LEADING_SLASH,
                b"" if last => TRAILING_SLASH,
                b"" => DOUBLE_SLASH,
                b"." => DOT_SEGMENT,
                b".." => DOT_DOT_SEGMENT,
                _ => 0,
            };
            start += segment.len() + 1;
        }
        (found != 0).then_some(Oddities(found))
    }
}

/// The key that `key` would be taken for.
pub fn as_path(key: &str) -> String {
    let mut segments = Vec::new();
    for segment in key.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    segments.join("/").nfc().collect()
}

fn is_composed(text: &str) -> bool {
    text.is_ascii() || is_nfc(text)
}

/// The longest folder of `key` that has no odd separator or segment, with its slash.
pub fn clean_folder(key: &str) -> &str {
    let is_clean = |segment: &&str| !matches!(*segment, "/" | "./" | "../") && !segment.contains('\\');
    let folders = key.split_inclusive('/').take_while(|segment| segment.ends_with('/')).take_while(is_clean);
    &key[..folders.map(str::len).sum()]
}

/// A key with the oddities of `key`, that has `name` in place of its file's name. No reading of it names an object
/// that does not have `name` in its key.
pub fn alike(key: &str, name: &str) -> String {
    let (folder, file) = key.split_at(key.rfind(['/', '\\']).map_or(0, |separator| separator + 1));
    let stem = folder.trim_end_matches(['/', '\\']);
    match file {
        "." | ".." if stem.is_empty() => format!("{folder}{name}/{file}/{name}"),
        "." | ".." => format!("{}{}{file}/{name}", alike(stem, name), &folder[stem.len()..]),
        "" if stem.is_empty() => format!("/{name}{folder}"),
        "" => format!("{}{}", alike(stem, name), &folder[stem.len()..]),
        _ if is_composed(file) => format!("{folder}{name}"),
        _ => format!("{folder}{name}e\u{301}"),
    }
}

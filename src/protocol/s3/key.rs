//! Keys that a server which treats them as paths would take for other keys.

use std::collections::BTreeSet;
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
        let mut found = in_segments(key) | if is_composed(key) { 0 } else { DECOMPOSED };
        if key.contains('\\') {
            found |= BACKSLASH | in_segments(&key.replace('\\', "/"));
        }
        (found != 0).then_some(Oddities(found))
    }

    /// Whether no separator or segment is odd. Only a gateway to a folder is known to mind such a key.
    pub fn are_only_accents(self) -> bool {
        self.0 == DECOMPOSED
    }
}

fn in_segments(key: &str) -> u8 {
    segments(key).fold(0, |found, (_, oddity)| found | oddity)
}

/// Each segment, and what is odd about it.
fn segments(key: &str) -> impl Iterator<Item = (&[u8], u8)> {
    key.as_bytes().split(|&byte| byte == b'/').scan(0, move |start, segment| {
        let oddity = match segment {
            b"" if *start == 0 => LEADING_SLASH,
            b"" if *start == key.len() => TRAILING_SLASH,
            b"" => DOUBLE_SLASH,
            b"." => DOT_SEGMENT,
            b".." => DOT_DOT_SEGMENT,
            _ => 0,
        };
        *start += segment.len() + 1;
        Some((segment, oddity))
    })
}

/// The key that `key` is as a clean path.
pub fn as_path(key: &str) -> String {
    cleaned(key, u8::MAX)
}

/// Every other key that `key` might be taken for. A server may clean some of its oddities and keep the rest.
pub fn aliases(key: &str) -> BTreeSet<String> {
    let Some(Oddities(present)) = Oddities::of(key) else { return BTreeSet::new() };
    let choices = (1..=present).filter(|choice| choice & !present == 0);
    choices.map(|choice| cleaned(key, choice)).filter(|alias| alias != key && !alias.is_empty()).collect()
}

fn cleaned(key: &str, oddities: u8) -> String {
    let key = if oddities & BACKSLASH == 0 { key.to_owned() } else { key.replace('\\', "/") };
    let mut kept = Vec::new();
    for (segment, oddity) in segments(&key) {
        match oddity & oddities {
            0 => kept.push(String::from_utf8_lossy(segment)),
            DOT_DOT_SEGMENT => _ = kept.pop(),
            _ => {}
        }
    }
    if oddities & DECOMPOSED == 0 { kept.join("/") } else { kept.join("/").nfc().collect() }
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

//! Keys that a server which treats them as paths would take for other keys.

/// The ways in which a key differs from a clean path, as a set. Servers differ on each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Oddities(u8);

const BACKSLASH: u8 = 1;
const LEADING_SLASH: u8 = 2;
const DOUBLE_SLASH: u8 = 4;
const DOT_SEGMENT: u8 = 8;
const DOT_DOT_SEGMENT: u8 = 16;
const TRAILING_SLASH: u8 = 32;
const TRAILING_DOTS: u8 = 64;

impl Oddities {
    pub fn of(key: &str) -> Option<Oddities> {
        let key = key.as_bytes();
        let mut found = if key.contains(&b'\\') { BACKSLASH } else { 0 };
        let mut start = 0;
        for segment in key.split(|&byte| byte == b'/') {
            let (first, last) = (start == 0, start + segment.len() == key.len());
            found |= match segment {
                b"" if first => LEADING_SLASH,
                b"" if last => TRAILING_SLASH,
                b"" => DOUBLE_SLASH,
                b"." | b".." if last => TRAILING_DOTS,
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
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.join("/")
}

/// The longest folder of `key` that has no oddity, with its slash.
pub fn clean_folder(key: &str) -> &str {
    let is_clean = |segment: &&str| !matches!(*segment, "/" | "./" | "../") && !segment.contains('\\');
    let folders = key.split_inclusive('/').take_while(|segment| segment.ends_with('/')).take_while(is_clean);
    &key[..folders.map(str::len).sum()]
}

/// A key with the oddities of `key`, that has `name` in place of its file's name. No reading of it names an object
/// that does not have `name` in its key.
pub fn alike(key: &str, name: &str) -> String {
    let (folder, file) = key.split_at(key.rfind(['/', '\\']).map_or(0, |separator| separator + 1));
    match file {
        // The second segment is for `..` to take away.
        "." | ".." => format!("{folder}{name}/x/{file}"),
        "" => {
            let (stem, ending) = folder.split_at(folder.trim_end_matches(['/', '\\']).len());
            format!("{}{ending}", if stem.is_empty() { format!("/{name}") } else { alike(stem, name) })
        }
        _ => format!("{folder}{name}"),
    }
}

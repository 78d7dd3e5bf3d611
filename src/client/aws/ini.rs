//! One INI file, read as the AWS CLI has Python's `configparser` read it.
//!
//! No message quotes a line, since any line may hold a secret.

use crate::{Error, ErrorKind, Result};
use configparser::ini::{Ini, IniDefault};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

const FILE_MAX_BYTES: u64 = 16 << 20;
/// Its keys stand behind those of every other section.
const DEFAULTS: &str = "DEFAULT";
/// Where the library puts keys that come before any section. No section can have this name.
const OUTSIDE: &str = "\n";

/// Keys in lower case. The lines that are indented under a key continue its value.
pub(super) type Section = BTreeMap<String, String>;

/// The sections, in the file's order.
pub(super) fn read(path: &Path, is_default: bool) -> Result<Vec<(String, Section)>> {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
    let text = match read_text(path) {
        Ok(text) => text,
        // Docker makes a folder of a missing file that it is asked to mount.
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => String::new(),
        // A container often runs as one user with the HOME of another.
        Err(error) if error.kind() == PermissionDenied && is_default => String::new(),
        Err(cause) => {
            return Err(Error::caused(ErrorKind::InvalidInput, format!("cannot read {}", path.display()), cause));
        }
    };
    parse(&text).map_err(|_| Error::invalid(format!("{}, {}", path.display(), first_fault(&text))))
}

/// UTF-8, or what a byte-order mark says, with any kind of line end.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(FILE_MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > FILE_MAX_BYTES {
        return Err(io::Error::other("it is over 16 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The `key = value` lines of a value that starts on the line below its key. `None` if it is anything else.
pub(super) fn nested(value: &str) -> Option<Section> {
    let lines = value.strip_prefix('\n').or(value.is_empty().then_some(""))?.lines().filter(|line| !line.is_empty());
    lines
        .map(|line| line.split_once('=').map(|(key, value)| (key.trim().to_lowercase(), value.trim().into())))
        .collect()
}

fn parse(text: &str) -> Result<Vec<(String, Section)>, &'static str> {
    let mut dialect = IniDefault::default();
    dialect.default_section = OUTSIDE.to_owned();
    (dialect.case_sensitive, dialect.multiline, dialect.enable_inline_comments) = (true, true, false);
    let parsed = Ini::new_from_defaults(dialect).read(text.to_owned()).map_err(|_| MALFORMED)?;

    if continues_with_a_bracket(text) {
        return Err("is indented under a key, and starts with '['");
    }
    // The library lets the last of two win. That shows as lines which are missing from its result.
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let written = lines.filter(|line| !line.starts_with("[DEFAULT]")).count();
    let (mut sections, mut kept) = (Vec::new(), 0);
    for (name, keys) in parsed {
        if name == OUTSIDE {
            return Err("comes before the first [section]");
        }
        let keys = keys.into_iter().map(|(key, value)| checked(value).map(|value| (key.to_lowercase(), value)));
        let section: Section = keys.collect::<Result<_, _>>()?;
        let continued = section.values().flat_map(|value| value.lines().skip(1)).filter(|line| !line.is_empty());
        kept += usize::from(name != DEFAULTS) + section.len() + continued.count();
        sections.push((name, section));
    }
    if kept < written {
        return Err("repeats a section or a key");
    }
    if let Some(place) = sections.iter().position(|(name, _)| name == DEFAULTS) {
        let (_, defaults) = sections.remove(place);
        let bytes: usize = defaults.iter().map(|(key, value)| key.len() + value.len()).sum();
        if bytes.saturating_mul(sections.len()) as u64 > FILE_MAX_BYTES {
            return Err("takes the sections, each with the keys of [DEFAULT], over 16 MiB");
        }
        for (_, section) in &mut sections {
            *section = defaults.clone().into_iter().chain(std::mem::take(section)).collect();
        }
    }
    Ok(sections)
}

/// The library would take such a line for a section, and give it the rest of the profile's keys.
fn continues_with_a_bracket(text: &str) -> bool {
    let mut key_indent = None;
    text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])).any(|line| {
        let (indent, is_bracket) = (line.len() - line.trim_start().len(), line.trim_start().starts_with('['));
        let continues = key_indent.is_some_and(|key_indent| indent > key_indent);
        if !continues {
            key_indent = (!is_bracket).then_some(indent);
        }
        continues && is_bracket
    })
}

const MALFORMED: &str = "is neither a [section] nor a key with '=' and a value";

fn checked(value: Option<String>) -> Result<String, &'static str> {
    match value.ok_or(MALFORMED)? {
        value if value.contains([char::REPLACEMENT_CHARACTER, '\0']) => Err("is not UTF-8"),
        value if value.starts_with('\n') && nested(&value).is_none() => Err("is indented under a key, and has no '='"),
        value => Ok(value),
    }
}

/// The library keeps no line numbers, so this looks for the shortest start of the text that is refused.
fn first_fault(text: &str) -> String {
    let ends: Vec<usize> = text.match_indices('\n').map(|(end, _)| end).chain([text.len()]).collect();
    let sound = ends.partition_point(|&end| parse(&text[..end]).is_ok());
    let fault = ends.get(sound).and_then(|&end| parse(&text[..end]).err());
    format!("line {} {}", sound + 1, fault.unwrap_or(MALFORMED))
}

//! Reading sysfs, where a file that is absent or refuses to be read means "not known".

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub(super) fn text(file: PathBuf) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_owned())
}

pub(super) fn value<T: FromStr>(file: PathBuf) -> Option<T> {
    text(file)?.parse().ok()
}

pub(super) fn hexadecimal(file: PathBuf) -> Option<u32> {
    u32::from_str_radix(text(file)?.trim_start_matches("0x"), 16).ok()
}

/// The names and paths in a folder, with `eth2` before `eth10`.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        listed.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    entries.sort_by_cached_key(|(name, _)| {
        (name.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned(), name.len(), name.clone())
    });
    entries.into_iter()
}

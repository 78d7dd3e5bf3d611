//! Sizes and durations in arguments.

use std::time::Duration;

/// Reads `4096`, `4K`, `4KiB` or `1m`. Every unit is binary.
pub fn size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text);
    size.map_err(|error| format!("{error}; a size reads like 4096, 4K, 4KiB or 1M"))
}

/// Reads `500ms` or `2s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "a duration reads like 500ms or 2s".to_owned())
}

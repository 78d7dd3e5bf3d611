//! Sizes, durations and times.

use std::time::{Duration, SystemTime};

/// Reads `4096`, `4K`, `4KiB` or `1m`. Every unit is binary.
pub fn size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|error| format!("{error}; a size reads like 4096, 4K, 4KiB or 1M"))
}

/// Reads bytes a second: a size, with or without `/s`.
pub fn rate(text: &str) -> Result<u64, String> {
    let amount = text.trim().trim_end_matches("/s").trim_end_matches("/S");
    // To a network's operator `10Gb/s` is bits, and reading it as bytes would allow eight times too much.
    match amount.ends_with('b') || amount.to_ascii_lowercase().contains("bit") {
        true => Err("a rate is in bytes, not bits: 500M or 500MB/s".to_owned()),
        false => size(amount).map_err(|_| "a rate reads like 500M or 500MB/s".to_owned()),
    }
}

/// Reads `500ms` or `2s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "a duration reads like 500ms, 2s or 7d".to_owned())
}

/// Displays as `2024-05-01T12:00:00Z`. `None` is for a time beyond the year 9999.
pub fn timestamp(time: SystemTime) -> Option<jiff::Timestamp> {
    time.try_into().ok()
}

/// Reads `ffeeddcc` or `0xFFEEDDCC`.
pub fn hexadecimal(text: &str) -> Result<u64, String> {
    u64::from_str_radix(text.to_ascii_lowercase().trim_start_matches("0x"), 16).map_err(|error| error.to_string())
}

/// Displays as `4 KiB` or `1.50 MiB`.
pub fn show_size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string().replace(".00", "")
}

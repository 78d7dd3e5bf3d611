//! Sizes, rates and durations, read as the command line and [`ClientBuilder::set`](crate::ClientBuilder::set) do.

use crate::error::{Error, Result};
use std::time::Duration;

/// Reads `4096`, `4K`, `4KiB` or `1m`. Every unit is binary.
pub fn size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|error| Error::invalid(format!("{error}; a size reads like 4096, 4K, 4KiB or 1M")))
}

/// Reads bytes a second: a size, with or without `/s`.
pub fn rate(text: &str) -> Result<u64> {
    let amount = text.trim().trim_end_matches("/s").trim_end_matches("/S");
    // To a network's operator `10Gb/s` is bits, and reading it as bytes would allow eight times too much.
    match amount.ends_with('b') || amount.to_ascii_lowercase().contains("bit") {
        true => Err(Error::invalid("a rate is in bytes, not bits: 500M or 500MB/s")),
        false => size(amount).map_err(|_| Error::invalid("a rate reads like 500M or 500MB/s")),
    }
}

/// Reads `500ms` or `2s`.
pub fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).map_err(|_| Error::invalid("a duration reads like 500ms, 2s or 7d"))
}

/// Reads `ffeeddcc` or `0xFFEEDDCC`.
pub fn hexadecimal(text: &str) -> Result<u64> {
    u64::from_str_radix(text.to_ascii_lowercase().trim_start_matches("0x"), 16)
        .map_err(|error| Error::invalid(error.to_string()))
}

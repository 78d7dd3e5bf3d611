//! Sizes, durations and times.

pub use objring::units::{duration, hexadecimal, rate, size};
use std::time::SystemTime;

/// Displays as `2024-05-01T12:00:00Z`. `None` is for a time beyond the year 9999.
pub fn timestamp(time: SystemTime) -> Option<jiff::Timestamp> {
    time.try_into().ok()
}

/// Displays as `4 KiB` or `1.50 MiB`.
pub fn show_size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string().replace(".00", "")
}

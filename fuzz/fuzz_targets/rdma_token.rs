//! The three RDMA tokens: whatever is accepted is the one spelling of its value, apart from case.

#![no_main]

use objring::fuzzing::rdma::token::{DcToken, DialToken, QueuePairToken};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    let respelt = [
        QueuePairToken::parse(text).map(|token| token.to_string()),
        DcToken::parse(text).map(|token| token.to_string()),
        DialToken::parse(text).map(|token| token.to_string()),
    ];
    assert!(respelt.iter().flatten().count() <= 1, "one text passes for two kinds of token");
    for spelling in respelt.into_iter().flatten() {
        assert_eq!(spelling, text.strip_prefix("AMD:RC:3:").unwrap_or(text).to_ascii_lowercase());
    }
});

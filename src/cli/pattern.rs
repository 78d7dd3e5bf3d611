//! Keys that were probably meant as patterns, which no command expands.

use crate::failure::Failure;
use objring::{ErrorKind, Location};

pub fn looks_like_one(location: &Location) -> bool {
    let key = location.key();
    key.contains(['*', '?']) || key.split_once('[').is_some_and(|(_, rest)| rest.contains(']'))
}

/// What to add to a message that nothing is at `location`.
pub fn hint(location: &Location) -> &'static str {
    if looks_like_one(location) { ", and patterns are not expanded" } else { "" }
}

/// Adds the hint to a failure for a missing key.
pub fn explain(failure: Failure) -> Failure {
    match &failure {
        Failure::Call(error) if error.kind() == ErrorKind::NotFound => {
            Failure::failed(format!("{error}{}", error.location().map_or("", hint)))
        }
        _ => failure,
    }
}

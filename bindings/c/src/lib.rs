//! objring's C API. cbindgen makes include/objring.h of the public items, so their comments are written for C.
//!
//! A request is checked on the caller's thread and becomes a `Call`. That runs on a ring, and ends in an `Outcome` once
//! nothing touches its memory. A queue holds outcomes until they are written to the caller's completions.

#![allow(clippy::missing_safety_doc, reason = "the header's first comment has the rules for every pointer")]

// The header lists functions in this order, which the blank lines keep.
pub mod version;

pub mod status;

pub mod client;

pub mod blocking;

pub mod queue;

pub mod buffer;

pub mod listing;

pub mod diagnostics;

mod boundary;
mod call;
pub mod completion;
pub mod request;

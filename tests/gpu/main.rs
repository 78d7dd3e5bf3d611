//! GPU memory through the public API, on test doubles of both vendors' libraries.

#[path = "../support/gpu/mod.rs"]
mod gpu;

mod doubles;

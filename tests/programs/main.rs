//! The benchmark and the example, run as a user runs them.

#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod bench;
mod example;

//! Runs the real `objring` binary against servers on loopback.

#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod arguments;
mod closed;
mod confined;
mod copy;
mod debug;
mod environment;
mod failures;
mod files;
mod harness;
mod hopeless;
mod host_limits;
mod manage;
mod patterns;
mod recursive;
mod serve;
mod signals;
mod streams;
mod terminal;
mod unsafe_keys;

//! Runs the real `objring` binary against servers on loopback.

#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod arguments;
mod aws_cli;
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
mod inventory;
mod manage;
mod moving;
mod named_settings;
mod options;
mod patterns;
mod recursive;
mod serve;
mod signals;
mod streams;
mod sync;
mod terminal;
mod two_stores;
mod unsafe_keys;

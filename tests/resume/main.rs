//! Transfers that go on from an earlier run, and the other options of a download into a file.

#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod downloads;
mod file_options;
mod format;
mod gauge;
mod kills;
mod rig;
mod uploads;

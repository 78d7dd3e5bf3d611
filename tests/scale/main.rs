//! Very many sockets, transfers and bytes. Run these one at a time, in a release build, under `scripts/with-servers`.

#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod crowds;
mod memory;
mod minio;
mod outage;
mod restarts;
mod streams;

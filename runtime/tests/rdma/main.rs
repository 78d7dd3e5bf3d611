//! RDMA verbs, through the runtime's public interface. Most of these need the guest:
//!
//! `scripts/rdma-vm -- THIS_EXECUTABLE --ignored --skip headers`

#[allow(unused_macros, reason = "these tests have their own, which marks them as ignored")]
#[path = "../support/mod.rs"]
mod support;
#[macro_use]
mod guest;

mod absent;
mod access;
mod choice;
mod failures;
mod headers;
mod processes;
mod resources;
mod revocation;
mod transfers;
mod windows;

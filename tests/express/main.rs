//! AWS's other buckets: directory buckets, access points and requester pays.
//!
//! Every server here is on loopback, and no name is looked up outside a test's own resolver.

#[path = "../support/mod.rs"]
mod support;

mod access_points;
mod append_rename;
mod directory_buckets;
mod requester_pays;
mod sessions;
mod signature;
mod stand_ins;

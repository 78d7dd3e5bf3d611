//! Learns what a server can do. Some things show in ordinary replies. The rest take a probe, on a scratch object and
//! never on the caller's key.

mod checksums;
mod conditions;
mod keys;
mod scratch;
mod tags;

pub(crate) use checksums::{md5_of, probe_crc, send_with_digest, verifies_crc};
pub(crate) use conditions::{check_conditions, honours_conditions, require_conditions};
pub(crate) use keys::{check_read, check_write, describe, is_safe_to_delete};
pub(crate) use scratch::for_reads;
pub(crate) use tags::keeps_tagged_objects;

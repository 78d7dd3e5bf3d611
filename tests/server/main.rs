//! The built-in server, seen from raw sockets. Nothing here uses objring's own client, parser or signer.

mod connections;
mod descriptors;
mod directory_bucket;
mod faults;
mod harness;
mod imitation;
mod listing;
mod log;
mod multipart;
mod objects;
mod real_clients;
mod signatures;
mod storage;
mod tags;
mod tokens;
mod versions;

//! The built-in server, seen from raw sockets. Nothing here uses objring's own client, parser or signer.

mod connections;
mod descriptors;
mod harness;
mod imitation;
mod listing;
mod multipart;
mod objects;
mod signatures;
mod storage;
mod tokens;

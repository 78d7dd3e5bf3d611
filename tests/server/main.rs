//! The built-in server, seen from raw sockets.

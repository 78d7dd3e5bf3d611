//! objring

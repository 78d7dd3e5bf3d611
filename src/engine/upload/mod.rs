//! Uploads: one PUT for what fits a part, and parallel parts for the rest.

mod gpu;
mod object;
mod part_reader;
mod resume;
mod send;
mod sources;

pub(crate) use sources::{from_file, from_memory, from_stream, put_callers_part};

//! Downloads. The first reply says what the object is; its ranges then land in a sink, pinned to that version.

mod file;
mod fill;
mod gpu;
mod memory;
mod open;
mod range_reader;
mod resume;
mod rounds;
mod scatter;
pub(super) mod state;
mod stream;

pub(crate) use file::{FileOptions, to_file};
pub(crate) use memory::{Rank, to_memory, to_memory_of_its_size, to_new_buffer};
pub(crate) use open::{Selection, Wanted};
pub(crate) use rounds::forfeited;
pub(crate) use scatter::{past_the_end, to_ranges, to_slices};
pub(crate) use stream::to_stream;

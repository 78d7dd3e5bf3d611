//! Where bytes come from and go to: memory, streams, files and GPUs. Nothing here knows of requests.

mod checksum;
mod claim;
mod file_sink;
mod file_source;
mod journal;
mod local_file;
mod part_buffer;
mod partial_file;
mod recording_sink;
mod sink;
mod slices;
mod source;
mod stamp;
mod state_folder;
mod stream;

// The loom models compile `stream` again, with their own lock under this name.
use std::sync;

pub(crate) use checksum::checksum_by_chunks;
pub(crate) use file_sink::{FileSink, cannot_write};
pub(crate) use file_source::FileSource;
pub(crate) use journal::{DAMAGED, Found, Journal};
pub(crate) use local_file::LocalFile;
pub(crate) use part_buffer::PartBuffer;
pub(crate) use partial_file::{Missing, PartialFile};
pub(crate) use recording_sink::RecordingSink;
pub(crate) use sink::{CHUNK_MAX_BYTES, Chunk, Permit, Place, Prefix, Sink, Urgency};
pub use slices::Memory;
pub(crate) use slices::Slices;
pub(crate) use source::{MemorySource, Part, Source};
pub(crate) use state_folder::StateFolder;
pub(crate) use stream::{StreamReceiver, StreamSettings, StreamSink};

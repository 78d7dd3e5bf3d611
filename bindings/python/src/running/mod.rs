//! How calls run: on a thread that blocks, or from an event loop's queue. A stream gives a call for each handful.

mod blocking;
mod call;
mod queue;
mod stream;

pub use blocking::block_on;
pub use call::Call;
pub use queue::Queue;
pub use stream::{Feed, Stream};

//! Python's memory, as the engine's buffers.
//!
//! An [`Export`] pins an object's bytes. [`Loans`] keeps the exports of one call on Python's side, gives the engine
//! their addresses with a token, and can tell when the last token is gone.

mod buffer_protocol;
mod dlpack;
mod export;
mod loans;
mod new_bytes;

pub use export::Export;
pub use loans::{Borrower, Destination, Loans, Source};
pub use new_bytes::NewBytes;

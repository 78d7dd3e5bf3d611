//! `cp`, `mv`, `sync` and `cat`: their arguments, and the lines that they print.

mod attributes;
mod cat;
mod cp;
mod filters;
mod mv;
mod options;
mod place;
mod records;
mod selection;
mod single;
mod stream;
mod sync;

pub use cat::Cat;
pub use cp::Cp;
pub use filters::Filters;
pub use mv::Mv;
pub use options::Headers;
pub use place::Place;
pub use records::Records;
pub use stream::must_be_streamed;
pub use sync::Sync;

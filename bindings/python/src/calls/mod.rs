//! Python's arguments become the engine's calls. [`Engine`] lists them, and the other files do the longer ones.

mod arguments;
mod engine;
mod folders;
mod get_many;
mod model;
mod open_object;
mod options;
mod read;
mod rounds;
mod slice;
mod write;

pub use engine::Engine;
pub use model::Model;
pub use open_object::OpenObject;
pub use rounds::Rounds;
pub use write::Upload;

pub(crate) use arguments::seconds;

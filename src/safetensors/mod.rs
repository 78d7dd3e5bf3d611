//! Loads [safetensors](https://github.com/huggingface/safetensors) models into host and GPU memory.
//!
//! [`Model::open`] reads the headers. [`Model::load`] takes a [`Placement`] for each tensor or slice that is wanted,
//! and hands each over as a [`Tensor`] when its last byte has landed.
//!
//! ```no_run
//! use objring::safetensors::{Model, Placement};
//!
//! # async fn load(client: objring::Client) -> Result<(), objring::BoxError> {
//! let gpu = objring::Gpu::open(0)?;
//! let model = Model::open(&client, "s3://models/gpt2/").await?;
//! let placements = model.tensors().iter().map(|tensor| Placement::gpu(tensor.name(), &gpu));
//! let mut tensors = model.load(placements).stream();
//! while let Some(tensor) = tensors.next().await.transpose()? {
//!     println!("{} {} {:?} at {:p}", tensor.name(), tensor.dtype(), tensor.shape(), tensor.as_ptr());
//! }
//! # Ok(()) }
//! ```

mod contents;
mod dtype;
mod fetch;
mod file;
pub(crate) mod header;
mod index;
mod layout;
mod load;
mod model;
mod placement;
mod plan;
mod tensor;

pub use dtype::Dtype;
pub use header::TensorInfo;
pub use load::Load;
pub use model::Model;
pub use placement::Placement;
pub use tensor::{Tensor, TensorMemory};

use crate::{Error, ErrorKind};
use std::fmt::Display;

fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidModel, message)
}

fn about_tensor(name: &str, fault: impl Display) -> String {
    format!("the tensor '{name:.200}' {fault}")
}

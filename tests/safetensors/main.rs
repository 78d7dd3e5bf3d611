//! The safetensors loader, checked against the `safetensors` crate, which writes the models and reads them back.

#[path = "../support/gpu/mod.rs"]
mod gpu;
#[path = "../support/mod.rs"]
mod support;

mod gpus;
mod headers;
mod indexes;
mod models;
mod placing;
mod real;
mod requests;

//! The benchmark and the example, run as a user runs them.

#[path = "../support/gpu/mod.rs"]
mod gpu;
#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod bench;
mod bench_gpu;
mod bench_ranks;
mod bench_rows;
mod example;
mod hip_object;
mod job;
#[cfg(feature = "safetensors")]
mod load_safetensors;
mod report;
mod shard;

//! Loads a safetensors model, and prints each tensor as it lands.
//!
//! ```sh
//! cargo run --release --example load-safetensors -- s3://models/gpt2/
//! cargo run --release --example load-safetensors -- s3://models/llama/ --gpu 0,1,2,3 --split 1
//! ```

use clap::Parser;
use objring::safetensors::{Model, Placement, TensorInfo};
use objring::{BoxError, Client, Gpu, Location};
use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

/// Loads a safetensors model into host or GPU memory. The AWS_ variables name the server and the keys.
#[derive(Parser)]
struct Arguments {
    /// A file, an index or a folder, as s3://bucket/key
    model: Location,
    /// The tensors to load, if not all
    tensors: Vec<String>,
    /// Load onto each of these GPUs, not into host memory
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    gpu: Vec<usize>,
    /// Divide each tensor that has this dimension among the GPUs, along it
    #[arg(long, value_name = "DIMENSION", requires = "gpu")]
    split: Option<usize>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = load(Arguments::parse()).await.inspect_err(|error| eprintln!("load-safetensors: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn load(arguments: Arguments) -> Result<(), BoxError> {
    let gpus = arguments.gpu.iter().map(|&index| Gpu::open(index)).collect::<Result<Vec<_>, _>>()?;
    let (client, started) = (Client::from_env()?, Instant::now());
    let model = Model::open(&client, &arguments.model).await?;
    let find = |name: &String| model.tensor(name).ok_or_else(|| format!("the model has no tensor '{name}'"));
    let chosen: Vec<&TensorInfo> = match arguments.tensors.is_empty() {
        true => model.tensors().iter().collect(),
        false => arguments.tensors.iter().map(find).collect::<Result<_, _>>()?,
    };
    let placements: Vec<Placement> = chosen.iter().flat_map(|tensor| place(tensor, &gpus, arguments.split)).collect();

    let (total, mut landed, mut output) = (placements.len(), Vec::new(), std::io::stdout());
    let rate = || client.snapshot().bytes_received as f64 / started.elapsed().as_secs_f64() / 1e9;
    let mut tensors = model.load(placements).stream();
    while let Some(tensor) = tensors.next().await.transpose()? {
        let (name, dtype, shape) = (tensor.name().escape_debug(), tensor.dtype(), tensor.shape());
        let place = tensor.gpu().map_or("host".to_owned(), |gpu| format!("gpu:{}", gpu.index()));
        let progress = format!("[{}/{total}, {:.2} GB/s]", landed.len() + 1, rate());
        writeln!(output, "{progress} {name} {dtype} {shape:?} on {place} at {:p}", tensor.as_ptr())?;
        // Dropping a tensor frees its memory.
        landed.push(tensor);
    }
    let (placed, seconds) = (landed.iter().map(|tensor| tensor.size()).sum::<u64>(), started.elapsed().as_secs_f64());
    let fetched = client.snapshot().bytes_received;
    writeln!(
        output,
        "{total} tensors, {placed} bytes placed, {fetched} fetched in {seconds:.3} s: {:.2} GB/s",
        rate()
    )?;
    Ok(())
}

fn place(tensor: &TensorInfo, gpus: &[Gpu], split: Option<usize>) -> Vec<Placement> {
    let on_gpu = |(rank, gpu)| {
        let whole = Placement::gpu(tensor.name(), gpu);
        match split.and_then(|dimension| Some((dimension, *tensor.shape().get(dimension)?))) {
            Some((dimension, length)) => {
                let share = length.div_ceil(gpus.len());
                let bound = |rank: usize| share.saturating_mul(rank).min(length);
                whole.slice(dimension, bound(rank)..bound(rank + 1))
            }
            None => whole,
        }
    };
    if gpus.is_empty() { vec![Placement::host(tensor.name())] } else { gpus.iter().enumerate().map(on_gpu).collect() }
}

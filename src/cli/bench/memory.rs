//! `--memory`: where a benchmark's buffers are.

use crate::failure::Outcome;
use crate::shard::Shard;
use objring::{Error, Gpu};

#[derive(Clone, Copy, Debug)]
pub enum MemoryChoice {
    Host,
    Gpu(Option<usize>),
}

impl MemoryChoice {
    pub fn parse(text: &str) -> Result<MemoryChoice, String> {
        let text = text.trim().to_ascii_lowercase();
        let index = text.strip_prefix("gpu:").and_then(|index| index.trim().parse().ok());
        match &*text {
            "host" => Ok(MemoryChoice::Host),
            _ if text == "gpu" || index.is_some() => Ok(MemoryChoice::Gpu(index)),
            _ => Err("it is host, gpu, or a GPU's number, such as gpu:0".to_owned()),
        }
    }

    pub fn open(self, shard: Shard) -> Outcome<Option<Gpu>> {
        let index = match self {
            MemoryChoice::Host => return Ok(None),
            MemoryChoice::Gpu(Some(index)) => index,
            // A launcher may show each rank only its own GPU.
            MemoryChoice::Gpu(None) => shard.local_rank.unwrap_or(0) % Gpu::builder().count().map_err(Error::from)?,
        };
        Ok(Some(Gpu::open(index).map_err(Error::from)?))
    }
}

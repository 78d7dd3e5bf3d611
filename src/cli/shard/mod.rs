//! `--shard`: which rank of a job this process is, as it was stated or as a launcher tells it.

mod launcher;
mod nics;
mod rank;

pub use rank::{Shard, name_ranks};

use crate::failure::Outcome;
use rank::number;

/// The option, as it was typed.
#[derive(Clone, Copy, Debug)]
pub enum ShardChoice {
    Auto,
    Stated(Shard),
}

impl ShardChoice {
    /// Reads `auto` or `2/8`.
    pub fn parse(text: &str) -> Result<ShardChoice, String> {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(ShardChoice::Auto);
        }
        let numbers = text.split_once('/').and_then(|(rank, ranks)| number(rank).zip(number(ranks)));
        let (rank, ranks) = numbers.ok_or("a shard is `auto`, or a rank and the number of ranks, such as 0/4")?;
        Shard::new(rank, ranks).map(ShardChoice::Stated)
    }
}

impl Shard {
    pub fn resolve(choice: Option<ShardChoice>) -> Outcome<Shard> {
        match choice {
            None => Ok(Shard::WHOLE),
            Some(ShardChoice::Auto) => launcher::shard(),
            Some(ShardChoice::Stated(shard)) => launcher::with_local_rank(shard),
        }
    }
}

//! `--shard`: which rank of a job this process is, and which keys are its own.

mod launcher;
mod nics;

use crate::failure::Outcome;
use md5::{Digest, Md5};

pub const RANKS_MAX: u64 = 1 << 20;

/// The option, as it was typed.
#[derive(Clone, Copy, Debug)]
pub enum ShardChoice {
    Auto,
    Stated(Shard),
}

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub rank: u64,
    pub ranks: u64,
    /// Its place among the ranks of its own node, where a launcher has told it.
    pub local_rank: Option<usize>,
    pub local_ranks: Option<usize>,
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
    pub const WHOLE: Shard = Shard { rank: 0, ranks: 1, local_rank: None, local_ranks: None };

    pub fn resolve(choice: Option<ShardChoice>) -> Outcome<Shard> {
        match choice {
            None => Ok(Shard::WHOLE),
            Some(ShardChoice::Auto) => launcher::shard(),
            Some(ShardChoice::Stated(shard)) => launcher::with_local_rank(shard),
        }
    }

    pub fn new(rank: u64, ranks: u64) -> Result<Shard, String> {
        if !(1..=RANKS_MAX).contains(&ranks) {
            return Err(format!("the shard {rank}/{ranks} is out of range: a job has from 1 to {RANKS_MAX} ranks"));
        }
        if rank >= ranks {
            return Err(format!("the shard {rank}/{ranks} is out of range: the ranks are 0 to {}", ranks - 1));
        }
        Ok(Shard { rank, ranks, ..Shard::WHOLE })
    }

    /// Whether a name below the source is this rank's. It follows from the name alone, so the ranks agree even if
    /// they list at different times or walk in different orders. Releases must agree too: do not change the hash.
    pub fn owns(&self, name: &[u8]) -> bool {
        self.ranks == 1 || u128::from_be_bytes(Md5::digest(name).into()) % u128::from(self.ranks) == self.rank.into()
    }
}

/// Reads as `rank 2` or `ranks 2, 5 to 7`.
pub fn name_ranks(ranks: &[u64]) -> String {
    let stretches = ranks.chunk_by(|rank, next| rank + 1 == *next).flat_map(|stretch| match stretch {
        [first, _, .., last] => vec![format!("{first} to {last}")],
        few => few.iter().map(u64::to_string).collect(),
    });
    format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, stretches.collect::<Vec<_>>().join(", "))
}

fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

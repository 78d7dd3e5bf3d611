//! A rank among the ranks of a job, and the keys that are its own.

use md5::{Digest, Md5};

pub const RANKS_MAX: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub rank: u64,
    pub ranks: u64,
    /// Its place among the ranks of its own node, where a launcher has told it.
    pub local_rank: Option<usize>,
    pub local_ranks: Option<usize>,
}

impl Shard {
    pub const WHOLE: Shard = Shard { rank: 0, ranks: 1, local_rank: None, local_ranks: None };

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

pub fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

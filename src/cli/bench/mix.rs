//! The sizes of one row's objects: one size, or several in a stated proportion.

use crate::report::Share;
use crate::units;

const ROUND_MAX: u64 = 10_000;

#[derive(Clone, Debug)]
pub struct Mix {
    shares: Vec<Share>,
    round: Vec<u64>,
}

impl Mix {
    pub fn single(size: u64) -> Mix {
        Mix { shares: Vec::new(), round: vec![size] }
    }

    /// Reads `4K:9,1M:1`, or `4K,1M` for equal shares.
    pub fn parse(text: &str) -> Result<Mix, String> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        let shares = items.map(parse_share).collect::<Result<Vec<Share>, String>>()?;
        if !(1..=ROUND_MAX).contains(&shares.iter().map(|share| share.weight).sum()) {
            return Err(format!("a mix reads like 4K:9,1M:1, and its shares add up to at most {ROUND_MAX}"));
        }
        let common = shares.iter().fold(0, |common, share| greatest_common_divisor(common, share.weight));
        // Spread evenly, so that any stretch of objects has about the stated proportions.
        let spread = |&Share { size, weight }| {
            let count = weight / common;
            (0..count).map(move |nth| ((2 * nth + 1) * ROUND_MAX / count, size))
        };
        let mut places: Vec<(u64, u64)> = shares.iter().flat_map(spread).collect();
        places.sort_unstable();
        Ok(Mix { shares, round: places.into_iter().map(|(_, size)| size).collect() })
    }

    /// Empty for a single size.
    pub fn shares(&self) -> &[Share] {
        &self.shares
    }

    /// The sizes of successive objects, until they repeat.
    pub fn round(&self) -> &[u64] {
        &self.round
    }

    pub fn largest(&self) -> u64 {
        self.round.iter().copied().max().unwrap_or(0)
    }

    pub fn mean(&self) -> u64 {
        self.round.iter().sum::<u64>() / self.round.len() as u64
    }
}

fn parse_share(item: &str) -> Result<Share, String> {
    let (size, weight) = item.split_once(':').unwrap_or((item, "1"));
    let weight = weight.trim().parse().ok().filter(|weight| (1..=ROUND_MAX).contains(weight));
    let weight = weight.ok_or_else(|| format!("the share in '{item}' must be a number from 1 to {ROUND_MAX}"))?;
    Ok(Share { size: units::size(size).map_err(|error| error.to_string())?, weight })
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

//! The options of `bench`, and the workloads that they describe.

use crate::failure::{Failure, Outcome};
use crate::options::Globals;
use crate::units;
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use objring::Location;

const DEFAULT_SIZES: [u64; 4] = [4 << 10, 64 << 10, 1 << 20, 16 << 20];
const DEFAULT_PART_BYTES: u64 = 8 << 20;
const SIZE_MAX_BYTES: u64 = 1 << 40;
const COUNT_MAX: u64 = 1 << 32;

#[derive(Args)]
#[command(next_help_heading = "Options")]
pub struct Bench {
    /// Which way the objects go
    #[arg(value_enum, ignore_case = true)]
    direction: Direction,
    /// The keys are this prefix followed by 0, 1, 2 and so on [default: the built-in server]
    #[arg(value_name = "s3://BUCKET/PREFIX")]
    pub(super) target: Option<Location>,
    /// Distinct objects, taken in turn [default: up to 1,000, or 256M in all]
    #[arg(long, value_name = "N", value_parser = count(1))]
    objects: Option<u64>,
    /// The size of each [default: 4K, 64K, 1M and 16M, one after another]
    #[arg(long, value_parser = units::size, conflicts_with_all = ["min_size", "max_size"])]
    size: Option<u64>,
    /// Objects to move, at each size [default: up to 40,000, or 2G in all]
    #[arg(long, visible_alias = "iters", value_name = "N", value_parser = count(1))]
    requests: Option<u64>,
    /// The first size of a sweep
    #[arg(short = 'b', long, value_name = "SIZE", value_parser = units::size)]
    min_size: Option<u64>,
    /// The last size of a sweep
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = units::size)]
    max_size: Option<u64>,
    /// The step of a sweep
    #[arg(short = 'f', long, value_name = "N", default_value_t = 2, value_parser = count(2))]
    factor: u64,
    /// Objects to move before measuring
    #[arg(short = 'w', long, value_name = "N", default_value_t = 0, value_parser = count(0))]
    warm_up: u64,
    /// Other than 0: check every byte, which counts towards the CPU
    #[arg(short = 'c', long, value_name = "N", default_value_t = 0)]
    check: u64,
    /// Fill one buffer for each object, not one for each part
    #[arg(long)]
    whole: bool,
    /// Neither create nor remove the objects, and check only their sizes
    #[arg(long, requires = "target")]
    pub(super) no_setup: bool,
    /// Submit from the ring threads, or await from tokio tasks
    #[arg(long, value_enum, ignore_case = true, default_value = "local")]
    api: Api,
    /// Where the buffers are
    #[arg(long, value_enum, ignore_case = true, default_value = "host")]
    memory: Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Direction {
    Get,
    Put,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Api {
    Local,
    Tokio,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Memory {
    Host,
}

/// The run at one size.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub direction: Direction,
    pub size: u64,
    pub objects: u64,
    pub requests: u64,
    pub warm_up: u64,
    pub concurrency: usize,
    pub check: bool,
    pub whole: bool,
    pub api: Api,
    pub memory: Memory,
}

fn count(least: u64) -> RangedU64ValueParser<u64> {
    RangedU64ValueParser::new().range(least..=COUNT_MAX)
}

impl Bench {
    pub(super) fn workloads(&self, globals: &Globals) -> Outcome<Vec<Workload>> {
        if self.no_setup && self.check != 0 {
            return Err(Failure::usage("-c needs objects whose bytes are known, so it cannot go with --no-setup"));
        }
        if self.target.is_none() && globals.endpoint_url.is_some() {
            return Err(Failure::usage("--endpoint-url needs a target there, such as s3://bucket/bench/"));
        }
        let workload = |size: u64| {
            let piece = size.clamp(1, globals.part_size.unwrap_or(DEFAULT_PART_BYTES).max(1));
            let requests = self.requests.unwrap_or(((2 << 30) / size.max(1)).clamp(4, 40_000));
            Workload {
                direction: self.direction,
                size,
                objects: self.objects.unwrap_or(((256 << 20) / size.max(1)).clamp(1, 1000).min(requests)),
                requests,
                warm_up: self.warm_up,
                concurrency: globals.concurrency.map_or(((64 << 20) / piece).clamp(16, 256) as usize, usize::from),
                check: self.check != 0,
                whole: self.whole,
                api: self.api,
                memory: self.memory,
            }
        };
        Ok(self.sizes()?.into_iter().map(workload).collect())
    }

    fn sizes(&self) -> Outcome<Vec<u64>> {
        let Some(first) = self.size.or(self.min_size).or(self.max_size) else { return Ok(DEFAULT_SIZES.to_vec()) };
        let last = self.max_size.unwrap_or(first);
        if first > last {
            return Err(Failure::usage("the sweep's first size (-b) is above its last (-e)"));
        }
        if last > SIZE_MAX_BYTES {
            return Err(Failure::usage("the size of a benchmark's objects is limited to 1T"));
        }
        let sweep = std::iter::successors(Some(first), |size| size.checked_mul(self.factor).map(|next| next.max(1)));
        Ok(sweep.take_while(|&size| size <= last).collect())
    }
}

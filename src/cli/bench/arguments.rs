//! The options of `bench`, and the workloads that they describe.

use super::memory::MemoryChoice;
use super::mix::Mix;
use super::workload::{Api, Direction, Workload};
use crate::failure::{Failure, Outcome};
use crate::options::Globals;
use crate::shard::{Shard, ShardChoice};
use crate::{prefix, units};
use clap::Args;
use clap::builder::RangedU64ValueParser;
use objring::Location;
use std::time::Duration;

const DEFAULT_SIZES: [u64; 4] = [4 << 10, 64 << 10, 1 << 20, 16 << 20];
const DEFAULT_PART_BYTES: u64 = 8 << 20;
const SIZE_MAX_BYTES: u64 = 1 << 40;
const OFFSET_MAX_BYTES: u64 = 2 << 20;
const COUNT_MAX: u64 = 1 << 32;
const PERIOD_MAX: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Args)]
#[command(next_help_heading = "Options")]
pub struct Bench {
    /// Which way the objects go
    #[arg(value_enum, ignore_case = true)]
    direction: Direction,
    /// The keys are this prefix followed by 0, 1, 2 and so on [default: the built-in server]
    #[arg(value_name = "s3://BUCKET/PREFIX")]
    pub(super) target: Option<Location>,
    /// Distinct objects over all ranks, taken in turn [default: up to 1,000, or 256M, for each rank]
    #[arg(long, value_name = "N", value_parser = count(1))]
    objects: Option<u64>,
    /// The size of each [default: 4K, 64K, 1M and 16M, one after another]
    #[arg(long, value_parser = units::size, conflicts_with_all = ["min_size", "max_size"])]
    size: Option<u64>,
    /// Sizes to move side by side, each with its share of the objects, such as 4K:9,1M:1
    #[arg(long, value_name = "SIZE:N,...", value_parser = Mix::parse, conflicts_with_all = ["size", "min_size", "max_size"])]
    mix: Option<Mix>,
    /// Objects for each rank to move, at each size [default: up to 40,000, or 2G in all]
    #[arg(short = 'n', long, visible_alias = "iters", value_name = "N", value_parser = count(1))]
    requests: Option<u64>,
    /// Move objects for this long at each size, instead of a number of them
    #[arg(long, value_parser = period, conflicts_with = "requests")]
    duration: Option<Duration>,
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
    /// Buffers to keep busy. Unlike --concurrency, this leaves the client's own limit as it is
    #[arg(long, value_name = "N", value_parser = count(1))]
    pub(super) callers: Option<u64>,
    /// Fill one buffer for each object, not one for each part
    #[arg(long)]
    whole: bool,
    /// Start each buffer this far into its allocation, as a tensor within a file does
    #[arg(long, value_name = "SIZE", value_parser = offset, default_value = "0")]
    offset: usize,
    /// Neither create nor remove the objects, and check only their sizes
    #[arg(long, requires = "target")]
    pub(super) no_setup: bool,
    /// Submit from the ring threads, or await from tokio tasks
    #[arg(long, value_enum, ignore_case = true, default_value = "local")]
    api: Api,
    /// Where the buffers are; with no number, the local rank picks the GPU
    #[arg(long, value_name = "host|gpu[:N]", value_parser = MemoryChoice::parse, default_value = "host")]
    pub(super) memory: MemoryChoice,
    /// Run as one rank of a job; `auto` asks the launcher
    #[arg(long, value_name = "I/N|auto", value_parser = ShardChoice::parse)]
    pub(super) shard: Option<ShardChoice>,
    /// The longest that a rank waits for the others
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "2m")]
    pub(super) barrier_timeout: Duration,
    /// Also write each rank's JSON lines into this folder, for `report`
    #[arg(long, value_name = "s3://BUCKET/FOLDER", requires = "target")]
    pub(super) results: Option<Location>,
    /// What `report` calls this run [default: its settings]
    #[arg(long, value_name = "TEXT")]
    pub(super) label: Option<String>,
}

fn count(least: u64) -> RangedU64ValueParser<u64> {
    RangedU64ValueParser::new().range(least..=COUNT_MAX)
}

fn offset(text: &str) -> Result<usize, objring::BoxError> {
    let offset = Some(units::size(text)?).filter(|&offset| offset <= OFFSET_MAX_BYTES);
    offset.map(|offset| offset as usize).ok_or_else(|| "it is limited to 2M, the size of a huge page".into())
}

fn period(text: &str) -> Result<Duration, objring::BoxError> {
    let period = Some(units::duration(text)?).filter(|period| !period.is_zero() && *period <= PERIOD_MAX);
    period.ok_or_else(|| "it must be over 0s, and at most 365 days".into())
}

impl Bench {
    pub(super) fn workloads(&self, globals: &Globals, shard: Shard) -> Outcome<Vec<Workload>> {
        self.check_combination(globals, shard)?;
        let mixes = match &self.mix {
            Some(mix) => vec![mix.clone()],
            None => self.sizes()?.into_iter().map(Mix::single).collect(),
        };
        mixes.into_iter().map(|mix| self.workload(mix, globals, shard)).collect()
    }

    fn check_combination(&self, globals: &Globals, shard: Shard) -> Outcome {
        let complaint = match (&self.target, &self.results) {
            _ if self.no_setup && self.check != 0 => {
                "-c needs objects whose bytes are known, so it cannot go with --no-setup"
            }
            (None, _) if globals.endpoint_url.is_some() => {
                "--endpoint-url needs a target there, such as s3://bucket/bench/"
            }
            (None, _) if shard.ranks > 1 => "--shard needs a target that all ranks reach, such as s3://bucket/bench/",
            (Some(target), Some(results)) if prefix::contains(target, &prefix::as_folder(results)?) => {
                "--results must be outside the benchmark's own prefix, which has to stay empty"
            }
            _ => return Ok(()),
        };
        Err(Failure::usage(complaint))
    }

    fn workload(&self, mix: Mix, globals: &Globals, shard: Shard) -> Outcome<Workload> {
        if mix.largest() > SIZE_MAX_BYTES {
            return Err(Failure::usage("the size of a benchmark's objects is limited to 1T"));
        }
        let (mean, round) = (mix.mean().max(1), mix.round().len() as u64);
        let requests = match (self.duration, self.requests) {
            (Some(_), _) => u64::MAX,
            (None, stated) => stated.unwrap_or(((2 << 30) / mean).clamp(4, 40_000).next_multiple_of(round)),
        };
        let each_by_default = ((256 << 20) / mean).clamp(1, 1000).min(requests).next_multiple_of(round);
        let (objects, least) = (self.objects.unwrap_or(each_by_default * shard.ranks), round * shard.ranks);
        if objects < least {
            return Err(Failure::usage(format!("--objects must be at least {least}, for each rank to have each size")));
        }
        let piece = mix.largest().clamp(1, globals.part_size.unwrap_or(DEFAULT_PART_BYTES).max(1));
        Ok(Workload {
            direction: self.direction,
            mix,
            objects,
            shard,
            requests,
            duration: self.duration,
            warm_up: self.warm_up,
            concurrency: match (self.callers, globals.concurrency) {
                (Some(callers), _) => callers as usize,
                (None, Some(concurrency)) => concurrency.into(),
                (None, None) => ((64 << 20) / piece).clamp(16, 256) as usize,
            },
            check: self.check != 0,
            whole: self.whole,
            offset: self.offset,
            api: self.api,
            gpu: None,
        })
    }

    fn sizes(&self) -> Outcome<Vec<u64>> {
        let Some(first) = self.size.or(self.min_size).or(self.max_size) else { return Ok(DEFAULT_SIZES.to_vec()) };
        let last = self.max_size.unwrap_or(first);
        if first > last {
            return Err(Failure::usage("the sweep's first size (-b) is above its last (-e)"));
        }
        let sweep = std::iter::successors(Some(first), |size| size.checked_mul(self.factor).map(|next| next.max(1)));
        Ok(sweep.take_while(|&size| size <= last).collect())
    }
}

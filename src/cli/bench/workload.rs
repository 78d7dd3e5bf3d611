//! What one row of the benchmark does.

use super::mix::Mix;
use crate::shard::Shard;
use clap::ValueEnum;
use objring::Gpu;
use std::time::Duration;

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

#[derive(Clone, Debug)]
pub struct Workload {
    pub direction: Direction,
    pub mix: Mix,
    /// Over all ranks. The other counts are this rank's.
    pub objects: u64,
    pub shard: Shard,
    pub requests: u64,
    pub duration: Option<Duration>,
    pub warm_up: u64,
    pub concurrency: usize,
    pub check: bool,
    pub whole: bool,
    /// How far into its allocation a buffer starts.
    pub offset: usize,
    pub api: Api,
    /// Where the buffers are, if not on the host.
    pub gpu: Option<Gpu>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object {
    /// The end of its key.
    pub number: u64,
    pub size: u64,
}

impl Workload {
    pub fn own_objects(&self) -> u64 {
        (self.objects - self.shard.rank).div_ceil(self.shard.ranks)
    }

    /// The numbers are dealt to the ranks in turn, and every rank gets the same mix of sizes.
    pub fn own_object(&self, index: u64) -> Object {
        let sizes = self.mix.round();
        Object { number: index * self.shard.ranks + self.shard.rank, size: sizes[index as usize % sizes.len()] }
    }
}

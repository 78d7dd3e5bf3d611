//! One rank's result at one size, as a line of JSON.
//!
//! People keep these lines, so every later release must read them. A new field needs a default that is true of the
//! lines written before it, and a sample in `tests/programs/samples`. If a field ever has to change its meaning,
//! [`FORMAT`] goes up and [`Line::parse`] converts the older lines.

use crate::shard::Shard;
use crate::{output, units};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const FORMAT: u64 = 1;

/// Without these a line is not a benchmark's.
const REQUIRED: [&str; 7] = ["size", "requests", "bytes", "seconds", "cpu_seconds", "p50_seconds", "p99_seconds"];
/// Over thirty years.
const SECONDS_MAX: f64 = 1e9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    pub format: u64,
    pub version: String,
    pub run: Option<String>,
    pub label: Option<String>,
    pub rank: u64,
    #[serde(default = "one")]
    pub ranks: u64,
    pub host: String,
    pub started: Option<String>,
    /// How many rows the run set out to measure, or 0 if that was not noted.
    pub sizes: u64,

    pub operation: String,
    /// Of a mix, the mean.
    pub size: u64,
    pub mix: Vec<Share>,
    pub objects: u64,
    pub concurrency: u64,
    pub threads: u64,
    pub cpus: Option<String>,
    pub part_size: u64,
    pub whole: bool,
    pub offset: u64,
    pub checked: bool,
    pub api: String,
    pub memory: String,
    pub gpu: Option<String>,

    pub driver: String,
    pub driver_fallback_reason: Option<String>,
    pub transport: String,
    pub fallback_reason: Option<String>,
    pub tls: bool,
    pub gpu_path: Option<String>,
    pub connections: u64,
    pub nics: Vec<NicCounts>,
    pub rdma_devices: Vec<NicCounts>,

    pub requests: u64,
    pub bytes: u64,
    pub rdma_bytes: u64,
    pub tcp_bytes: u64,
    pub staged_bytes: u64,
    pub copied_bytes: u64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
    pub p999_seconds: Option<f64>,

    /// `None` if they were not counted.
    pub wrong_bytes: Option<u64>,
    pub errors: u64,
    pub first_error: Option<String>,
    pub attempts: Option<u64>,
    pub retries: u64,
    pub hedges: u64,
    pub throttled: u64,
}

/// One size of a mix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share {
    pub size: u64,
    pub weight: u64,
}

/// What one NIC or RDMA device did during the measured requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NicCounts {
    pub name: String,
    pub cpus: Option<String>,
    pub bytes_received: u64,
    pub bytes_sent: u64,
    pub requests: u64,
    pub failures: u64,
}

impl Line {
    pub fn parse(text: &str) -> Result<Line, String> {
        let fields: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
        if let Some(format) = fields["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(format!("it has format {format}, and this objring reads up to {FORMAT}: use a newer one"));
        }
        if let Some(name) = REQUIRED.iter().find(|&&name| fields[name].is_null()) {
            return Err(format!("it has no `{name}`, so it is not a line of `bench --json`"));
        }
        if !fields["missing_ranks"].is_null() {
            return Err("it is merged already, by `report --json`: give the lines of `bench`".to_owned());
        }
        let mut line = Line::deserialize(fields).map_err(|error| error.to_string())?;
        Shard::new(line.rank, line.ranks)?;
        let times = [line.seconds, line.cpu_seconds, line.p50_seconds, line.p99_seconds];
        if let Some(time) = times.iter().find(|time| !(0.0..=SECONDS_MAX).contains(*time)) {
            return Err(format!("it has a time of {time:e} seconds, which is out of range"));
        }
        // The first lines had neither `tls` nor `wrong_bytes`, and counted a wrong byte as an error.
        line.tls |= line.transport == "tls";
        line.wrong_bytes = line.wrong_bytes.or((line.checked && line.errors == 0).then_some(0));
        Ok(line)
    }

    pub fn to_json(&self) -> String {
        output::json_line(&serde_json::json!(self))
    }

    pub fn size_name(&self) -> String {
        size_name(self.size, &self.mix)
    }

    /// Reads as `rank 2 on node7`.
    pub fn rank_name(&self) -> String {
        format!("rank {}{}{}", self.rank, if self.host.is_empty() { "" } else { " on " }, self.host)
    }
}

/// Reads as `4 KiB`, or for a mix as `4 KiB:9,1 MiB:1`.
pub fn size_name(size: u64, mix: &[Share]) -> String {
    if mix.is_empty() {
        return units::show_size(size);
    }
    let shares = mix.iter().map(|share| format!("{}:{}", units::show_size(share.size), share.weight));
    shares.collect::<Vec<_>>().join(",")
}

fn one() -> u64 {
    1
}

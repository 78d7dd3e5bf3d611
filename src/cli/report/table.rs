//! The table of one run, printed a row at a time. Every line but the titles and the rows starts with `#`.

use super::line::{Line, NicCounts};
use super::row::{Row, distinct, ratio};
use crate::failure::Outcome;
use crate::{output, units};
use std::collections::BTreeMap;
use std::time::Duration;

/// Keeps what the foot of the table sums up.
#[derive(Default)]
pub struct Table {
    ranks: BTreeMap<u64, RankTotals>,
    /// The sizes at which each reason was given.
    fallbacks: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
struct RankTotals {
    name: String,
    rows: u32,
    relative_speed_sum: f64,
    nics: BTreeMap<String, NicCounts>,
}

struct Cell {
    title: &'static str,
    width: usize,
    text: String,
}

impl Table {
    pub fn print(&mut self, row: &Row) -> Outcome {
        let cells = cells(row);
        if self.ranks.is_empty() {
            print_header(row)?;
            print_cells(&cells, |cell| cell.title)?;
        }
        self.add(row);
        print_cells(&cells, |cell| &cell.text)
    }

    pub fn finish(&self) -> Outcome {
        for (reason, sizes) in &self.fallbacks {
            output::line(format_args!("# not over RDMA at {}: {reason}", sizes.join(", ")))?;
        }
        for rank in self.ranks.values() {
            for NicCounts { name, bytes_received, bytes_sent, requests, failures, .. } in rank.nics.values() {
                let (received, sent) = (units::show_size(*bytes_received), units::show_size(*bytes_sent));
                let counts = format!("{received} received, {sent} sent, {requests} requests, {failures} failures");
                output::line(format_args!("# {name} of {}: {counts}", rank.name))?;
            }
        }
        let speeds = self.ranks.values().map(|rank| (&rank.name, rank.relative_speed_sum / f64::from(rank.rows)));
        match speeds.min_by(|one, other| one.1.total_cmp(&other.1)) {
            Some((name, speed)) if self.ranks.len() > 1 => {
                output::line(format_args!("# slowest: {name}, at {:.0}% of the mean rank's speed", speed * 100.0))
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, row: &Row) {
        let size = row.first().size_name();
        for (line, relative_speed) in row.relative_speeds() {
            let rank = self.ranks.entry(line.rank).or_default();
            rank.name = line.rank_name();
            rank.rows += 1;
            rank.relative_speed_sum += relative_speed;
            for nic in line.nics.iter().chain(&line.rdma_devices) {
                let total = rank.nics.entry(nic.name.clone()).or_default();
                total.name.clone_from(&nic.name);
                total.bytes_received = total.bytes_received.saturating_add(nic.bytes_received);
                total.bytes_sent = total.bytes_sent.saturating_add(nic.bytes_sent);
                total.requests = total.requests.saturating_add(nic.requests);
                total.failures = total.failures.saturating_add(nic.failures);
            }
            if let Some(reason) = &line.fallback_reason {
                let sizes = self.fallbacks.entry(reason.clone()).or_default();
                if sizes.last() != Some(&size) {
                    sizes.push(size.clone());
                }
            }
        }
    }
}

fn print_header(row: &Row) -> Outcome {
    let first = row.first();
    let mut title = vec![format!("objring {} bench {}", first.version, first.operation)];
    title.extend(first.label.clone());
    title.extend(first.run.as_ref().map(|run| format!("run {run}")));
    if !first.mix.is_empty() {
        title.push(format!("mix {}", first.size_name()));
    }
    if first.ranks > 1 {
        title.push(format!("{} ranks summed, with the worst rank's p50 and p99", first.ranks));
    }
    output::line(format_args!("# {}", title.join(", ")))?;
    row.lines().iter().try_for_each(print_settings)
}

fn print_settings(line: &Line) -> Outcome {
    let Line { driver, transport, memory, threads, .. } = line;
    let tls = if line.tls { "on" } else { "off" };
    let gpu = line.gpu.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let nics: Vec<&str> = line.nics.iter().chain(&line.rdma_devices).map(|nic| &*nic.name).collect();
    let nics = if nics.is_empty() { "as routed".to_owned() } else { nics.join(",") };
    output::line(format_args!(
        "# {}: driver {driver}, transport {transport}, TLS {tls}, memory {memory}{gpu}, NICs {nics}, CPUs {}, ring \
         threads {threads}",
        line.rank_name(),
        line.cpus.as_deref().unwrap_or("unknown"),
    ))
}

fn cells(row: &Row) -> Vec<Cell> {
    let first = row.first();
    let requests = row.sum(|line| line.requests);
    let [p50, p99] = row.latency().map(|seconds| format!("{:.1?}", Duration::from_secs_f64(seconds)));
    let mut cells = vec![
        ("size", 10, if first.mix.is_empty() { first.size_name() } else { "mixed".to_owned() }),
        ("requests", 9, requests.to_string()),
        ("sockets", 7, row.sum(|line| line.connections).to_string()),
        ("objects/s", 10, number(row.objects_per_second(), 1)),
        ("GB/s", 8, number(row.gigabytes_per_second(), 3)),
        ("CPU µs/obj", 11, number(ratio(row.cpu_seconds() * 1e6, requests as f64), 1)),
        ("CPU s/GB", 9, number(ratio(row.cpu_seconds(), row.gigabytes()), 3)),
        ("p50", 8, p50),
        ("p99", 8, p99),
        ("RDMA %", 7, number(row.rdma_share().map(|share| share * 100.0), 1)),
        ("wrong", 6, row.wrong_bytes().map_or("-".to_owned(), |count| count.to_string())),
        ("errors", 6, row.sum(|line| line.errors).to_string()),
        ("transport", 11, distinct(row.lines(), |line| &line.transport)),
    ];
    if row.lines().iter().any(|line| line.gpu.is_some()) {
        cells.push(("GPU path", 9, distinct(row.lines(), |line| line.gpu_path.as_deref().unwrap_or("-"))));
    }
    if first.ranks > 1 {
        cells.push(("slowest", 8, row.slowest().rank.to_string()));
    }
    cells.into_iter().map(|(title, width, text)| Cell { title, width, text }).collect()
}

/// Very large and very small values get fewer or more decimals than `digits`.
pub(super) fn number(value: Option<f64>, digits: usize) -> String {
    match value {
        None => "-".to_owned(),
        Some(value) if value >= 10_000.0 => format!("{value:.0}"),
        Some(value) if value > 0.0 && value < 0.01 => format!("{value:.0$}", digits + 2),
        Some(value) => format!("{value:.digits$}"),
    }
}

fn print_cells(cells: &[Cell], text: impl Fn(&Cell) -> &str) -> Outcome {
    output::line(cells.iter().map(|cell| format!("{:>1$}", text(cell), cell.width)).collect::<Vec<_>>().join(" "))
}

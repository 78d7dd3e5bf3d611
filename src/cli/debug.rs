//! The library's log, and the counters that `--debug` prints at the end.

use crate::output::note;
use objring::{Histogram, Snapshot};
use std::io;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Warnings, such as an upload that was left open, show without `--debug` too.
///
/// Other crates' logs stay off: the credential chain's can hold secrets.
pub fn start_log(debug: bool) {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Notes).with_ansi(false).with_target(false);
    let ours = Targets::new().with_target("objring", if debug { Level::DEBUG } else { Level::WARN });
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// Takes each event in one write.
struct Notes;

impl io::Write for Notes {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The worst readings of the gauges, which are all back at rest when a command ends.
#[derive(Default)]
pub struct Peaks {
    calls_waiting: usize,
    requests_active: usize,
    requests_waiting: usize,
    memory_waiting: usize,
    memory_parked: u64,
    window_closed: usize,
}

impl Peaks {
    pub fn sample(&mut self, now: &Snapshot) {
        self.calls_waiting = self.calls_waiting.max(now.calls_waiting);
        self.requests_active = self.requests_active.max(now.requests_active);
        self.requests_waiting = self.requests_waiting.max(now.requests_waiting);
        self.memory_waiting = self.memory_waiting.max(now.memory_waiting);
        self.memory_parked = self.memory_parked.max(now.memory_parked);
        self.window_closed = self.window_closed.max(now.window_limit.saturating_sub(now.window));
    }
}

pub fn print_snapshot(end: &Snapshot, peaks: &Peaks) {
    note(format_args!(
        "calls: ended={} failed={} retries={} throttled_503={} retry_budget={}",
        end.calls, end.failed_calls, end.retries, end.throttled, end.retry_budget
    ));
    note(format_args!("bytes: received={} sent={} copied={}", end.bytes_received, end.bytes_sent, end.bytes_copied));
    note(format_args!("zero-copy: bytes={} fallbacks={}", end.zero_copy_bytes, end.zero_copy_fallbacks));
    note(format_args!(
        "window: limit={} smallest={} last={} most_in_use={} parts={} adjustments={}",
        end.window_limit,
        end.window.min(end.window_limit - peaks.window_closed),
        end.window,
        peaks.requests_active,
        end.window_parts,
        end.window_adjustments
    ));
    note(format_args!("hedges: sent={} won={}", end.hedges, end.hedges_won));
    note(format_args!(
        "deepest queues: calls_waiting={} requests_waiting={} memory_waiting={}",
        peaks.calls_waiting, peaks.requests_waiting, peaks.memory_waiting
    ));
    note(format_args!("connections: opened={} open={}", end.connections_opened, end.connections));
    note(format_args!(
        "memory: limit={} peak={} most_waiting_for_caller={}",
        end.memory_limit, end.memory_peak, peaks.memory_parked
    ));
    print_histogram("call latency", &end.call_latency);
    print_histogram("first byte latency", &end.first_byte_latency);
    for (kind, links) in [("nic", &end.nics), ("endpoint", &end.endpoints), ("rdma device", &end.rdma_devices)] {
        for link in links {
            note(format_args!(
                "{kind} {}: received={} sent={} requests={} failures={} set_aside={}",
                link.name, link.bytes_received, link.bytes_sent, link.requests, link.failures, link.set_aside
            ));
        }
    }
    for (index, ring) in end.rings.iter().enumerate() {
        let percent = 100.0 * ring.busy.div_duration_f64(ring.age);
        note(format_args!("ring {index}: busy={percent:.1}% cpu={:.1?} age={:.1?}", ring.busy, ring.age));
    }
}

fn print_histogram(name: &str, histogram: &Histogram) {
    let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|quantile| histogram.quantile(quantile));
    let buckets: Vec<String> = histogram.buckets().map(|(bound, count)| format!("{bound:.1?}:{count}")).collect();
    note(format_args!(
        "{name}: count={} p50={p50:.1?} p90={p90:.1?} p99={p99:.1?} max={max:.1?} buckets=[{}]",
        histogram.count(),
        buckets.join(" ")
    ));
}

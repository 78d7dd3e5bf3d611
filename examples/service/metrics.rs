//! A client's snapshot in Prometheus's text format.

use objring::{Histogram, Snapshot};
use std::time::Duration;

pub fn page(now: &Snapshot) -> String {
    let counters = [
        ("calls_total", "Calls that have ended", now.calls),
        ("failed_calls_total", "Calls that failed", now.failed_calls),
        ("retries_total", "Attempts after a request's first", now.retries),
        ("throttled_total", "Replies that asked for fewer requests", now.throttled),
        ("hedges_total", "Requests sent because another was slow", now.hedges),
        ("connections_opened_total", "Sockets opened", now.connections_opened),
        ("received_bytes_total", "Object bytes received", now.bytes_received),
        ("sent_bytes_total", "Object bytes sent", now.bytes_sent),
    ];
    let gauges = [
        ("calls_active", "Calls on the ring threads", now.calls_active as u64),
        ("calls_waiting", "Calls that wait to be admitted", now.calls_waiting as u64),
        ("requests_active", "Requests under way", now.requests_active as u64),
        ("requests_waiting", "Requests that wait for a permit", now.requests_waiting as u64),
        ("window", "Requests that may be under way", now.window as u64),
        ("connections", "Open sockets", now.connections as u64),
        ("memory_used_bytes", "Bytes that count against the memory limit", now.memory_used),
        ("memory_limit_bytes", "The memory limit", now.memory_limit),
    ];
    let mut page = String::new();
    for (kind, values) in [("counter", counters), ("gauge", gauges)] {
        page.extend(values.map(|(name, help, value)| family(name, kind, help, [format!(" {value}")])));
    }
    let busy =
        now.rings.iter().enumerate().map(|(index, ring)| format!("{{ring=\"{index}\"}} {}", ring.busy.as_secs_f64()));
    page += &family("ring_cpu_seconds_total", "counter", "CPU time of each ring thread", busy);
    page += &histogram("call_duration_seconds", "How long calls took", &now.call_latency);
    page + &histogram("first_byte_seconds", "How long requests waited for their reply", &now.first_byte_latency)
}

/// The bounds are powers of two of a microsecond, from 256 µs to 67 s, as those are among the client's own.
fn histogram(name: &str, help: &str, times: &Histogram) -> String {
    let buckets = (8..=26).map(|power| Duration::from_micros(1 << power)).map(|limit| {
        let count: u64 = times.buckets().filter(|(bound, _)| *bound <= limit).map(|(_, count)| count).sum();
        format!("_bucket{{le=\"{}\"}} {count}", limit.as_secs_f64())
    });
    let (count, sum) = (times.count(), times.sum().as_secs_f64());
    let totals = [format!("_bucket{{le=\"+Inf\"}} {count}"), format!("_sum {sum}"), format!("_count {count}")];
    family(name, "histogram", help, buckets.chain(totals))
}

/// Each of `samples` is what follows the name on its line.
fn family(name: &str, kind: &str, help: &str, samples: impl IntoIterator<Item = String>) -> String {
    let lines: String = samples.into_iter().map(|sample| format!("objring_{name}{sample}\n")).collect();
    format!("# HELP objring_{name} {help}\n# TYPE objring_{name} {kind}\n{lines}")
}

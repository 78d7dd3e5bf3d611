//! The result at one size: a row of a table, or a JSON line.

use super::arguments::Workload;
use super::load::Measured;
use crate::failure::Outcome;
use crate::output;
use indicatif::HumanBytes;
use objring::Client;
use serde_json::json;
use std::fmt::Debug;
use std::time::Duration;

/// Saved lines must stay readable: fields may be added, and this goes up if one ever changes its meaning.
const FORMAT: u32 = 1;

pub fn print_json(workload: &Workload, measured: &Measured, client: &Client) -> Outcome {
    let snapshot = client.snapshot();
    output::json(&json!({
        "format": FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "operation": name(workload.direction),
        "size": workload.size,
        "objects": workload.objects,
        "concurrency": workload.concurrency,
        "threads": client.rings().len(),
        "part_size": client.part_size(),
        "whole": workload.whole,
        "checked": workload.check,
        "api": name(workload.api),
        "memory": name(workload.memory),
        "driver": client.driver().driver().to_string(),
        "driver_fallback_reason": client.driver().fallback_reason(),
        "transport": measured.transport.to_string(),
        "requests": measured.requests,
        "bytes": measured.bytes,
        "rdma_bytes": measured.rdma_bytes,
        "tcp_bytes": measured.bytes - measured.rdma_bytes,
        "fallback_reason": measured.fallback_reason,
        "copied_bytes": measured.copied_bytes,
        "seconds": measured.time.as_secs_f64(),
        "cpu_seconds": measured.cpu_time.as_secs_f64(),
        "peak_rss_bytes": measured.peak_rss_bytes,
        "p50_seconds": latency(measured, 0.5).as_secs_f64(),
        "p99_seconds": latency(measured, 0.99).as_secs_f64(),
        "errors": measured.errors,
        "retries": measured.retries,
        "throttled": snapshot.throttled,
        "connections": snapshot.connections_peak,
    }))
}

pub fn print_table(workload: &Workload, measured: &Measured, client: &Client, with_heading: bool) -> Outcome {
    if with_heading {
        let (call, driver, threads) = (name(workload.direction), client.driver().driver(), client.rings().len());
        output::line(format_args!("{call} on {driver}, ring threads: {threads}"))?;
        let titles = [
            "size",
            "requests",
            "sockets",
            "objects/s",
            "GB/s",
            "CPU µs/obj",
            "CPU s/GB",
            "p50",
            "p99",
            "errors",
            "transport",
        ];
        print_cells(titles.map(str::to_owned))?;
    }
    let (seconds, cpu_seconds) = (measured.time.as_secs_f64(), measured.cpu_time.as_secs_f64());
    let (requests, gigabytes) = (measured.requests as f64, measured.bytes as f64 / 1e9);
    let ratio = |over: f64, under: f64, digits: usize| {
        if under > 0.0 { format!("{:.digits$}", over / under) } else { "-".to_owned() }
    };
    print_cells([
        HumanBytes(workload.size).to_string().replace(".00", ""),
        measured.requests.to_string(),
        client.snapshot().connections_peak.to_string(),
        ratio(requests, seconds, 0),
        ratio(gigabytes, seconds, 2),
        ratio(cpu_seconds * 1e6, requests, 1),
        ratio(cpu_seconds, gigabytes, 3),
        format!("{:.1?}", latency(measured, 0.5)),
        format!("{:.1?}", latency(measured, 0.99)),
        measured.errors.to_string(),
        measured.transport.to_string(),
    ])
}

fn print_cells(cells: [String; 11]) -> Outcome {
    const WIDTHS: [usize; 11] = [8, 9, 8, 10, 7, 11, 9, 9, 9, 7, 10];
    output::line(
        cells.iter().zip(WIDTHS).map(|(cell, width)| format!("{cell:>width$} ")).collect::<String>().trim_end(),
    )
}

fn latency(measured: &Measured, quantile: f64) -> Duration {
    Duration::from_nanos(measured.latency.value_at_quantile(quantile))
}

/// An option's value as it is typed.
fn name(choice: impl Debug) -> String {
    format!("{choice:?}").to_lowercase()
}

//! Turns one rank's measurement into its line of results.

use super::load::Measured;
use super::tally::Tally;
use super::workload::Workload;
use crate::failure::Outcome;
use crate::report::{FORMAT, Line, NicCounts};
use crate::units;
use futures_util::future::try_join_all;
use objring::{Client, LinkStats};
use objring_runtime::topology::CpuSet;
use std::fmt::Debug;
use std::time::Duration;

/// The caller adds what concerns the whole run.
pub async fn describe(workload: &Workload, measured: Measured, client: &Client) -> Outcome<Line> {
    let Measured { tally, before, after, .. } = measured;
    let latency = |quantile: f64| Duration::from_nanos(tally.latency.value_at_quantile(quantile)).as_secs_f64();
    Ok(Line {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        rank: workload.shard.rank,
        ranks: workload.shard.ranks,
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        started: units::timestamp(measured.started).map(|time| time.to_string()),
        operation: name(workload.direction),
        size: workload.mix.mean(),
        mix: workload.mix.shares().to_vec(),
        objects: workload.own_objects(),
        concurrency: workload.concurrency as u64,
        threads: client.rings().len() as u64,
        cpus: Some(ring_cpus(client).await?.to_string()),
        part_size: client.part_size(),
        whole: workload.whole,
        offset: workload.offset as u64,
        checked: workload.check,
        api: name(workload.api),
        memory: workload.gpu.as_ref().map_or("host".to_owned(), |gpu| format!("gpu:{}", gpu.index())),
        gpu: workload.gpu.as_ref().map(|gpu| gpu.name().to_owned()),
        gpu_path: workload.gpu.as_ref().and_then(|_| gpu_path(&tally)).map(str::to_owned),
        driver: client.driver().driver().to_string(),
        driver_fallback_reason: client.driver().fallback_reason().map(str::to_owned),
        transport: tally.transport.to_string(),
        tls: tally.tls,
        requests: tally.requests,
        bytes: tally.bytes,
        rdma_bytes: tally.rdma_bytes,
        tcp_bytes: tally.bytes - tally.rdma_bytes,
        staged_bytes: tally.staged_bytes,
        copied_bytes: tally.copied_bytes,
        wrong_bytes: workload.check.then_some(tally.wrong_bytes),
        seconds: measured.time.as_secs_f64(),
        cpu_seconds: measured.cpu_time.as_secs_f64(),
        peak_rss_bytes: measured.peak_rss_bytes,
        p50_seconds: latency(0.5),
        p99_seconds: latency(0.99),
        p999_seconds: Some(latency(0.999)),
        errors: tally.errors,
        attempts: Some(tally.attempts),
        retries: tally.retries,
        hedges: tally.hedges,
        throttled: after.throttled - before.throttled,
        connections: after.connections_peak as u64,
        nics: counts_since(&before.nics, &after.nics),
        rdma_devices: counts_since(&before.rdma_devices, &after.rdma_devices),
        fallback_reason: tally.fallback_reason,
        first_error: tally.first_error,
        ..Line::default()
    })
}

fn gpu_path(tally: &Tally) -> Option<&'static str> {
    match tally.staged_bytes {
        _ if tally.bytes == 0 => None,
        0 => Some("direct"),
        staged if staged < tally.bytes => Some("both"),
        _ => Some("staged"),
    }
}

fn counts_since(before: &[LinkStats], after: &[LinkStats]) -> Vec<NicCounts> {
    let counts = after.iter().map(|now| {
        let then = before.iter().find(|link| link.name == now.name).cloned().unwrap_or_default();
        NicCounts {
            name: now.name.clone(),
            cpus: Some(now.cpus.clone()).filter(|cpus| !cpus.is_empty()),
            bytes_received: now.bytes_received - then.bytes_received,
            bytes_sent: now.bytes_sent - then.bytes_sent,
            requests: now.requests - then.requests,
            failures: now.failures - then.failures,
        }
    });
    counts.collect()
}

/// The CPUs on which the kernel lets the ring threads run.
async fn ring_cpus(client: &Client) -> Outcome<CpuSet> {
    let asked = try_join_all(client.rings().map(|ring| ring.spawn(async || CpuSet::of_this_thread())));
    let sets = asked.await.map_err(objring::Error::from)?.into_iter().collect::<Result<Vec<CpuSet>, _>>()?;
    Ok(sets.iter().flat_map(CpuSet::iter).collect())
}

/// An option's value as it is typed.
pub fn name(choice: impl Debug) -> String {
    format!("{choice:?}").to_lowercase()
}

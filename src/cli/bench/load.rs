//! The measured part: workers that each own a buffer, and take the next piece of work until none is left.

use super::arguments::{Api, Direction};
use super::content;
use super::objects::Objects;
use crate::failure::{Failure, Outcome};
use bytes::Bytes;
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use objring::{Buffer, Client, Payload, Report, Transport};
use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

/// Past this many, the server is down or the objects are missing, and going on would tell nothing.
const ERRORS_MAX: u64 = 100;

pub struct Measured {
    pub requests: u64,
    pub bytes: u64,
    pub copied_bytes: u64,
    pub rdma_bytes: u64,
    pub fallback_reason: Option<String>,
    pub retries: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    pub transport: Transport,
    /// Of single calls, in nanoseconds.
    pub latency: Histogram<u64>,
    pub time: Duration,
    pub cpu_time: Duration,
    pub peak_rss_bytes: u64,
}

struct Load {
    client: Client,
    objects: Objects,
    /// The calls that make up one object, and the bytes of each but the last.
    pieces_per_object: u64,
    piece_bytes: u64,
    pieces: u64,
    next_piece: AtomicU64,
    measured: Mutex<Measured>,
}

/// What a worker transfers into or out of.
enum Memory {
    Destination(Buffer),
    Source(Bytes),
}

pub async fn measure(client: &Client, objects: &Objects) -> Outcome<Measured> {
    let workload = objects.workload;
    let parts = workload.size.div_ceil(client.part_size()).max(1);
    let ranged = workload.direction == Direction::Get && !workload.whole;
    // A call for a whole object keeps several parts under way by itself.
    let (pieces_per_object, workers) = match ranged {
        true => (parts, workload.concurrency as u64),
        false => (1, (workload.concurrency as u64).div_ceil(parts)),
    };
    let piece_bytes = if workload.whole { workload.size } else { workload.size.min(client.part_size()) };
    let load = |requests: u64| Load {
        client: client.clone(),
        objects: objects.clone(),
        pieces_per_object,
        piece_bytes,
        pieces: requests.saturating_mul(pieces_per_object),
        next_piece: AtomicU64::new(0),
        measured: Mutex::new(Measured::new()),
    };
    let (warm_up, load) = (Arc::new(load(workload.warm_up)), Arc::new(load(workload.requests)));

    // Starts the peak anew, so that it covers neither the set-up nor an earlier size.
    let _ = std::fs::write("/proc/self/clear_refs", "5");
    let mut memories = (0..workers.min(load.pieces)).map(|_| load.allocate()).collect::<Outcome<Vec<Memory>>>()?;
    if workload.warm_up > 0 {
        memories = warm_up.run(memories).await?;
        warm_up.lock().first_error.take().map_or(Ok(()), |reason| Err(Failure::failed(reason)))?;
    }
    let (started, cpu_before) = (Instant::now(), cpu_time());
    let _memories = load.run(memories).await?;
    let (time, cpu_time) = (started.elapsed(), cpu_time() - cpu_before);

    let measured = std::mem::replace(&mut *load.lock(), Measured::new());
    let requests = measured.requests / pieces_per_object;
    Ok(Measured { requests, time, cpu_time, peak_rss_bytes: peak_rss_bytes()?, ..measured })
}

impl Load {
    fn allocate(&self) -> Outcome<Memory> {
        let allocated = Buffer::for_overwrite(self.piece_bytes as usize);
        let mut buffer = allocated.map_err(|error| Failure::failed(format!("cannot allocate the buffers: {error}")))?;
        // This also touches every page, as a long-lived buffer's would have been.
        content::write(u64::MAX, 0, &mut buffer);
        Ok(match self.objects.workload.direction {
            Direction::Get => Memory::Destination(buffer),
            Direction::Put => Memory::Source(buffer.into_bytes()),
        })
    }

    async fn run(self: &Arc<Load>, memories: Vec<Memory>) -> Outcome<Vec<Memory>> {
        let workers = memories.into_iter().map(|memory| (Arc::clone(self), memory));
        match self.objects.workload.api {
            Api::Local => {
                let rings: Vec<_> = self.client.rings().collect();
                let tasks =
                    workers.zip(rings.iter().cycle()).map(|((load, memory), ring)| ring.spawn(|| load.work(memory)));
                Ok(try_join_all(tasks).await.map_err(objring::Error::from)?)
            }
            Api::Tokio => Ok(workers.map(|(load, memory)| load.work(memory)).collect::<JoinSet<_>>().join_all().await),
        }
    }

    async fn work(self: Arc<Load>, mut memory: Memory) -> Memory {
        loop {
            let piece = self.next_piece.fetch_add(1, Relaxed);
            if piece >= self.pieces {
                return memory;
            }
            let object = piece / self.pieces_per_object % self.objects.workload.objects;
            memory = match memory {
                Memory::Destination(buffer) => Memory::Destination(
                    self.get(object, piece % self.pieces_per_object * self.piece_bytes, buffer).await,
                ),
                Memory::Source(bytes) => {
                    self.put(object, &bytes).await;
                    Memory::Source(bytes)
                }
            };
        }
    }

    async fn get(&self, object: u64, offset: u64, buffer: Buffer) -> Buffer {
        let workload = &self.objects.workload;
        let end = workload.size.min(offset + self.piece_bytes);
        let get = self.client.get(self.objects.location(object));
        let get = if self.pieces_per_object > 1 { get.range(offset..end) } else { get };
        let filled = match get.fill(buffer).await {
            Ok(filled) => filled,
            Err(failure) => {
                let (error, buffer) = failure.into_parts();
                self.record(Err(error.to_string()));
                return buffer.unwrap_or_else(|| Buffer::new(self.piece_bytes as usize));
            }
        };
        let checked = match filled.info().size().unwrap_or(0) {
            size if size != workload.size || filled.report().bytes() != end - offset => {
                Err(format!("{} has {size} bytes, not {}", filled.info().location(), workload.size))
            }
            _ if workload.check => content::check(object, offset, filled.bytes()),
            _ => Ok(()),
        };
        self.record(checked.map(|()| filled.report()));
        filled.into_buffer()
    }

    async fn put(&self, object: u64, buffer: &Bytes) {
        let workload = &self.objects.workload;
        let piece = |offset: u64| {
            let len = (workload.size - offset).min(self.piece_bytes) as usize;
            if !workload.check {
                return buffer.slice(..len);
            }
            let mut own = Buffer::new(len);
            content::write(object, offset, &mut own);
            own.into_bytes()
        };
        let payload: Payload = (0..workload.size).step_by(self.piece_bytes.max(1) as usize).map(piece).collect();
        let written = self.client.put(self.objects.location(object), payload).await;
        self.record(written.as_ref().map(|written| written.report()).map_err(ToString::to_string));
    }

    fn record(&self, outcome: Result<&Report, String>) {
        let mut measured = self.lock();
        match outcome {
            Ok(report) => {
                measured.requests += 1;
                measured.bytes += report.bytes();
                measured.copied_bytes += report.copied_bytes();
                measured.retries += u64::from(report.retries());
                if measured.rdma_bytes == 0 {
                    measured.transport = report.transport();
                }
                measured.rdma_bytes += report.rdma_bytes();
                if measured.fallback_reason.is_none() {
                    measured.fallback_reason = report.fallback_reason().map(str::to_owned);
                }
                let _ = measured.latency.record(report.timings().total.as_nanos() as u64);
            }
            Err(reason) => measured.fail(reason),
        }
        if measured.errors >= ERRORS_MAX {
            self.next_piece.fetch_max(self.pieces, Relaxed);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Measured> {
        self.measured.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Measured {
    fn new() -> Measured {
        Measured {
            requests: 0,
            bytes: 0,
            copied_bytes: 0,
            rdma_bytes: 0,
            fallback_reason: None,
            retries: 0,
            errors: 0,
            first_error: None,
            transport: Transport::default(),
            latency: Histogram::new(3).expect("three digits are allowed"),
            time: Duration::ZERO,
            cpu_time: Duration::ZERO,
            peak_rss_bytes: 0,
        }
    }

    pub fn fail(&mut self, reason: String) {
        self.errors += 1;
        self.first_error.get_or_insert(reason);
    }
}

/// User and system time of every thread, the kernel's workers included.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// `ru_maxrss` would not do: it survives exec, and so can be the parent's.
fn peak_rss_bytes() -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes =
        status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).and_then(|word| word.parse().ok());
    kibibytes.map(|count: u64| count << 10).ok_or_else(|| Failure::failed("/proc/self/status has no VmHWM"))
}

//! The measured part: workers that each own a buffer, and take the next piece of work until none is left.

use super::objects::Objects;
use super::schedule::Schedule;
use super::tally::Tally;
use super::worker::Worker;
use super::workload::{Api, Direction, Workload};
use crate::failure::{Failure, Outcome};
use futures_util::future::try_join_all;
use objring::{Client, Snapshot};
use rustix::time::{ClockId, clock_gettime};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};
use tokio::task::JoinSet;

/// Past this many, the server is down or the objects are missing, and going on would tell nothing.
const ERRORS_MAX: u64 = 100;

/// Workers that are ready to be measured.
pub struct Load<'a> {
    client: &'a Client,
    workload: &'a Workload,
    piece_bytes: u64,
    #[expect(clippy::vec_box, reason = "a task would hold several copies of its worker")]
    workers: Vec<Box<Worker>>,
}

pub struct Measured {
    pub tally: Tally,
    pub started: SystemTime,
    pub time: Duration,
    pub cpu_time: Duration,
    pub peak_rss_bytes: u64,
    pub before: Snapshot,
    pub after: Snapshot,
}

/// What the workers share.
struct Work {
    schedule: Schedule,
    tally: Mutex<Tally>,
}

impl<'a> Load<'a> {
    /// Makes the buffers, and warms up.
    pub async fn prepare(client: &'a Client, objects: &'a Objects) -> Outcome<Load<'a>> {
        let workload = &*objects.workload;
        let largest = workload.mix.largest();
        // A GPU's upload has to be in one piece.
        let whole = workload.whole || (workload.gpu.is_some() && workload.direction == Direction::Put);
        let buffer_bytes = if whole { largest } else { largest.min(client.part_size()) };
        // A call for a whole object keeps several parts under way by itself.
        let (piece_bytes, parts_per_call) = match workload.direction {
            Direction::Get if !whole => (buffer_bytes, 1),
            _ => (largest, workload.mix.mean().div_ceil(client.part_size()).max(1)),
        };
        let pieces = Schedule::new(workload, piece_bytes, workload.requests, None).pieces();
        let count = (workload.concurrency as u64).div_ceil(parts_per_call).min(pieces);

        // Starts the peak anew, so that it covers neither the set-up nor an earlier size.
        let _ = std::fs::write("/proc/self/clear_refs", "5");
        let mut load = Load { client, workload, piece_bytes, workers: Vec::new() };
        // A buffer is made on the thread that will use it, and so on that thread's NUMA node.
        let makers = (0..count).map(|_| (client.clone(), objects.clone()));
        let made = load.spread(makers, move |(client, objects)| Worker::new(client, objects, buffer_bytes as usize));
        let workers = made.await?.into_iter().collect::<Result<_, _>>();
        load.workers = workers.map_err(|error| Failure::failed(format!("cannot allocate the buffers: {error}")))?;

        match load.run(workload.warm_up, None).await?.first_error {
            Some(reason) => Err(Failure::failed(reason)),
            None => Ok(load),
        }
    }

    pub async fn measure(mut self) -> Outcome<Measured> {
        let before = self.client.snapshot();
        let (started, start, cpu_before) = (SystemTime::now(), Instant::now(), cpu_time());
        let tally = self.run(self.workload.requests, self.workload.duration).await?;
        let (time, cpu_time) = (start.elapsed(), cpu_time() - cpu_before);
        let (peak_rss_bytes, after) = (peak_rss_bytes()?, self.client.snapshot());
        Ok(Measured { tally, started, time, cpu_time, peak_rss_bytes, before, after })
    }

    async fn run(&mut self, requests: u64, duration: Option<Duration>) -> Outcome<Tally> {
        let schedule = Schedule::new(self.workload, self.piece_bytes, requests, duration);
        let work = Arc::new(Work { schedule, tally: Mutex::new(Tally::new()) });
        let workers = std::mem::take(&mut self.workers).into_iter().map(|worker| (Arc::clone(&work), worker));
        self.workers = self.spread(workers, |(work, worker)| work.keep_busy(worker)).await?;
        Ok(std::mem::replace(&mut work.tally.lock().unwrap_or_else(PoisonError::into_inner), Tally::new()))
    }

    /// Runs a task for each item: on the ring threads in turn, or on tokio's.
    async fn spread<T: Send + 'static, F>(
        &self,
        items: impl Iterator<Item = T>,
        task: impl Fn(T) -> F + Copy + Send + 'static,
    ) -> Outcome<Vec<F::Output>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        match self.workload.api {
            Api::Local => {
                let rings: Vec<_> = self.client.rings().collect();
                let tasks = items.zip(rings.iter().cycle()).map(|(item, ring)| ring.spawn(move || task(item)));
                Ok(try_join_all(tasks).await.map_err(objring::Error::from)?)
            }
            Api::Tokio => Ok(items.map(task).collect::<JoinSet<_>>().join_all().await),
        }
    }
}

impl Work {
    async fn keep_busy(self: Arc<Work>, mut worker: Box<Worker>) -> Box<Worker> {
        let tally = || self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(piece) = self.schedule.take() {
            if let Err(fault) = worker.transfer(&piece, &|report| tally().add(report, piece.ends_object())).await {
                let mut tally = tally();
                tally.fail(fault);
                if tally.errors >= ERRORS_MAX {
                    self.schedule.stop();
                }
            }
        }
        worker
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

//! The task that shows an endpoint's queues to its tuners, for as long as requests wait in them.

use super::concurrency::ConcurrencyLimit;
use super::headroom::Headroom;
use super::tuner::{Look, Next, PARTS, REQUESTS, Tuner};
use objring_runtime::{Handle, sleep};
use std::sync::Arc;
use std::time::{Duration, Instant};

const LOOK_PERIOD: Duration = Duration::from_millis(5);

struct Watched<'a> {
    limit: &'a ConcurrencyLimit,
    /// 0 for all requests, and 1 for parts.
    queue: usize,
    tuner: Tuner,
    served: u64,
    measuring: bool,
}

/// Runs until it is dropped, unless the limit is fixed.
pub(crate) async fn tune(limit: Arc<ConcurrencyLimit>, rings: Vec<Handle>) {
    if !limit.self_tuning {
        return;
    }
    // Parts leave an eighth of the sockets to small requests.
    let most = limit.scheduler.sockets();
    let mut both = [(0, Tuner::new(REQUESTS, most)), (1, Tuner::new(PARTS, most - most / 8))]
        .map(|(queue, tuner)| Watched { limit: &limit, queue, tuner, served: 0, measuring: false });
    let read_clocks = || (Instant::now(), rings.iter().map(|ring| ring.stats().busy).sum::<Duration>());
    let (mut headroom, mut sizes) = (Headroom::new(), (REQUESTS.first.min(most), PARTS.first));
    loop {
        limit.queued.notified().await;
        both.iter_mut().for_each(|watched| watched.follow(Next::NewRound));
        let mut last = read_clocks();
        while both.iter().any(|watched| watched.measuring || watched.read().1) {
            sleep(LOOK_PERIOD).await;
            let (now, narrowed) = (read_clocks(), limit.is_narrowed());
            let since_last = now.0 - last.0;
            let busy = now.1.saturating_sub(last.1).div_duration_f64(since_last) / rings.len() as f64;
            last = now;
            for watched in &mut both {
                let next = if narrowed { watched.tuner.pause() } else { watched.look(since_last, busy) };
                watched.follow(next);
            }
            let [requests, parts] = both.each_ref().map(|watched| watched.tuner.size());
            let late = since_last.saturating_sub(LOOK_PERIOD);
            let wanted =
                (requests, parts.min(headroom.observe(limit.has_small_requests(now.0), both[1].read().0, late)));
            if std::mem::replace(&mut sizes, wanted) != wanted {
                limit.adjust(wanted.0, wanted.1);
            }
        }
    }
}

impl Watched<'_> {
    /// How many are under way, whether others wait for this very limit, and how many waits have ended.
    fn read(&self) -> (usize, bool, u64) {
        let state = self.limit.scheduler.lock();
        let endpoint = &state.requests.endpoints[self.limit.endpoint];
        let (count, queues) = ([endpoint.requests, endpoint.parts][self.queue], self.queue..2);
        let has_queue = endpoint.queues[queues.clone()].iter().any(|queue| !queue.is_empty());
        (count.used, has_queue && count.is_full(), endpoint.served[queues].iter().sum())
    }

    fn look(&mut self, since_last: Duration, busy: f64) -> Next {
        let ((in_use, has_queue, served), (finished, seconds)) = (self.read(), self.limit.meters[self.queue].read());
        let queue_moved = std::mem::replace(&mut self.served, served) != served;
        self.tuner.observe(Look { since_last, in_use, has_queue, queue_moved, busy, finished, seconds })
    }

    fn follow(&mut self, next: Next) {
        let meter = &self.limit.meters[self.queue];
        match next {
            Next::SameRound if self.measuring => {}
            Next::SameRound | Next::NewRound => meter.start(),
            Next::Pause => meter.stop(),
        }
        self.measuring = next != Next::Pause;
    }
}

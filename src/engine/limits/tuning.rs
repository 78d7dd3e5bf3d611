//! The task that shows a window to its tuners, for as long as requests queue.

use super::Window;
use super::lanes::Lanes;
use super::tuner::{Look, Next, PARTS, REQUESTS, Tuner};
use objring_runtime::{Handle, sleep};
use std::sync::Arc;
use std::time::{Duration, Instant};

const LOOK_PERIOD: Duration = Duration::from_millis(5);

struct Watched<'a> {
    lanes: &'a Lanes,
    tuner: Tuner,
    served: u64,
    measuring: bool,
}

/// Runs until its ring stops, unless the window is fixed.
pub(crate) async fn tune(window: Arc<Window>, rings: Vec<Handle>) {
    let Some(parts) = &window.parts else { return };
    // Parts leave an eighth of the largest window to small requests.
    let (most, most_parts) = (window.full_size(), window.full_size() - window.full_size() / 8);
    let mut both = [(&window.requests, Tuner::new(REQUESTS, most)), (parts, Tuner::new(PARTS, most_parts))]
        .map(|(lanes, tuner)| Watched { lanes, tuner, served: 0, measuring: false });
    let read_clocks = || (Instant::now(), rings.iter().map(|ring| ring.stats().busy).sum::<Duration>());
    loop {
        window.queued.notified().await;
        both.iter_mut().for_each(|watched| watched.follow(Next::NewRound));
        let mut last = read_clocks();
        while both.iter().any(|watched| watched.measuring || watched.lanes.waiting() > 0) {
            sleep(LOOK_PERIOD).await;
            let (now, throttled) = (read_clocks(), window.is_throttled());
            let since_last = now.0 - last.0;
            let busy = now.1.saturating_sub(last.1).div_duration_f64(since_last) / rings.len() as f64;
            last = now;
            let before = both.each_ref().map(|watched| watched.tuner.size());
            for watched in &mut both {
                let next = if throttled { watched.tuner.pause() } else { watched.look(since_last, busy) };
                watched.follow(next);
            }
            let [requests, parts] = both.each_ref().map(|watched| watched.tuner.size());
            if [requests, parts] != before {
                window.adjust(requests, parts);
            }
        }
    }
}

impl Watched<'_> {
    fn look(&mut self, since_last: Duration, busy: f64) -> Next {
        let (lanes, (finished, seconds)) = (self.lanes, self.lanes.meter.read());
        let queue_moved = std::mem::replace(&mut self.served, lanes.served()) != self.served;
        let (in_use, has_queue) = (lanes.in_use(), lanes.waiting() > 0);
        self.tuner.observe(Look { since_last, in_use, has_queue, queue_moved, busy, finished, seconds })
    }

    fn follow(&mut self, next: Next) {
        match next {
            Next::SameRound if self.measuring => {}
            Next::SameRound | Next::NewRound => self.lanes.meter.start(),
            Next::Pause => self.lanes.meter.stop(),
        }
        self.measuring = next != Next::Pause;
    }
}

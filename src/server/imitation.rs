//! What makes the server as slow as S3: late replies, a rate for each connection, and a limit on requests.

use super::fault::Fault;
use objring_runtime::{sleep, sleep_until};
use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// After a quiet spell, the requests of this much time may come at once.
const BURST: Duration = Duration::from_millis(100);
/// A paced body moves in this many slices a second.
const SLICES_PER_SECOND: u64 = 400;
/// A connection that the loop served late may make up this much lost time.
const CATCH_UP: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub first_byte: Duration,
    pub connection_rate: Option<u64>,
    pub slow_share: f64,
    pub slow_delay: Duration,
    pub request_rate: Option<u32>,
}

pub struct Imitation {
    settings: Settings,
    replies: AtomicU64,
    /// When the requests that were let in will have used up their share of time.
    paid_until: Mutex<Instant>,
}

/// Holds one connection to its rate.
pub struct Pace {
    rate: Option<u64>,
    next_slice_at: Cell<Instant>,
}

impl Imitation {
    pub fn new(settings: Settings) -> io::Result<Imitation> {
        let mistake = match settings {
            Settings { connection_rate: Some(0), .. } => "the connection rate must be above zero",
            Settings { request_rate: Some(0), .. } => "the request rate must be above zero",
            _ if !(0.0..=1.0).contains(&settings.slow_share) => "the share of slow replies must be from 0 to 1",
            _ => return Ok(Imitation { settings, replies: AtomicU64::new(0), paid_until: Mutex::new(Instant::now()) }),
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, mistake))
    }

    pub fn count_request(&self) -> Result<(), Fault> {
        let Some(rate) = self.settings.request_rate else { return Ok(()) };
        let (mut paid_until, now) = (self.paid_until.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        if *paid_until >= now + BURST {
            return Err(Fault::new(503, "SlowDown", "Please reduce your request rate"));
        }
        *paid_until = now.max(*paid_until) + Duration::from_secs(1) / rate;
        Ok(())
    }

    /// Waits until a reply may begin. The slow ones are evenly spread, so that runs can be compared.
    pub async fn delay_reply(&self) {
        let Settings { first_byte: mut delay, slow_share, slow_delay, .. } = self.settings;
        if slow_share > 0.0 {
            let earlier = self.replies.fetch_add(1, Ordering::Relaxed) as f64;
            if ((earlier + 1.0) * slow_share).floor() > (earlier * slow_share).floor() {
                delay = delay.saturating_add(slow_delay);
            }
        }
        if !delay.is_zero() {
            sleep(delay).await;
        }
    }

    pub fn pace(&self) -> Pace {
        Pace { rate: self.settings.connection_rate, next_slice_at: Cell::new(Instant::now()) }
    }
}

impl Pace {
    /// A request or a reply begins. The time for which the connection was idle earns it nothing.
    pub fn begin(&self) {
        if self.rate.is_some() {
            self.next_slice_at.update(|time| time.max(Instant::now()));
        }
    }

    /// Waits until more bytes may move, and returns how many.
    pub async fn next_slice(&self) -> usize {
        let Some(rate) = self.rate else { return usize::MAX };
        if self.next_slice_at.get() > Instant::now() {
            sleep_until(self.next_slice_at.get()).await;
        }
        rate.div_ceil(SLICES_PER_SECOND) as usize
    }

    pub fn moved(&self, bytes: usize) {
        let Some(rate) = self.rate else { return };
        let (earliest, cost) = (Instant::now() - CATCH_UP, Duration::from_secs_f64(bytes as f64 / rate as f64));
        self.next_slice_at.update(|time| time.max(earliest) + cost);
    }
}

//! The server's side of the chaos: which requests meet a fault, and which.

use crate::support::bucket::{Call, Turn};
use fastrand::Rng;
use std::collections::HashSet;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Objects under this prefix are replaced now and then, with others of the same size.
pub const RESTLESS: &str = "restless/";
/// The versions that replacements take start here.
const FIRST_REPLACEMENT: u64 = 1000;
/// In requests.
const OUTAGE_INTERVAL: usize = 1500;

pub struct Weather {
    seed: u64,
    fault_percent: AtomicU8,
    next_version: AtomicU64,
    creates: Mutex<Creates>,
    /// The latest outage's end, and how many there have been.
    outages: Mutex<(Instant, usize)>,
}

#[derive(Default)]
struct Creates {
    keys: HashSet<String>,
    repeated: usize,
}

impl Weather {
    pub fn new(seed: u64, fault_percent: u8) -> Weather {
        let (fault_percent, next_version) = (fault_percent.into(), FIRST_REPLACEMENT.into());
        Weather {
            seed,
            fault_percent,
            next_version,
            creates: Mutex::default(),
            outages: Mutex::new((Instant::now(), 0)),
        }
    }

    pub fn clear(&self) {
        self.fault_percent.store(0, SeqCst);
    }

    pub fn outages(&self) -> usize {
        self.outages.lock().unwrap().1
    }

    fn is_away(&self, request: usize, rng: &mut Rng) -> bool {
        let (until, count) = &mut *self.outages.lock().unwrap();
        if request / OUTAGE_INTERVAL >= *count && request > 100 && self.fault_percent.load(SeqCst) > 0 {
            // The first is longer than eight attempts could take.
            let milliseconds = if *count == 0 { 3500 } else { rng.u64(50..500) };
            (*until, *count) = (Instant::now() + Duration::from_millis(milliseconds), *count + 1);
        }
        Instant::now() < *until
    }

    /// The uploads that were opened for a key that already had one.
    pub fn unheard_creates(&self) -> usize {
        self.creates.lock().unwrap().repeated
    }

    pub fn answer(&self, turn: &mut Turn) -> io::Result<()> {
        let mut rng = Rng::with_seed(self.seed ^ (turn.request.number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let faulty = rng.u8(..100) < self.fault_percent.load(SeqCst);
        match turn.call {
            _ if self.is_away(turn.request.number, &mut rng) => match rng.u8(..3) {
                0 => turn.peer.reset(),
                status => turn.refuse(501 + u16::from(status), ""),
            },
            // A probe that is made again has another key, so only a refusal leaves nothing unaccounted for.
            _ if turn.key().contains(".objring-probe-") => match faulty && turn.call != Call::Delete {
                true => turn.refuse(500, "InternalError"),
                false => turn.serve(),
            },
            Call::Put | Call::Part if faulty && rng.bool() => damage_upload(turn, &mut rng),
            Call::Create | Call::Abort if faulty => turn.refuse(500, "InternalError"),
            Call::Create => {
                let mut creates = self.creates.lock().unwrap();
                creates.repeated += usize::from(!creates.keys.insert(turn.key()));
                drop(creates);
                turn.serve()
            }
            Call::Get if faulty && turn.key().starts_with(RESTLESS) && rng.bool() => self.replace(turn),
            Call::Get if faulty && rng.bool() => spoil_body(turn, &mut rng),
            _ if faulty => spoil_exchange(turn, &mut rng),
            // Half of the objects are on a server that knows no conditions, where only the client can notice a change.
            Call::Get if turn.key().ends_with(['1', '3', '5', '7']) => {
                turn.answer_ignoring(&["if-match"])?.send(turn.peer)
            }
            _ => turn.serve(),
        }
    }

    fn replace(&self, turn: &mut Turn) -> io::Result<()> {
        let (key, response) = (turn.key(), turn.answer()?);
        let len = turn.store.content(&key).expect("these are never removed").len();
        turn.store.generate(&key, self.next_version.fetch_add(1, SeqCst), len);
        response.send(turn.peer)
    }
}

fn damage_upload(turn: &mut Turn, rng: &mut Rng) -> io::Result<()> {
    let mut body = turn.peer.body()?.to_vec();
    if !body.is_empty() {
        let at = rng.usize(..body.len());
        body[at] ^= 1;
    }
    turn.answer_with(body.into()).send(turn.peer)
}

fn spoil_body(turn: &mut Turn, rng: &mut Rng) -> io::Result<()> {
    let response = turn.answer_ignoring(&[rng.choice(["if-match", "range", "none", "none"]).unwrap()])?;
    let (len, some) = (response.body.len(), rng.u64(..=response.body.len()));
    match rng.u8(..20) {
        // After a whole reply the connection would be pooled, and its silence could meet a call that allows it.
        0 if some < len => response.send_only(turn.peer, some).and_then(|()| turn.peer.stay_silent()),
        1..5 => response.send_only(turn.peer, some).and_then(|()| turn.peer.close()),
        5..9 => response.send_only(turn.peer, some).and_then(|()| turn.peer.reset()),
        9..12 => response.send_chunks(turn.peer, some).and_then(|()| turn.peer.close()),
        12..15 => response.send_chunked(turn.peer),
        15..17 => response.send_until_close(turn.peer, if rng.bool() { len } else { some }),
        17 => turn.peer.send([response.sized_head().as_bytes(), &response.body.bytes(), b"surplus"].concat()),
        _ => response.send(turn.peer),
    }
}

fn spoil_exchange(turn: &mut Turn, rng: &mut Rng) -> io::Result<()> {
    // These are allowed many minutes of silence.
    let slow = matches!(turn.call, Call::Copy | Call::CopyPart | Call::Complete);
    match rng.u8(..24) {
        0 if !slow => turn.peer.stay_silent(),
        1 => turn.refuse(503, "SlowDown"),
        2 => turn.refuse(403, "AccessDenied"),
        3 => turn.peer.send("not HTTP\r\n\r\n").and_then(|()| turn.peer.close()),
        4..8 => turn.peer.reset(),
        8..12 => turn.lose_reply(),
        12..15 => turn.cut_half_way(),
        15..17 => turn.answer().and_then(|_| turn.refuse(500, "InternalError")),
        17..20 if slow => turn.refuse(200, "InternalError"),
        _ => turn.refuse(rng.choice([500, 502, 504]).unwrap(), "InternalError"),
    }
}

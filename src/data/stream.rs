//! A sink whose chunks a reader takes in order. How far it reads ahead follows from how that reader keeps up.

use super::sink::{CHUNK_MAX_BYTES, Chunk, Place, Prefix, Sink, Urgency};
use super::sync::{Mutex, MutexGuard};
use crate::Result;
use crate::protocol::s3::checksum::Checksum;
use crate::report::Trace;
use objring_runtime::contain_panic;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::{Arc, PoisonError};
use std::task::{Context, Poll, Waker};

/// The read-ahead is never more than this many times what the reader has taken, so one that stops early wastes little.
const AHEAD_PER_BYTE_TAKEN: u64 = 8;

#[derive(Clone, Copy)]
pub(crate) struct StreamSettings {
    pub(crate) start: u64,
    /// `u64::MAX` if the server has not said.
    pub(crate) end: u64,
    /// The read-ahead at first and at most. A chunk is half of it.
    pub(crate) window: u64,
    pub(crate) window_max: u64,
    /// Whether bytes that are taken back could be fetched again. If not, none are read ahead.
    pub(crate) is_resumable: bool,
}

pub(crate) struct StreamSink {
    shared: Arc<Mutex<State>>,
    round: u64,
    /// The reader's moves when this last looked.
    seen: u64,
    /// The download's own sink, with which its read-ahead goes.
    is_root: bool,
}

pub(crate) struct StreamReceiver(Arc<Mutex<State>>);

struct State {
    settings: StreamSettings,
    /// By offset. They are all within the window, or have a permit for their whole range.
    chunks: BTreeMap<u64, Chunk>,
    taken: Taken,
    /// Where the read-ahead last began to grow.
    growing_from: u64,
    window: u64,
    has_grown: bool,
    /// Chunks of an earlier round have been taken back.
    round: u64,
    verified: bool,
    moves: u64,
    reader: Option<Waker>,
    /// The download, and its one range that goes at the reader's pace.
    fillers: Vec<Waker>,
}

/// What the reader has had, with the checksums that a download needs to go on from there.
#[derive(Clone, Copy)]
struct Taken {
    end: u64,
    earlier_ranges: Option<Checksum>,
    last_range: Option<(u64, Checksum)>,
}

impl Taken {
    fn extend(&mut self, chunk: &Chunk) {
        if self.last_range.zip(chunk.checksum).is_some_and(|(last, next)| last.0 != next.0) {
            self.earlier_ranges = self.prefix().checksum;
        }
        (self.end, self.last_range) = (self.end + chunk.bytes.len() as u64, chunk.checksum);
    }

    fn prefix(self) -> Prefix {
        let mut checksum = self.earlier_ranges;
        self.last_range.inspect(|(start, last)| Checksum::append(&mut checksum, *last, self.end - start));
        Prefix { end: self.end, checksum }
    }
}

impl StreamSink {
    pub(crate) fn new(settings: StreamSettings) -> (StreamSink, StreamReceiver) {
        let shared = Arc::new(Mutex::new(State {
            settings,
            chunks: BTreeMap::new(),
            taken: Taken { end: settings.start, earlier_ranges: None, last_range: None },
            growing_from: settings.start,
            window: settings.window,
            has_grown: false,
            round: 0,
            verified: false,
            moves: 0,
            reader: None,
            fillers: Vec::new(),
        }));
        (StreamSink { shared: Arc::clone(&shared), round: 0, seen: 0, is_root: true }, StreamReceiver(shared))
    }

    fn sibling(&self) -> StreamSink {
        StreamSink { shared: Arc::clone(&self.shared), is_root: false, ..*self }
    }

    /// Drops all but the assured chunk, and gives what is left: to the reader, or in its hands.
    fn take_back(&mut self) -> Prefix {
        let mut state = lock(&self.shared);
        let (mut dropped, mut kept) = (std::mem::take(&mut state.chunks), state.taken);
        // A download that cannot be resumed starts over, if it can.
        let stays = |chunk: &Chunk| !chunk.permit.is_read_ahead() && state.settings.is_resumable;
        if let Some(next) = dropped.first_entry().filter(|next| *next.key() == kept.end && stays(next.get())) {
            kept.extend(next.get());
            let (offset, chunk) = next.remove_entry();
            state.chunks.insert(offset, chunk);
        }
        (state.round, state.verified) = (state.round + 1, false);
        (self.round, state.window, state.growing_from) = (state.round, state.settings.window, kept.end);
        drop((state, dropped));
        kept.prefix()
    }
}

impl Sink for StreamSink {
    const IS_PACED: bool = true;

    fn place(&mut self, bytes: Range<u64>) -> Place {
        let state = lock(&self.shared);
        let (left, ahead) = (bytes.end - bytes.start, bytes.start.saturating_sub(state.taken.end));
        let len = if left <= state.window { left } else { state.window / 2 };
        self.seen = state.moves;
        let is_worthwhile = state.settings.is_resumable && ahead + len.min(CHUNK_MAX_BYTES) <= state.window;
        let urgency = if is_worthwhile { Urgency::Soon } else { Urgency::Later };
        Place::Chunk(len, if ahead == 0 { Urgency::Now } else { urgency })
    }

    async fn accept(&mut self, mut chunk: Chunk, _: &Trace) -> Result<()> {
        chunk.permit.park();
        let mut state = lock(&self.shared);
        if self.round == state.round {
            let is_next = chunk.offset == state.taken.end;
            state.chunks.insert(chunk.offset, chunk);
            let reader = state.reader.take_if(|_| is_next);
            drop(state);
            wake(reader);
        }
        Ok(())
    }

    fn split_to(&mut self, _: u64) -> StreamSink {
        self.sibling()
    }

    fn lend(mut self) -> (StreamSink, impl Future<Output = Option<(StreamSink, Option<Prefix>)>>) {
        (self.sibling(), async move {
            let prefix = self.take_back();
            Some((self, Some(prefix)))
        })
    }

    fn horizon(&mut self) -> u64 {
        let state = lock(&self.shared);
        self.seen = state.moves;
        state.taken.end.saturating_add(state.window)
    }

    fn poll_moved(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = lock(&self.shared);
        if std::mem::replace(&mut self.seen, state.moves) != state.moves {
            return Poll::Ready(());
        }
        if !state.fillers.iter().any(|known| known.will_wake(cx.waker())) {
            state.fillers.push(cx.waker().clone());
        }
        Poll::Pending
    }

    async fn finish(&mut self) {
        let reader = {
            let mut state = lock(&self.shared);
            state.verified = true;
            state.reader.take()
        };
        wake(reader);
        while lock(&self.shared).chunks.values().any(|chunk| chunk.permit.is_read_ahead()) {
            poll_fn(|cx| self.poll_moved(cx)).await;
        }
    }
}

/// Once the download has ended, nobody would answer a call for its read-ahead, or for what a late range adds.
impl Drop for StreamSink {
    fn drop(&mut self) {
        if self.is_root {
            let mut state = lock(&self.shared);
            state.round += 1;
            let dropped: Vec<_> = state.chunks.extract_if(.., |_, chunk| chunk.permit.is_read_ahead()).collect();
            drop((state, dropped));
        }
    }
}

impl StreamReceiver {
    /// The next chunk. The end of the bytes, or a failure, shows only in the end of the download.
    pub(crate) fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Chunk> {
        let mut state = lock(&self.0);
        let position = state.taken.end;
        // A mismatch must come in place of the last chunk.
        let is_ready = state.chunks.get(&position).is_some_and(|next| state.verified || !state.is_last(next));
        let (next, replaced) = match is_ready {
            true => (state.chunks.remove(&position), None),
            false => (None, state.reader.replace(cx.waker().clone())),
        };
        let has_moved = next.as_ref().inspect(|chunk| state.taken.extend(chunk)).is_some() || state.grow();
        state.has_grown = next.is_none();
        state.moves += u64::from(has_moved);
        let fillers = if has_moved { std::mem::take(&mut state.fillers) } else { Vec::new() };
        drop((state, replaced));
        let next = next.map(|mut chunk| {
            chunk.permit.secure();
            chunk
        });
        wake(fillers);
        next.map_or(Poll::Pending, Poll::Ready)
    }
}

impl State {
    /// The reader has had to wait, so it keeps up. Returns whether that widens the window.
    fn grow(&mut self) -> bool {
        let earned = self.taken.end.saturating_sub(self.growing_from).saturating_mul(AHEAD_PER_BYTE_TAKEN);
        let wider = earned.min(2 * self.window).min(self.settings.window_max);
        let grows = !self.has_grown && wider > self.window;
        self.window = if grows { wider } else { self.window };
        grows
    }

    fn is_last(&self, chunk: &Chunk) -> bool {
        chunk.offset + chunk.bytes.len() as u64 == self.settings.end
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wake(wakers: impl IntoIterator<Item = Waker>) {
    wakers.into_iter().for_each(|waker| contain_panic(|| waker.wake()));
}

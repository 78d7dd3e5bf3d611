//! loom models of what crosses threads. A lost wake-up shows as a deadlock.
//!
//! The scheduler and the stream are compiled again here, around loom's lock.

#![allow(clippy::duplicate_mod)]

#[allow(dead_code)]
#[path = "../scheduler"]
mod scheduler {
    use loom::sync;

    pub(super) mod concurrency;
    pub(super) mod memory;
    mod meter;
    pub(super) mod permit;
    pub(super) mod requests;
    pub(super) mod share;
    pub(super) mod shared;
    mod state;
    mod tuner;
}

#[path = "../../data"]
mod data {
    use crate::data as sink;
    use loom::sync;

    pub(super) mod stream;
}

use crate::data::{Chunk, Sink};
use crate::report::Trace;
use data::stream::{StreamSettings, StreamSink};
use futures_util::FutureExt;
use loom::future::block_on;
use loom::thread;
use scheduler::concurrency::ConcurrencyLimit;
use scheduler::memory::Class;
use scheduler::permit::{BufferPermit, Holder};
use scheduler::requests::{Kind, Priority};
use scheduler::share::Share;
use scheduler::shared::Scheduler;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;

const LIMIT: u64 = 1 << 20;

/// Checks that everything has been given back once `threads` returns.
fn model(threads: fn(Arc<Share>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let scheduler = Scheduler::new(1, LIMIT);
        let share = Share::new(ConcurrencyLimit::new(Arc::clone(&scheduler), false), 1, usize::MAX);
        threads(Arc::clone(&share));
        assert!(scheduler.is_at_rest());
    });
}

fn beside<F: Future>(
    share: &Arc<Share>,
    work: impl FnOnce(Arc<Share>) -> F + Send + 'static,
) -> thread::JoinHandle<()> {
    let share = Arc::clone(share);
    thread::spawn(move || drop(block_on(work(share))))
}

fn chunk(offset: u64, permit: BufferPermit) -> Chunk {
    Chunk { offset, bytes: vec![0; 1].into(), checksum: None, permit: Box::new(permit) }
}

#[test]
fn a_permit_passes_a_waiter_that_gives_up() {
    model(|share| {
        let held = share.try_acquire(Kind::Single);
        let patient = beside(&share, async |share| share.acquire(Kind::Single, Priority::Normal).await);
        let hasty = beside(&share, async |share| share.acquire(Kind::Single, Priority::High).now_or_never());
        drop(held);
        [patient, hasty].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn an_idle_reply_is_parked_for_a_request_on_another_thread() {
    model(|share| {
        let mut idle = share.try_acquire(Kind::Single).unwrap();
        let other = beside(&share, async |share| share.acquire(Kind::Single, Priority::Normal).await);
        assert!(idle.suspend_while(pin!(async {}), true).now_or_never().is_some());
        assert!(block_on(idle.suspend_while(pin!(pending::<()>()), true)).is_none());
        drop(idle);
        other.join().unwrap();
    });
}

#[test]
fn read_ahead_is_taken_back_while_its_reader_takes_it() {
    model(|share| {
        let (scheduler, holder) = (share.scheduler(), Holder::new());
        let settings = StreamSettings { start: 0, end: 9, window: 4, window_max: 4, is_resumable: true };
        let (sink, chunks) = StreamSink::new(settings);
        let (mut lent, back) = sink.lend();
        for offset in 0..2 {
            let permit = scheduler.try_reserve(holder.needs(Class::ReadAhead, LIMIT / 4)).unwrap();
            block_on(lent.accept(chunk(offset, permit), &Trace::default())).unwrap();
        }
        let needy =
            beside(&share, async |share| share.scheduler().reserve(Holder::default().needs(Class::Whole, LIMIT)).await);
        let reader =
            thread::spawn(move || poll_fn(|cx| chunks.poll_next(cx)).now_or_never().map(|chunk| chunk.offset + 1));
        block_on(scheduler.reclaimed(holder));
        let (_sink, kept) = block_on(back).unwrap();
        assert_eq!(kept.unwrap().end, reader.join().unwrap().unwrap_or(0));
        needy.join().unwrap();
    });
}

#[test]
fn a_reader_and_its_download_wake_each_other() {
    model(|share| {
        let settings = StreamSettings { start: 0, end: 2, window: 1, window_max: 1, is_resumable: true };
        let (mut sink, chunks) = StreamSink::new(settings);
        let download = beside(&share, async move |share| {
            for offset in 0..2 {
                while sink.horizon() <= offset {
                    poll_fn(|cx| sink.poll_moved(cx)).await;
                }
                sink.accept(chunk(offset, share.scheduler().assured(1)), &Trace::default()).await.unwrap();
            }
            sink.finish().await;
        });
        assert_eq!([(); 2].map(|()| block_on(poll_fn(|cx| chunks.poll_next(cx))).offset), [0, 1]);
        download.join().unwrap();
    });
}

#[test]
fn a_late_range_leaves_no_read_ahead_with_a_download_that_has_ended() {
    model(|share| {
        let settings = StreamSettings { start: 0, end: 9, window: 4, window_max: 4, is_resumable: true };
        let (mut sink, _kept_by_the_caller) = StreamSink::new(settings);
        let (mut late, permit) =
            (sink.split_to(9), share.scheduler().try_reserve(Holder::new().needs(Class::ReadAhead, 1)));
        let range = beside(&share, async move |_| late.accept(chunk(1, permit.unwrap()), &Trace::default()).await);
        drop(sink);
        range.join().unwrap();
        assert_eq!(share.scheduler().gauges().memory_used, 0);
    });
}

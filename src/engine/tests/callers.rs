//! What callers do with transfers: they read and write at their own pace, or sit on what they have.

use super::transfers::Caller;
use crate::Result;
use crate::data::{Chunk, Place, Prefix, Sink, StreamReceiver, StreamSettings, StreamSink, Urgency};
use crate::engine::scheduler::{BufferPermit, Class, Holder, Need};
use crate::report::Trace;
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use std::future::{pending, poll_fn};
use std::ops::Range;
use std::task::{Poll, ready};
use tokio::sync::mpsc;

const ASSURED_BYTES: u64 = 16 << 10;

struct Reader {
    chunks: StreamReceiver,
    running: Option<LocalBoxFuture<'static, Result<()>>>,
    position: u64,
    len: u64,
}

struct Writer {
    caller: Caller,
    parts: mpsc::UnboundedSender<(Vec<BufferPermit>, bool)>,
    running: LocalBoxFuture<'static, Result<usize>>,
    holder: Holder,
    assured: Option<BufferPermit>,
    grown: Option<BufferPermit>,
    written: u64,
    sent: usize,
}

/// It takes chunks at any offset, as a file does.
struct Scratch;

impl Reader {
    fn open(caller: &Caller, len: u64) -> Reader {
        let window_max = caller.part_size * caller.clock.pick(1..9);
        let settings = StreamSettings { start: 0, end: len, window: 64 << 10, window_max, is_resumable: true };
        let (sink, chunks) = StreamSink::new(settings);
        let running = caller.clock.spawn(caller.clone().stream(sink, len, caller.clock.one_in(4)));
        Reader { chunks, running: Some(running), position: 0, len }
    }

    async fn next(&mut self) -> Result<Option<Chunk>> {
        let next = poll_fn(|cx| -> Poll<Result<Option<Chunk>>> {
            loop {
                match (self.chunks.poll_next(cx), &mut self.running) {
                    (Poll::Ready(chunk), _) => return Poll::Ready(Ok(Some(chunk))),
                    (Poll::Pending, Some(running)) => ready!(running.poll_unpin(cx))?,
                    (Poll::Pending, None) => return Poll::Ready(Ok(None)),
                }
                self.running = None;
            }
        });
        let next = next.await?;
        assert_eq!(next.as_ref().map_or(self.len, |chunk| chunk.offset), self.position);
        self.position += next.as_ref().map_or(0, |chunk| chunk.bytes.len() as u64);
        Ok(next)
    }
}

impl Writer {
    fn open(caller: &Caller) -> Writer {
        let (parts, received) = mpsc::unbounded_channel();
        let running = caller.clock.spawn(caller.clone().upload(received));
        Writer {
            caller: caller.clone(),
            parts,
            running,
            holder: Holder::new(),
            assured: None,
            grown: None,
            written: 0,
            sent: 0,
        }
    }

    async fn put(&mut self, len: u64) {
        let (end, part_size) = (self.written + len, self.caller.part_size);
        while self.written < end {
            if self.written == (self.sent as u64 + 1) * part_size {
                self.send(false);
            }
            let bytes = (end - self.written).min(part_size - self.written % part_size).min(256 << 10);
            if self.written == 0 && bytes <= ASSURED_BYTES {
                self.assured = Some(self.caller.share.scheduler().assured(bytes));
            } else {
                let permit = self.caller.reserve(Need { part_size, ..self.holder.needs(Class::Filling, bytes) }).await;
                match &mut self.grown {
                    Some(grown) => grown.merge(permit),
                    none => *none = Some(permit),
                }
            }
            self.written += bytes;
        }
    }

    fn send(&mut self, is_last: bool) {
        self.grown.iter_mut().for_each(|permit| permit.reclassify(Class::Whole));
        drop(self.parts.send((self.assured.take().into_iter().chain(self.grown.take()).collect(), is_last)));
        self.sent += 1;
    }

    async fn finish(mut self) -> Result<()> {
        self.send(true);
        self.running.await.map(|count| assert_eq!(count, self.sent))
    }
}

impl Sink for Scratch {
    fn place(&mut self, bytes: Range<u64>) -> Place {
        Place::Chunk(bytes.end - bytes.start, Urgency::Now)
    }

    async fn accept(&mut self, _: Chunk, _: &Trace) -> Result<()> {
        Ok(())
    }

    fn split_to(&mut self, _: u64) -> Scratch {
        Scratch
    }

    fn lend(self) -> (Scratch, impl Future<Output = Option<(Scratch, Option<Prefix>)>>) {
        (Scratch, pending())
    }
}

impl Caller {
    /// Any job that ends by itself.
    pub(super) async fn work(self) -> Result<()> {
        let (clock, limit) = (&self.clock, self.share.scheduler().memory_limit());
        let (len, pace) = (clock.pick(1..6 * self.part_size), 1 << clock.pick(0..8));
        let dawdle = async || {
            if pace > 8 || clock.one_in(30) {
                clock.sleep(0..pace * if clock.one_in(50) { 100 } else { 1 }).await;
            }
        };
        match clock.pick(0..7) {
            0 | 1 => {
                let mut reader = Reader::open(&self, len);
                while let Some(_held) = reader.next().await? {
                    dawdle().await;
                }
            }
            2 => {
                let mut writer = Writer::open(&self);
                while writer.written < len {
                    writer.put(clock.pick(1..self.part_size)).await;
                    dawdle().await;
                }
                writer.finish().await?;
            }
            3 => {
                let (mut reader, mut writer) = (Reader::open(&self, len), Writer::open(&self));
                while let Some(chunk) = reader.next().await? {
                    writer.put(chunk.bytes.len() as u64).await;
                }
                writer.finish().await?;
            }
            4 => {
                let _result = self.get(Holder::default(), len.min(limit)).await?;
                dawdle().await;
            }
            5 => {
                let (holder, sizes) = (Holder::new(), (0..5).map(|_| clock.pick(1..limit + 1)));
                let get = |len| {
                    let caller = self.clone();
                    clock.spawn(async move { caller.get(holder, len).await })
                };
                stream::iter(sizes)
                    .map(get)
                    .buffer_unordered(3)
                    .try_for_each(async |_result| {
                        dawdle().await;
                        Ok(())
                    })
                    .await?;
            }
            _ => {
                self.fetch(&mut Scratch, Holder::default(), Prefix { end: 0, checksum: None }, len, false).await?;
            }
        }
        Ok(())
    }

    /// Any job that goes on until it is dropped, and must stop no other meanwhile.
    pub(super) async fn loiter(self) -> Result<()> {
        match self.clock.pick(0..4) {
            0 | 1 => {
                let (mut reader, mut held) = (Reader::open(&self, 1 << 40), None);
                for _ in 0..self.clock.pick(0..20) {
                    held = reader.next().await?;
                }
                pending::<()>().await;
                drop(held);
            }
            2 => {
                let mut writer = Writer::open(&self);
                writer.put(10_000).await;
                pending::<()>().await;
            }
            _ => {
                let calls = stream::repeat(()).map(|()| self.get(Holder::default(), 4096));
                calls.buffer_unordered(3).for_each(async |_| {}).await;
            }
        }
        Ok(())
    }
}

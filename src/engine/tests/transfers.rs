//! Transfers over an imagined wire. The scheduler, the states, the pipeline and the stream are the real ones.

use super::clock::Clock;
use crate::data::{CHUNK_MAX_BYTES, Chunk, Permit, Place, Prefix, Sink, StreamSink};
use crate::engine::fetch::state::{Fetch, Landed, chunk_permit, until_reclaimed};
use crate::engine::multipart::state::send_parts;
use crate::engine::pipeline::Pipeline;
use crate::engine::plan::first_piece;
use crate::engine::scheduler::{BufferPermit, Class, Grant, Holder, Kind, Need, Priority, RequestPermit, Share};
use crate::protocol::s3::checksum::Checksum;
use crate::report::Trace;
use crate::{Error, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::mpsc;

static ZEROS: [u8; CHUNK_MAX_BYTES as usize] = [0; CHUNK_MAX_BYTES as usize];

/// What one job runs with.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) clock: Rc<Clock>,
    pub(super) share: Arc<Share>,
    pub(super) priority: Priority,
    pub(super) part_size: u64,
    /// One step of a request in this many fails, and one failure in 20 is for good.
    pub(super) fault_rarity: u64,
    /// The sockets that are open, and the most that may be: of all tenants, and of this one.
    pub(super) sockets: [(Rc<Cell<u64>>, u64); 2],
    pub(super) seen: Rc<Seen>,
}

/// How often the rare paths were taken.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) parked: Cell<u64>,
    pub(super) reclaimed: Cell<u64>,
    pub(super) read_ahead: Cell<u64>,
    pub(super) memory_waits: Cell<u64>,
}

/// A request with its socket.
pub(super) struct Request {
    caller: Caller,
    permit: RequestPermit,
}

impl Drop for Request {
    fn drop(&mut self) {
        self.caller.sockets.iter().for_each(|(open, _)| open.update(|open| open - 1));
    }
}

/// That of `len` zeros, which differs for every length.
fn checksum_of(len: u64) -> Option<Checksum> {
    let mut checksum = Some(Checksum::crc64nvme(u64::MAX));
    Checksum::include(&mut checksum, Checksum::crc64nvme(u64::MAX), len);
    checksum
}

impl Caller {
    fn open(&self, permit: RequestPermit) -> Option<Request> {
        for (open, most) in &self.sockets {
            assert!(open.replace(open.get() + 1) < *most, "more sockets are open than the limit of {most}");
        }
        Some(Request { caller: self.clone(), permit })
    }

    /// Has some bytes moved, over as many attempts as that takes.
    pub(super) async fn exchange(&self, request: &mut Option<Request>) -> Result<()> {
        loop {
            if request.is_none() {
                *request = self.open(self.share.acquire(Kind::Single, self.priority).await);
            }
            self.clock.sleep(1..8).await;
            if !self.clock.one_in(self.fault_rarity) {
                return Ok(());
            }
            *request = None;
            if self.clock.one_in(20) {
                return Err(Error::protocol("a fault"));
            }
            self.clock.sleep(1..50).await;
        }
    }

    async fn idle_while<T>(&self, request: &mut Option<Request>, waiting: impl Future<Output = T>) -> T {
        let mut waiting = pin!(waiting);
        if let Some(open) = request {
            match open.permit.suspend_while(waiting.as_mut(), true).await {
                Some(output) => return output,
                None => self.seen.parked.update(|count| count + 1),
            }
        }
        *request = None;
        waiting.await
    }

    pub(super) async fn reserve(&self, need: Need) -> BufferPermit {
        let need = self.share.own(need);
        match self.share.scheduler().try_reserve(need) {
            Some(permit) => permit,
            None => {
                self.seen.memory_waits.update(|count| count + 1);
                self.share.scheduler().reserve(need).await
            }
        }
    }

    /// An awaited GET, which learns its size from the reply.
    pub(super) async fn get(&self, holder: Holder, len: u64) -> Result<BufferPermit> {
        let mut request = None;
        self.exchange(&mut request).await?;
        let mut permit = self.idle_while(&mut request, self.reserve(holder.needs(Class::Whole, len))).await;
        self.exchange(&mut request).await?;
        permit.park();
        Ok(permit)
    }

    pub(super) async fn stream(self, mut sink: StreamSink, len: u64, checked: bool) -> Result<()> {
        let (holder, mut kept) = (Holder::new(), Prefix { end: 0, checksum: None });
        loop {
            let (mut lent, back) = sink.lend();
            let round = async {
                let checksum = self.fetch(&mut lent, holder, kept, len, checked).await?;
                assert_eq!(checksum, checksum_of(len).filter(|_| checked), "bytes were lost or repeated");
                lent.finish().await;
                Ok(())
            };
            if let Some(outcome) = until_reclaimed(self.share.scheduler(), holder, pin!(round)).await {
                return outcome;
            }
            self.seen.reclaimed.update(|count| count + 1);
            let (again, prefix) = back.await.unwrap();
            (sink, kept) = (again, prefix.unwrap());
        }
    }

    pub(super) async fn fetch<S: Sink>(
        &self,
        sink: &mut S,
        holder: Holder,
        kept: Prefix,
        end: u64,
        checked: bool,
    ) -> Result<Option<Checksum>> {
        let (trace, front) = (Trace::default(), first_piece(&(kept.end..end), self.part_size));
        let first = self.clone().range(sink.split_to(front.end), front, holder, None, checked).boxed_local();
        #[expect(clippy::async_yields_async, reason = "the pipeline awaits the part")]
        let launch = async |bytes, sink, grant: Grant| {
            self.seen.read_ahead.update(|count| count + u64::from(grant.read_ahead.is_some()));
            self.clock.spawn(self.clone().range(sink, bytes, holder, Some(grant), checked))
        };
        let pipeline = Pipeline::new(&self.share, self.priority, &trace);
        Fetch::new(kept.end..end, self.part_size, kept.checksum).run(pipeline, first, (sink, holder), launch).await
    }

    async fn range(
        self,
        mut sink: impl Sink,
        bytes: Range<u64>,
        holder: Holder,
        grant: Option<Grant>,
        checked: bool,
    ) -> Result<Landed> {
        let (mut request, mut granted) =
            grant.map_or((None, None), |grant| (self.open(grant.request), grant.read_ahead));
        let (mut offset, mut checksum) = (bytes.start, None);
        while offset < bytes.end {
            let Place::Chunk(len, urgency) = sink.place(offset..bytes.end) else { unreachable!("these take chunks") };
            let wanted = (len.min(CHUNK_MAX_BYTES), urgency);
            let Some(permit) = chunk_permit(self.share.scheduler(), holder, &mut granted, wanted) else {
                self.idle_while(&mut request, poll_fn(|cx| sink.poll_moved(cx))).await;
                continue;
            };
            self.exchange(&mut request).await?;
            let len = permit.bytes();
            checksum = checked.then(|| checksum_of(offset + len - bytes.start)).flatten();
            let (zeros, so_far) = (Bytes::from_static(&ZEROS[..len as usize]), checksum.map(|sum| (bytes.start, sum)));
            sink.accept(Chunk { offset, bytes: zeros, checksum: so_far, permit: Box::new(permit) }, &Trace::default())
                .await?;
            offset += len;
        }
        Ok(Landed { end: bytes.end, checksum })
    }

    /// Sends the parts that come, each of which holds its memory until then, and says if it is the last.
    pub(super) async fn upload(self, mut parts: mpsc::UnboundedReceiver<(Vec<BufferPermit>, bool)>) -> Result<usize> {
        let trace = Trace::default();
        let next = async || parts.recv().await.ok_or_else(|| Error::invalid("the writer was dropped"));
        #[expect(clippy::async_yields_async, reason = "the pipeline awaits the part")]
        let launch = async |number, held: Vec<BufferPermit>, permit| {
            let (caller, mut request) = (self.clone(), self.open(permit));
            self.clock.spawn(async move { caller.exchange(&mut request).await.map(|()| drop(held)).map(|()| number) })
        };
        let running_max = self.clock.pick(1..5) as usize;
        let mut numbers =
            send_parts(Pipeline::new(&self.share, self.priority, &trace), running_max, next, launch).await?;
        numbers.sort_unstable();
        assert!(numbers.iter().copied().eq(1..=numbers.len() as u32), "parts were lost or repeated: {numbers:?}");
        self.exchange(&mut None).await.map(|()| numbers.len())
    }
}

//! One rc-v2 session, from PREPARE to the answer to READY. It is a task, since a lease stays on its ring.

use super::faults::transfer_failed;
use super::offer::{COOKIE_HEADER, Offer, Ready, SESSION_HEADER};
use super::sessions::{Answer, SessionId, Signals, no_such_session};
use super::staging::{self, Destination};
use super::transfers::Transfers;
use crate::protocol::rdma::reply::{COUNT_HEADER, REPLY_HEADER};
use crate::protocol::rdma::token::QueuePairToken;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::route::Call;
use crate::server::state::State;
use futures_util::future::{Either, select};
use objring_runtime::rdma::{Address, Lease, Memory, Remote};
use objring_runtime::{spawn, timeout};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::oneshot;

struct Session {
    transfers: Arc<Transfers>,
    state: Arc<State>,
    id: SessionId,
    offer: Offer,
    /// For PREPARE at first, and then for READY.
    waiting: Option<Answer>,
}

pub async fn prepare(transfers: &Arc<Transfers>, state: &Arc<State>, request: &Request) -> Result<Reply, Fault> {
    let offer = Offer::parse(&request.fields, transfers.device.message_max_bytes())?;
    let (place, mut id) = (transfers.take_place()?, SessionId::default());
    aws_lc_rs::rand::fill(&mut id).map_err(|_| Fault::new(500, "InternalError", "There are no random numbers"))?;
    let (Signals { ready, cancelled }, (answer, answered)) =
        (transfers.sessions.insert(id, &offer), oneshot::channel());
    let mut session =
        Session { transfers: Arc::clone(transfers), state: Arc::clone(state), id, offer, waiting: Some(answer) };
    let task = spawn(async move {
        let outcome = match select(cancelled, pin!(session.run(ready))).await {
            Either::Left(_) => Err(no_such_session()),
            Either::Right((outcome, _)) => outcome,
        };
        // Before the answer, on which a client may open its next session.
        session.transfers.sessions.remove(&id);
        drop(place);
        session.answer(outcome);
    });
    task.detach();
    answered.await.map_err(|_| no_such_session())?
}

type ReadySignal = oneshot::Receiver<(Ready, Answer)>;

impl Session {
    async fn run(&mut self, ready: ReadySignal) -> Result<Reply, Fault> {
        let (etag, checksum) = match self.offer.call {
            Call::GetObject => self.get(ready).await?,
            _ => self.put(ready).await?,
        };
        Ok(Reply::new(200)
            .header(COOKIE_HEADER, format_args!("{:08x}", self.offer.cookie))
            .header(COUNT_HEADER, self.offer.len)
            .header("x-amz-rdma-etag", etag)
            .header("x-amz-rdma-checksum", format_args!("CRC64NVME {checksum}")))
    }

    /// Returns the object's ETag, and the checksum of the bytes that moved.
    async fn get(&mut self, ready: ReadySignal) -> Result<(String, Checksum), Fault> {
        let Offer { ref target, offset, len, cookie, .. } = self.offer;
        let object = self.state.store.find(target.bucket(), target.key(), target.version_id()?)?.object;
        let size = object.content.len();
        let outside = || Fault::new(416, "InvalidRange", format!("The range is outside the object's {size} bytes"));
        let end = offset.checked_add(len).filter(|&end| end <= size).ok_or_else(outside)?;
        let bytes = staging::source(&self.state.store, &object.content, offset..end)?;
        let checksum = match len == size {
            true => object.content.checksum(),
            false => Checksum::of(ChecksumAlgorithm::Crc64Nvme, [&bytes[..]]),
        };

        let lease = Lease::new(&self.transfers.device, Memory::Readable(bytes));
        let prepared = self.connect(&lease).await?;
        lease.register().await.map_err(unavailable)?;
        let Ready { address, key, .. } = self.wait_for_ready(prepared, ready).await?;
        self.transfers.in_time(lease.write(Remote { address, len, key }, Some(cookie))).await?;
        lease.end().await.map_err(transfer_failed)?;
        Ok((object.etag.clone(), checksum))
    }

    async fn put(&mut self, ready: ReadySignal) -> Result<(String, Checksum), Fault> {
        let Offer { call, len, cookie, .. } = self.offer;
        let destination = Destination::new(&self.state, &self.transfers.device, call, &self.offer.target, len)?;
        let prepared = self.connect(&destination.lease).await?;
        let staging = destination.lease.expose_to_peer().await.map_err(unavailable)?;
        let prepared = prepared
            .header("x-amz-rdma-mr-addr", format_args!("{:x}", staging.address))
            .header("x-amz-rdma-mr-rkey", format_args!("{:x}", staging.key));
        // The client's write may overtake its READY.
        let arrival = destination.lease.expect_write();
        self.wait_for_ready(prepared, ready).await?;
        let arrival = self.transfers.in_time(arrival).await?;
        // A shorter write would leave an earlier object's bytes in the buffer.
        if arrival.immediate != cookie || u64::from(arrival.len) != len {
            return Err(transfer_failed(format!("The write must carry the session's cookie and all {len} bytes")));
        }
        let content = Content::new([destination.close().await?]);
        let stored = (content.etag(), content.checksum());
        staging::store(&self.state.store, call, &self.offer.target, content)?;
        Ok(stored)
    }

    /// Connects before PREPARE is answered, so that no packet of the client's comes too early. Returns that answer.
    async fn connect(&self, lease: &Lease) -> Result<Reply, Fault> {
        let (device, first_packet) = (&self.transfers.device, fastrand::u32(1..1 << 24));
        let Address { gid, lid, .. } = lease.address(Some(self.offer.peer.gid)).await.map_err(unavailable)?;
        let queue_pair = lease.open_queue_pair().await.map_err(unavailable)?;
        lease.connect(self.offer.peer, first_packet).await.map_err(transfer_failed)?;
        let port = device.port();
        let token = QueuePairToken { reliable: true, queue_pair, gid, port, lid, ..QueuePairToken::default() };
        Ok(Reply::new(200)
            .header(REPLY_HEADER, format_args!("200:{token}"))
            .header(SESSION_HEADER, hex::encode(self.id))
            .header("x-amz-rdma-psn", format_args!("{first_packet:06x}"))
            .header("x-amz-rdma-qpn", format_args!("{queue_pair:x}"))
            // versitygw's way to say that a target may name a part.
            .header("x-amz-rdma-capabilities", "mp"))
    }

    async fn wait_for_ready(&mut self, prepared: Reply, ready: ReadySignal) -> Result<Ready, Fault> {
        self.answer(Ok(prepared));
        let Ok(Ok((ready, answer))) = timeout(self.transfers.patience, ready).await else {
            return Err(no_such_session());
        };
        self.waiting = Some(answer);
        Ok(ready)
    }

    fn answer(&mut self, outcome: Result<Reply, Fault>) {
        if let Some(waiting) = self.waiting.take() {
            // Its connection is gone only if the server is stopping.
            let _ = waiting.send(outcome);
        }
    }
}

fn unavailable(cause: io::Error) -> Fault {
    Fault::new(503, "RdmaServiceUnavailable", cause.to_string())
}

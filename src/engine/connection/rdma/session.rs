//! rc-v2: a fresh queue pair and two requests for each transfer. The server writes a GET, and we write a PUT.

use super::{Miss, RdmaSender, Receipt, Transfer};
use crate::endpoint::{PathLease, Purpose};
use crate::engine::connection::{Failure, RetryAction, Sender};
use crate::protocol::http::{Fields, Method};
use crate::protocol::rdma::session::{self, Final, Offer, Prepared};
use crate::protocol::rdma::token::QueuePairToken;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::refusal::ERROR_BODY_MAX_BYTES;
use crate::report::Trace;
use crate::{Error, ErrorKind};
use futures_util::future::{Either, select};
use objring_runtime::rdma::{Address, Device, Lease, Peer, Remote};
use objring_runtime::{Handle, spawn, timeout};
use std::any::Any;
use std::io;
use std::net::Ipv6Addr;
use std::pin::pin;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

impl RdmaSender {
    pub(super) async fn send_in_session(
        &self,
        transfer: &Transfer<'_>,
        device: &Device,
        lease: &Lease,
        turn: Arc<dyn Any>,
    ) -> Result<Receipt, Miss> {
        // This can fail for lack of lockable memory, which is better known before the server sets anything aside.
        let (token, mut address, own) = self.session_token(device, lease).await.map_err(Miss::unprepared)?;
        let (mut open, mut server) = self.prepare(transfer, token, &turn).await?;
        // versitygw keeps to one GID whatever ours is, and names it only now. It has noted ours, so we start again.
        if !address.is_like(server.gid) {
            address = lease.address(Some(server.gid)).await.map_err(Miss::unprepared)?;
            if address.gid != token.gid {
                *self.unlike_server.lock().unwrap_or_else(PoisonError::into_inner) = Some(server.gid);
                drop(open);
                let token = QueuePairToken { gid: address.gid, lid: address.lid, ..token };
                (open, server) = self.prepare(transfer, token, &turn).await?;
            }
        }
        if !address.can_reach(server.gid) {
            let [theirs, ours] = [server.gid, address.gid].map(|gid| Ipv6Addr::from(gid).to_canonical());
            return Err(Miss::Declined(format!("the server's GID, {theirs}, is of another family than ours, {ours}")));
        }
        let (offer, endpoint) = (open.offer, open.endpoint);
        let peer =
            Peer { queue_pair: server.queue_pair, first_packet: server.first_packet, gid: server.gid, lid: server.lid };
        lease.connect(peer, offer.first_packet).await.map_err(Miss::unprepared)?;

        let ready = |own: Remote| session::ready(&transfer.request.location, &open.id, &offer, own.address, own.key);
        let answer = if transfer.request.method == Method::Get {
            let (window, arrival) = (lease.expose_to_peer().await.map_err(Miss::unprepared)?, lease.expect_write());
            let arrived = async {
                let ours = arrival.await?.immediate == offer.cookie;
                if ours { Ok(()) } else { Err(io::Error::other("the bytes came with another transfer's cookie")) }
            };
            self.ready(&ready(window), arrived, transfer, endpoint).await?
        } else {
            let no_staging =
                || harmless(Failure::unanswered(Error::protocol("the answer to PREPARE names no memory to write to")));
            let (address, key) = server.staging.ok_or_else(no_staging)?;
            let staging = Remote { address, len: transfer.len, key };
            // Most servers connect their queue pair only when they have read READY.
            let written = async {
                lease.knock(peer, offer.first_packet, staging).await?;
                lease.write(staging, Some(offer.cookie)).await
            };
            self.ready(&ready(own), written, transfer, endpoint).await?
        };
        open.cancel = None;
        let Final { etag, version_id, checksum } =
            Final::parse(&answer, &offer).map_err(|error| Miss::Failed(Failure::unanswered(error)))?;
        Ok(Receipt { etag, version_id, checksum, fields: None })
    }

    /// Registers the memory, and makes the queue pair that the token names.
    pub(super) async fn session_token(
        &self,
        device: &Device,
        lease: &Lease,
    ) -> io::Result<(QueuePairToken, Address, Remote)> {
        let server = *self.unlike_server.lock().unwrap_or_else(PoisonError::into_inner);
        let address = lease.address(server).await?;
        let (own, queue_pair) = (lease.register().await?, lease.open_queue_pair().await?);
        let (gid, lid, port) = (address.gid, address.lid, device.port());
        Ok((QueuePairToken { reliable: true, queue_pair, gid, lid, port, ..QueuePairToken::default() }, address, own))
    }

    async fn prepare(
        &self,
        transfer: &Transfer<'_>,
        token: QueuePairToken,
        turn: &Arc<dyn Any>,
    ) -> Result<(OpenSession, Prepared), Miss> {
        let offer = Offer {
            token,
            // At random, so that a late packet for an earlier queue pair of this number does not fit.
            first_packet: fastrand::u32(1..1 << 24),
            cookie: fastrand::u32(1..),
            offset: transfer.offset,
            len: transfer.len,
        };
        let prepare = session::prepare(transfer.request, &offer);
        let path = self.sender.book(Purpose::default(), transfer.trace).await;
        // Only the node that opened a session knows it.
        let endpoint = path.as_deref().map(PathLease::endpoint);
        let answer =
            control(&self.sender, &prepare, path, transfer.fresh_connection, transfer.trace).await.map_err(harmless)?;
        let id =
            session::session_id(&answer).ok_or_else(|| Miss::Declined("the server opened no session".to_owned()))?;
        let open = OpenSession {
            sender: Arc::clone(&self.sender),
            id: id.to_owned(),
            offer,
            endpoint,
            cancel: Some(session::cancel(&transfer.request.location, id, &offer)),
            held: [Arc::clone(turn), Arc::clone(&transfer.busy)],
        };
        let server = Prepared::parse(&answer, &token).map_err(|error| harmless(Failure::unanswered(error)))?;
        Ok((open, server))
    }

    /// Sends READY beside the NIC's work. Both must succeed, and after any failure a PUT may have been stored.
    async fn ready(
        &self,
        request: &Request,
        work: impl Future<Output = io::Result<()>>,
        transfer: &Transfer<'_>,
        endpoint: Option<usize>,
    ) -> Result<Fields, Miss> {
        let after_ready = |failure: Failure| match failure.action {
            // READY always takes a used connection, so a retry that costs no attempt would repeat for ever.
            RetryAction::Reconnect | RetryAction::Elsewhere => Miss::Failed(Failure::unanswered(failure.error)),
            _ => Miss::Failed(Failure { maybe_applied: true, ..failure }),
        };
        let path = self.book_for(transfer, endpoint).await;
        match select(pin!(control(&self.sender, request, path, false, transfer.trace)), pin!(work)).await {
            Either::Left((answer, work)) => {
                let answer = answer.map_err(after_ready)?;
                // A server may close its queue pair before its last acknowledgement is out, and then none will come.
                if proves_arrival(&answer, transfer.request) {
                    return Ok(answer);
                }
                let silent = |_| {
                    Miss::Failed(Failure::unanswered(Error::new(
                        ErrorKind::Rdma,
                        "the server reported a transfer that the NIC never saw",
                    )))
                };
                timeout(self.sender.stall_timeout(), work).await.map_err(silent)?.map_err(Miss::interrupted)?;
                Ok(answer)
            }
            Either::Right((worked, answer)) => {
                worked.map_err(Miss::interrupted)?;
                answer.await.map_err(after_ready)
            }
        }
    }
}

/// Until READY, nothing can have been stored.
fn harmless(failure: Failure) -> Miss {
    Miss::from(Failure { maybe_applied: false, ..failure })
}

/// A session never tells the server the checksum of a PUT, so only the bytes can have given it.
fn proves_arrival(answer: &Fields, request: &Request) -> bool {
    let algorithm = ChecksumAlgorithm::Crc64Nvme;
    let sent = request.headers.get(algorithm.header()).and_then(|text| Checksum::parse(algorithm, text));
    request.method == Method::Put && sent.is_some() && sent == session::checksum(answer)
}

async fn control(
    sender: &Sender,
    request: &Request,
    path: Option<Box<PathLease>>,
    fresh: bool,
    trace: &Trace,
) -> Result<Fields, Failure> {
    let (head, reply) = sender.send(request, path, fresh, trace).await?;
    // The headers say it all. Reading the body only saves the connection.
    let _ = reply.collect(ERROR_BODY_MAX_BYTES, sender.pool(), trace).await;
    Ok(head.fields)
}

/// Cancels a session that did not reach its end, since a server would keep it for up to 100 s and has few.
struct OpenSession {
    sender: Arc<Sender>,
    id: String,
    offer: Offer,
    endpoint: Option<usize>,
    /// `None` once the session has ended by itself.
    cancel: Option<Request>,
    /// The session's turn, and what keeps the client from counting as idle.
    held: [Arc<dyn Any>; 2],
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        let Some(cancel) = self.cancel.take().filter(|_| Handle::current().is_some()) else { return };
        let (sender, held) = (Arc::clone(&self.sender), self.held.clone());
        let purpose = Purpose { endpoint: self.endpoint, ..Purpose::default() };
        spawn(async move {
            let (_held, trace) = (held, Trace::default());
            let cancelling =
                async { control(&sender, &cancel, sender.book(purpose, &trace).await, false, &trace).await };
            let _ = timeout(CANCEL_TIMEOUT, cancelling).await;
        })
        .detach();
    }
}

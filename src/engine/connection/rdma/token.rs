//! The dialects of one request, which carries a token: DC, rc-v3 and v1. The client is passive, and only the reply
//! tells how the transfer went.

use super::{Miss, RdmaSender, Receipt, Transfer};
use crate::protocol::http::Method;
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::rdma::reply::Verdict;
use crate::protocol::rdma::token::{DIAL_TOKEN_HEADER, DcToken, DialToken, QueuePairToken, TOKEN_HEADER};
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::payload::Payload;
use futures_util::future::{Either, select};
use objring_runtime::rdma::{Address, Device, Lease, Remote};
use std::io;
use std::pin::pin;

impl RdmaSender {
    pub(super) async fn send_with_token(
        &self,
        transfer: &Transfer<'_>,
        device: &Device,
        lease: &Lease,
    ) -> Result<Receipt, Miss> {
        let (name, token) = self.make_token(transfer.dialect, device, lease).await.map_err(Miss::unprepared)?;
        let mut request = transfer.request.clone().header(name, token).body(Payload::default(), false);
        if transfer.dialect == Dialect::V1
            && request.method == Method::Put
            && request.headers.get("content-type").is_none()
        {
            request.headers.set("content-type", "application/octet-stream");
        }
        let path = self.book_for(transfer, None).await;
        let sending = pin!(self.sender.send(&request, path, transfer.fresh_connection, transfer.trace));
        let (head, reply) = match select(sending, pin!(lease.failure())).await {
            Either::Left((answer, _)) => answer?,
            Either::Right((cause, _)) => return Err(Miss::interrupted(cause)),
        };

        let text = |name: &str| head.fields.get(name).map(str::to_owned);
        let verdict = Verdict::of(transfer.dialect, &head.fields, transfer.len);
        // Any other verdict may come with the object as its body, which is not worth reading here.
        let bodiless = (verdict == Verdict::Moved || reply.is_done())
            && reply.collect(0, self.sender.pool(), transfer.trace).await.is_ok();
        match verdict {
            Verdict::Moved if bodiless => Ok(Receipt {
                etag: text("etag"),
                version_id: text("x-amz-version-id"),
                checksum: text(ChecksumAlgorithm::Crc64Nvme.header())
                    .and_then(|value| Checksum::parse(ChecksumAlgorithm::Crc64Nvme, &value)),
                fields: Some(head.fields),
            }),
            Verdict::Moved => Err(Miss::Botched("the server claimed an RDMA transfer, and sent a body too".to_owned())),
            Verdict::Declined => Err(Miss::Declined("the server declined".to_owned())),
            Verdict::Ignored => Err(Miss::Botched("the server ignored the token".to_owned())),
            Verdict::Unconfirmed(reason) => Err(Miss::Botched(reason)),
        }
    }

    /// The header that opens the lease's memory to the server.
    pub(super) async fn make_token(
        &self,
        dialect: Dialect,
        device: &Device,
        lease: &Lease,
    ) -> io::Result<(&'static str, String)> {
        let (Address { gid, lid, .. }, port) = (lease.address(None).await?, device.port());
        Ok(match dialect {
            Dialect::Dc => {
                let (target, Remote { address, len, key }) =
                    (lease.dc_target().await?, lease.expose_by_window().await?);
                let len = len.try_into().map_err(io::Error::other)?;
                (TOKEN_HEADER, DcToken { address, len, key, lid, target, gid }.to_string())
            }
            Dialect::RcV3 => {
                let (listener, Remote { address, len, key }) = (lease.listen().await?, lease.expose().await?);
                (DIAL_TOKEN_HEADER, DialToken { listener, key, address, len }.to_string())
            }
            // The server names its queue pair only after the transfer, so this one is never connected.
            Dialect::V1 => {
                let (queue_pair, Remote { address, len, key }) =
                    (lease.open_queue_pair().await?, lease.expose().await?);
                (
                    TOKEN_HEADER,
                    QueuePairToken { reliable: true, queue_pair, gid, key, address, len, port, lid }.to_string(),
                )
            }
            Dialect::RcV2 => unreachable!("it has sessions"),
        })
    }
}

//! One attempt to move bytes by RDMA, in any dialect. Whatever happens, access is revoked before it returns.

mod devices;
mod register;
mod session;
mod token;
mod transfer;

pub(crate) use devices::Devices;
pub(crate) use transfer::{Miss, Receipt, Transfer};

use super::Sender;
use crate::endpoint::{LinkStats, PathLease, Purpose};
use crate::protocol::http::Method;
use crate::protocol::rdma::dialect::Dialect;
use crate::{Error, ErrorKind, Result};
use objring_runtime::rdma::{Device, Lease, Memory};
use std::any::Any;
use std::sync::{Arc, Mutex};
use tokio::sync::Semaphore;

/// A smaller transfer, such as a probe, does not wait while the devices are being measured.
const PART_MIN_BYTES: u64 = 64 << 10;

/// The RDMA side of a [`Sender`].
pub(crate) struct RdmaSender {
    sender: Arc<Sender>,
    devices: Devices,
    /// Keep within what servers allow one client.
    session_turns: Arc<Semaphore>,
    token_turns: Arc<Semaphore>,
    /// The GID of the last rc-v2 server whose family was not the one that we offered.
    unlike_server: Mutex<Option<[u8; 16]>>,
}

impl RdmaSender {
    pub(crate) fn new(sender: Arc<Sender>, devices: Devices) -> RdmaSender {
        let turns = |dialect: Dialect| Arc::new(Semaphore::new(dialect.transfers_max()));
        let (session_turns, token_turns) = (turns(Dialect::RcV2), turns(Dialect::Dc));
        RdmaSender { sender, devices, session_turns, token_turns, unlike_server: Mutex::default() }
    }

    /// The device that would carry `memory` now. For a GPU's, that is the nearest on PCIe that works.
    fn device_for(&self, memory: &Memory) -> &Device {
        self.devices.best_for(memory)
    }

    pub(crate) fn stats(&self) -> Vec<LinkStats> {
        self.devices.stats()
    }

    /// Lends `memory` to the NIC for one attempt. The outer error is for memory that could not be taken back.
    pub(crate) async fn send(
        &self,
        transfer: &Transfer<'_>,
        memory: Memory,
    ) -> Result<(Memory, Result<Receipt, Miss>)> {
        let turns = if transfer.dialect == Dialect::RcV2 { &self.session_turns } else { &self.token_turns };
        let turn = transfer.trace.timed(|time| &mut time.admission, Arc::clone(turns).acquire_owned()).await;
        let turn: Arc<dyn Any> = Arc::new(turn.expect("it is never closed"));
        let (fits, reads) = (self.devices.fits(&memory), transfer.request.method == Method::Get);
        let waiting = async {
            let allowance = match self.sender.paths().and_then(|paths| paths.rate_limit()) {
                Some(rate_limit) => Some(rate_limit.save_up(transfer.len, reads).await),
                None => None,
            };
            (allowance, self.devices.take(&fits, transfer.len >= PART_MIN_BYTES).await)
        };
        let (allowance, (device, ticket)) = transfer.trace.timed(|time| &mut time.admission, waiting).await;
        allowance.into_iter().for_each(|allowance| allowance.spend());
        ticket.begin();
        let (lease, on_loss) = (Lease::new(device, memory), Arc::clone(&transfer.on_loss));
        lease.on_loss(move || on_loss());
        let mut outcome = match transfer.dialect {
            Dialect::RcV2 => self.send_in_session(transfer, device, &lease, Arc::clone(&turn)).await,
            _ => self.send_with_token(transfer, device, &lease).await,
        };
        match &mut outcome {
            Ok(_) if reads => ticket.count_received(transfer.len),
            Ok(_) => ticket.count_sent(transfer.len),
            Err(miss) => self.devices.judge(&ticket, &fits, miss),
        }
        if outcome.is_ok() {
            ticket.succeeded();
        }
        drop(ticket);
        Ok((end(lease).await?, outcome))
    }

    /// Takes a path for a request that lasts as long as the transfer, so that its endpoint is weighed by the bytes.
    async fn book_for(&self, transfer: &Transfer<'_>, endpoint: Option<usize>) -> Option<Box<PathLease>> {
        let path = self.sender.book(Purpose { endpoint, ..Purpose::default() }, transfer.trace).await;
        path.inspect(|path| path.ticket.credit(transfer.len))
    }
}

async fn end(lease: Lease) -> Result<Memory> {
    lease.end().await.map_err(|cause| Error::caused(ErrorKind::Rdma, "RDMA failed", cause))
}

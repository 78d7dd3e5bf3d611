//! One connection made through RDMA-CM, from either end. Everything here blocks.
//!
//! librdmacm opens devices for itself, so the queue pair is ours, and is moved through its states from here.

use super::address::Address;
use super::device::Port;
use super::library::RdmaCm;
use super::queue_pair::QueuePair;
use super::sys::*;
use super::{checked, created, set_nonblocking};
use crate::library::c_text;
use socket2::SockAddr;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;

const RESOLVE_TIMEOUT_MS: i32 = 5000;
const RETRIES: u8 = 7;
const READS_IN_FLIGHT: u8 = 16;
/// A lease has one request outstanding at most.
const OWN_READS_IN_FLIGHT: u8 = 1;

/// The descriptor on which one connection's events arrive.
pub(super) struct Channel {
    library: &'static RdmaCm,
    raw: NonNull<rdma_event_channel>,
}

// SAFETY: librdmacm is thread-safe.
unsafe impl Send for Channel {}
// SAFETY: as above.
unsafe impl Sync for Channel {}

pub(super) struct Manager {
    pub(super) channel: Arc<Channel>,
    /// The listener or the dialler.
    id: *mut rdma_cm_id,
    /// The one connection that a listener takes.
    accepted: *mut rdma_cm_id,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Connecting,
    Connected,
    Disconnected,
}

// SAFETY: librdmacm is thread-safe.
unsafe impl Send for Manager {}

impl Manager {
    fn create() -> io::Result<Manager> {
        let library = RdmaCm::get()?;
        // SAFETY: it takes no argument.
        let raw = created(unsafe { (library.rdma_create_event_channel)() }, "rdma_create_event_channel")?;
        let (channel, mut id) = (Arc::new(Channel { library, raw }), ptr::null_mut());
        // SAFETY: the channel outlives the id, and `id` is valid for the write.
        unsafe {
            set_nonblocking(raw.as_ref().fd)?;
            checked(
                (library.rdma_create_id)(raw.as_ptr(), &raw mut id, ptr::null_mut(), RDMA_PS_TCP),
                "rdma_create_id",
            )?;
        }
        Ok(Manager { channel, id, accepted: ptr::null_mut(), stage: Stage::Connecting })
    }

    /// Listens on a free port at the device's own address.
    pub(super) fn listen(own: Address) -> io::Result<(Manager, SocketAddr)> {
        let (mut address, manager) = (own.socket()?, Manager::create()?);
        let (library, bound) = (manager.channel.library, SockAddr::from(address));
        // SAFETY: the id exists, and `bound` outlives the call.
        unsafe {
            checked((library.rdma_bind_addr)(manager.id, bound.as_ptr().cast()), "rdma_bind_addr")?;
            checked((library.rdma_listen)(manager.id, 1), "rdma_listen")?;
            address.set_port(u16::from_be((library.rdma_get_src_port)(manager.id)));
        }
        Ok((manager, address))
    }

    /// Starts to connect. [`Manager::advance`] takes the further steps.
    pub(super) fn dial(own: Address, mut peer: SocketAddr) -> io::Result<Manager> {
        let (own, manager) = (own.socket()?, Manager::create()?);
        if let (SocketAddr::V6(own), SocketAddr::V6(peer)) = (own, &mut peer) {
            peer.set_scope_id(own.scope_id());
        }
        let (from, to, resolve) =
            (SockAddr::from(own), SockAddr::from(peer), manager.channel.library.rdma_resolve_addr);
        // SAFETY: the id exists, and the addresses outlive the call.
        let status = unsafe { resolve(manager.id, from.as_ptr().cast(), to.as_ptr().cast(), RESOLVE_TIMEOUT_MS) };
        checked(status, "rdma_resolve_addr")?;
        Ok(manager)
    }

    /// Asks the peer to disconnect, or answers its request to.
    pub(super) fn disconnect(&self) -> io::Result<()> {
        let id = if self.accepted.is_null() { self.id } else { self.accepted };
        // SAFETY: the id is this manager's own.
        checked(unsafe { (self.channel.library.rdma_disconnect)(id) }, "rdma_disconnect")
    }

    /// Acts on every event that is waiting.
    pub(super) fn advance(&mut self, port: &Port, queue_pair: &QueuePair, access: u32) -> io::Result<()> {
        let library = self.channel.library;
        loop {
            let mut raw = ptr::null_mut();
            // SAFETY: `raw` is valid for the write.
            let status = unsafe { (library.rdma_get_cm_event)(self.channel.raw.as_ptr(), &raw mut raw) };
            match checked(status, "rdma_get_cm_event") {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                other => other?,
            }
            // SAFETY: the event is copied before it is acknowledged, and its private data is never read.
            let event = unsafe {
                let event = *raw;
                (library.rdma_ack_cm_event)(raw);
                event
            };
            self.handle(&event, port, queue_pair, access)?;
        }
    }

    fn handle(&mut self, event: &rdma_cm_event, port: &Port, queue_pair: &QueuePair, access: u32) -> io::Result<()> {
        let library = self.channel.library;
        let (retry_count, rnr_retry_count, qp_num) = (RETRIES, RETRIES, queue_pair.number());
        let mut terms = rdma_conn_param { retry_count, rnr_retry_count, qp_num, ..Default::default() };
        // SAFETY: each id is this manager's own, or came with a request and is then ours to destroy.
        unsafe {
            match event.event {
                // Destroying the id refuses the request.
                RDMA_CM_EVENT_CONNECT_REQUEST if !self.accepted.is_null() => drop((library.rdma_destroy_id)(event.id)),
                RDMA_CM_EVENT_CONNECT_REQUEST => {
                    self.accepted = event.id;
                    terms.responder_resources = event.conn.responder_resources.min(reads_served(port));
                    self.bring_up(event.id, port, queue_pair, access)?;
                    checked((library.rdma_accept)(event.id, &raw mut terms), "rdma_accept")?;
                }
                RDMA_CM_EVENT_ADDR_RESOLVED => {
                    checked((library.rdma_resolve_route)(self.id, RESOLVE_TIMEOUT_MS), "rdma_resolve_route")?
                }
                RDMA_CM_EVENT_ROUTE_RESOLVED => {
                    terms.initiator_depth = OWN_READS_IN_FLIGHT;
                    checked((library.rdma_connect)(self.id, &raw mut terms), "rdma_connect")?;
                }
                RDMA_CM_EVENT_CONNECT_RESPONSE => {
                    self.bring_up(self.id, port, queue_pair, access)?;
                    checked((library.rdma_establish)(self.id), "rdma_establish")?;
                    self.stage = Stage::Connected;
                }
                RDMA_CM_EVENT_ESTABLISHED => self.stage = Stage::Connected,
                // A server hangs up when it has done, and versitygw waits 5 s for our answer before it says over HTTP
                // how it went. If it was we who hung up, there is nothing to answer.
                RDMA_CM_EVENT_DISCONNECTED => {
                    self.stage = Stage::Disconnected;
                    let _ = self.disconnect();
                }
                RDMA_CM_EVENT_TIMEWAIT_EXIT => {}
                // Only a hint, as after the failover of a bond.
                RDMA_CM_EVENT_ADDR_CHANGE => {}
                other => {
                    let name = c_text((library.rdma_event_str)(other));
                    return Err(io::Error::other(format!(
                        "the RDMA connection failed: {name} (status {})",
                        event.status
                    )));
                }
            }
        }
        Ok(())
    }

    /// Takes the queue pair to RTS on the path that was negotiated, with our own rights and class of service.
    fn bring_up(&self, id: *mut rdma_cm_id, port: &Port, queue_pair: &QueuePair, access: u32) -> io::Result<()> {
        for qp_state in [IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS] {
            let (mut attributes, mut mask) = (ibv_qp_attr { qp_state, ..Default::default() }, 0);
            // SAFETY: the id is this manager's, and both pointers are valid for their writes.
            let status = unsafe { (self.channel.library.rdma_init_qp_attr)(id, &raw mut attributes, &raw mut mask) };
            checked(status, "rdma_init_qp_attr")?;
            attributes.qp_access_flags = access;
            // Before the accept these are the peer's wishes, which may be more than this device can do.
            attributes.max_dest_rd_atomic = attributes.max_dest_rd_atomic.min(reads_served(port));
            attributes.max_rd_atomic = attributes.max_rd_atomic.min(OWN_READS_IN_FLIGHT);
            attributes.ah_attr.grh.traffic_class = port.settings.traffic_class;
            attributes.ah_attr.sl = port.settings.service_level;
            queue_pair.modify(attributes, mask)?;
        }
        Ok(())
    }
}

fn reads_served(port: &Port) -> u8 {
    port.context.reads_served_max.min(READS_IN_FLIGHT)
}

impl Drop for Manager {
    fn drop(&mut self) {
        for id in [self.accepted, self.id].into_iter().filter(|id| !id.is_null()) {
            // SAFETY: the id is ours, and every event that was read for it has been acknowledged.
            unsafe { (self.channel.library.rdma_destroy_id)(id) };
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor until it is destroyed.
        unsafe { BorrowedFd::borrow_raw(self.raw.as_ref().fd) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: its manager holds it, so the ids are gone.
        unsafe { (self.library.rdma_destroy_event_channel)(self.raw.as_ptr()) };
    }
}

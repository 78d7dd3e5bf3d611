//! A queue pair. Making, connecting and destroying one block; posting does not.

use super::address::Address;
use super::context::Context;
use super::device::Port;
use super::events::Queues;
use super::region::Window;
use super::sys::*;
use super::{checked, created};
use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;

/// A lease has one send and one receive outstanding at most.
const QUEUE_DEPTH: u32 = 2;
/// 4.096 µs times two to this, tried eight times: about a second.
const ACK_TIMEOUT: u8 = 15;
const RETRIES: u8 = 7;
pub(super) const MIN_RNR_TIMER: u8 = 12;

/// The other end of a reliable connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Its queue pair's number.
    pub queue_pair: u32,
    /// The sequence number of the first packet that it sends.
    pub first_packet: u32,
    /// Its GID.
    pub gid: [u8; 16],
    /// Its LID, or zero on Ethernet.
    pub lid: u16,
}

pub(super) struct QueuePair {
    context: &'static Context,
    pub(super) raw: NonNull<ibv_qp>,
    /// The completion queue must outlive it.
    queues: Arc<Queues>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for QueuePair {}
// SAFETY: as above.
unsafe impl Sync for QueuePair {}

impl QueuePair {
    /// A reliable one, still in RESET.
    pub(super) fn create(context: &'static Context, queues: Arc<Queues>) -> io::Result<QueuePair> {
        let cap = ibv_qp_cap {
            max_send_wr: QUEUE_DEPTH,
            max_recv_wr: QUEUE_DEPTH,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        };
        let (send_cq, recv_cq) = (queues.raw(), queues.raw());
        let mut attributes = ibv_qp_init_attr { send_cq, recv_cq, cap, qp_type: IBV_QPT_RC, ..Default::default() };
        // SAFETY: the domain and the completion queue outlive the queue pair.
        let raw = created(
            unsafe { (context.verbs.ibv_create_qp)(context.domain.as_ptr(), &raw mut attributes) },
            "ibv_create_qp",
        )?;
        Ok(QueuePair { context, raw, queues })
    }

    /// # Safety
    /// `raw` must be a queue pair of `context` that nothing else will destroy.
    pub(super) unsafe fn adopt(context: &'static Context, raw: NonNull<ibv_qp>, queues: Arc<Queues>) -> QueuePair {
        QueuePair { context, raw, queues }
    }

    pub(super) fn number(&self) -> u32 {
        // SAFETY: the queue pair exists.
        unsafe { (*self.raw.as_ptr()).qp_num }
    }

    pub(super) fn initialise(&self, port: &Port, access: u32) -> io::Result<()> {
        let attributes = ibv_qp_attr {
            qp_state: IBV_QPS_INIT,
            port_num: port.number,
            qp_access_flags: access,
            ..Default::default()
        };
        self.modify(attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
    }

    /// The MTU is not negotiated: each end takes its own port's.
    pub(super) fn connect(&self, port: &Port, own: Address, peer: Peer, first_packet: u32) -> io::Result<()> {
        let receiving = ibv_qp_attr {
            qp_state: IBV_QPS_RTR,
            path_mtu: own.mtu,
            dest_qp_num: peer.queue_pair,
            rq_psn: peer.first_packet,
            max_dest_rd_atomic: 1,
            min_rnr_timer: MIN_RNR_TIMER,
            ah_attr: port.path(own, peer.gid, peer.lid),
            ..Default::default()
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        self.modify(receiving, IBV_QP_STATE | path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)?;
        let sending = ibv_qp_attr {
            qp_state: IBV_QPS_RTS,
            sq_psn: first_packet,
            timeout: ACK_TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: RETRIES,
            max_rd_atomic: 1,
            ..Default::default()
        };
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.modify(sending, IBV_QP_STATE | retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }

    /// Stops its work. One that refuses was never started, or belongs to a device that is gone.
    pub(super) fn halt(&self) {
        let _ = self.modify(ibv_qp_attr { qp_state: IBV_QPS_ERR, ..Default::default() }, IBV_QP_STATE);
    }

    /// Takes it back to how it was made. It keeps its number.
    pub(super) fn reset(&self) -> io::Result<()> {
        self.modify(ibv_qp_attr { qp_state: IBV_QPS_RESET, ..Default::default() }, IBV_QP_STATE)
    }

    pub(super) fn modify(&self, mut attributes: ibv_qp_attr, mask: u32) -> io::Result<()> {
        // SAFETY: the queue pair exists, and `attributes` outlives the call.
        checked(
            unsafe { (self.context.verbs.ibv_modify_qp)(self.raw.as_ptr(), &raw mut attributes, mask) },
            "ibv_modify_qp",
        )
    }

    /// # Safety
    /// The memory that `request` names must be the NIC's until this queue pair is destroyed.
    pub(super) unsafe fn post_send(&self, mut request: ibv_send_wr) -> io::Result<()> {
        let (post, mut refused) =
            (self.context.header().ops.post_send.ok_or(io::ErrorKind::Unsupported)?, ptr::null_mut());
        // SAFETY: as the caller promises. The request itself is copied during the call.
        checked(unsafe { post(self.raw.as_ptr(), &raw mut request, &raw mut refused) }, "ibv_post_send")
    }

    /// Posts the bind of a type 1 window, which gives the window a new key.
    ///
    /// # Safety
    /// The memory must be the NIC's until the window is released.
    pub(super) unsafe fn post_bind(&self, window: &Window, bind_info: ibv_mw_bind_info) -> io::Result<()> {
        let bind = self.context.header().ops.bind_mw.ok_or(io::ErrorKind::Unsupported)?;
        let mut request = ibv_mw_bind { wr_id: 0, send_flags: IBV_SEND_SIGNALED, bind_info };
        // SAFETY: as the caller promises. The request itself is copied during the call.
        checked(unsafe { bind(self.raw.as_ptr(), window.raw.as_ptr(), &raw mut request) }, "ibv_bind_mw")
    }

    /// Posts a receive with no memory, which only a write's immediate value can complete.
    pub(super) fn post_empty_receive(&self, wr_id: u64) -> io::Result<()> {
        let (post, mut refused) =
            (self.context.header().ops.post_recv.ok_or(io::ErrorKind::Unsupported)?, ptr::null_mut());
        let mut request = ibv_recv_wr { wr_id, ..Default::default() };
        // SAFETY: the request names no memory.
        checked(unsafe { post(self.raw.as_ptr(), &raw mut request, &raw mut refused) }, "ibv_post_recv")
    }

    /// When this has succeeded, none of its work touches memory any more.
    pub(super) fn destroy(self) -> io::Result<()> {
        // SAFETY: this consumes the only pointer. Events are acknowledged as they are read, so it does not hang.
        let destroyed = checked(unsafe { (self.context.verbs.ibv_destroy_qp)(self.raw.as_ptr()) }, "ibv_destroy_qp");
        destroyed.inspect_err(|_| std::mem::forget(self.queues))
    }
}

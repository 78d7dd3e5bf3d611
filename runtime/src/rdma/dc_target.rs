//! The DC target that a cuObject server connects to. One serves a whole port, and mlx5 alone has them.

use super::address::Address;
use super::alarm::{Alarm, Watched};
use super::context::Context;
use super::created;
use super::device::Port;
use super::events::Queues;
use super::library::Mlx5;
use super::queue_pair::{MIN_RNR_TIMER, QueuePair};
use super::sys::*;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

pub(super) struct DcTarget {
    context: &'static Context,
    /// `None` until it is made.
    queue_pair: Option<QueuePair>,
    /// A target must have one, though nothing is ever posted to it.
    shared_receives: NonNull<ibv_srq>,
    alarm: Alarm,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for DcTarget {}
// SAFETY: as above.
unsafe impl Sync for DcTarget {}

impl DcTarget {
    pub(super) fn create(port: &Port, own: Address) -> io::Result<DcTarget> {
        let (context, mlx5) = (port.context, Mlx5::get()?);
        // SAFETY: the context keeps its device.
        if !unsafe { (mlx5.mlx5dv_is_supported)(context.header().device) } {
            return Err(io::Error::new(io::ErrorKind::Unsupported, format!("{} is not an mlx5 device", context.name)));
        }
        let (queues, pd) = (Arc::new(Queues::create(context, 1)?), context.domain.as_ptr());
        let mut receives = ibv_srq_init_attr { max_wr: 1, max_sge: 1, ..Default::default() };
        // SAFETY: the domain is never freed.
        let shared_receives =
            created(unsafe { (context.verbs.ibv_create_srq)(pd, &raw mut receives) }, "ibv_create_srq")?;
        let mut target = DcTarget { context, queue_pair: None, shared_receives, alarm: Alarm::new(context, None) };

        let (send_cq, recv_cq, srq) = (queues.raw(), queues.raw(), shared_receives.as_ptr());
        let (qp_type, comp_mask) = (IBV_QPT_DRIVER, IBV_QP_INIT_ATTR_PD);
        let mut common = ibv_qp_init_attr_ex { send_cq, recv_cq, srq, qp_type, comp_mask, pd, ..Default::default() };
        let dc_init_attr = mlx5dv_dc_init_attr { dc_type: MLX5DV_DCTYPE_DCT, dct_access_key: port.settings.dc_key };
        let mut vendor =
            mlx5dv_qp_init_attr { comp_mask: MLX5DV_QP_INIT_ATTR_MASK_DC.into(), dc_init_attr, ..Default::default() };
        // SAFETY: the queues outlive the queue pair, which is new and ours.
        let queue_pair = target.queue_pair.insert(unsafe {
            let raw = (mlx5.mlx5dv_create_qp)(context.raw.as_ptr(), &raw mut common, &raw mut vendor);
            QueuePair::adopt(context, created(raw, "making a DC target")?, queues)
        });

        // What a server may do is set by each transfer's own region.
        queue_pair.initialise(port, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)?;
        let (path_mtu, ah_attr) = (own.mtu, port.path(own, [0; 16], 0));
        let receiving = ibv_qp_attr {
            qp_state: IBV_QPS_RTR,
            path_mtu,
            ah_attr,
            min_rnr_timer: MIN_RNR_TIMER,
            ..Default::default()
        };
        queue_pair.modify(receiving, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU)?;
        target.alarm.watch(target.watched());
        Ok(target)
    }

    /// A target has its number only once it is ready to receive.
    pub(super) fn number(&self) -> u32 {
        self.queue_pair.as_ref().map_or(0, QueuePair::number)
    }

    pub(super) fn watched(&self) -> Watched {
        Watched::Shared(self.queue_pair.as_ref().map_or(0, |queue_pair| queue_pair.raw.addr().get()))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.alarm.reason().is_some()
    }
}

impl Drop for DcTarget {
    fn drop(&mut self) {
        if self.context.process.has_forked() {
            return;
        }
        if self.queue_pair.take().is_none_or(|queue_pair| queue_pair.destroy().is_ok()) {
            // SAFETY: its only user is gone.
            unsafe { (self.context.verbs.ibv_destroy_srq)(self.shared_receives.as_ptr()) };
        }
    }
}

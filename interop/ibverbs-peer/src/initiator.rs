//! A peer writes and reads objring's memory, as a server does.
//!
//! The `ibverbs` crate posts only sends and receives, so this peer uses the generated bindings beneath it.

use crate::{FIRST_PACKET, IMMEDIATE, assert_holds, destination, gid, open_context, poll_until, source};
use ibverbs_sys::*;
use objring_runtime::rdma::{Arrival, Device, Lease, Peer, Remote};
use std::ffi::CStr;
use std::ptr::null_mut;

pub async fn writes_into_our_window(device: &Device, bytes: &[u8]) {
    let lease = destination(device, bytes.len());
    let (initiator, window) = Initiator::connect(device, &lease).await;
    let arrival = lease.expect_write();
    initiator.carry_out(ibv_wr_opcode::IBV_WR_RDMA_WRITE_WITH_IMM, &mut bytes.to_vec(), window);
    assert_eq!(arrival.await.unwrap(), Arrival { immediate: IMMEDIATE, len: bytes.len() as u32 });
    assert_holds(lease, bytes).await;
}

pub async fn reads_from_our_window(device: &Device, bytes: &[u8]) {
    let (lease, mut received) = (source(device, bytes), vec![0; bytes.len()]);
    let (initiator, window) = Initiator::connect(device, &lease).await;
    initiator.carry_out(ibv_wr_opcode::IBV_WR_RDMA_READ, &mut received, window);
    assert!(received == bytes, "the peer read other bytes");
}

/// Its objects last until the process ends.
struct Initiator(&'static mut ibv_qp);

impl Initiator {
    async fn connect(device: &Device, lease: &Lease) -> (Initiator, Remote) {
        let mut initiator = Initiator::create(device);
        let peer = Peer { queue_pair: initiator.0.qp_num, first_packet: 0, gid: device.gid(), lid: device.lid() };
        initiator.bring_up(device, lease.open_queue_pair().await.unwrap());
        lease.connect(peer, FIRST_PACKET).await.unwrap();
        (initiator, lease.expose_to_peer().await.unwrap())
    }

    fn create(device: &Device) -> Initiator {
        // SAFETY: the device is in the list, since objring opened it. Each result is checked, and nothing is freed.
        unsafe {
            let mut listed = ibv_get_device_list(null_mut());
            while CStr::from_ptr(ibv_get_device_name(*listed)).to_bytes() != device.name().as_bytes() {
                listed = listed.add(1);
            }
            let context = ibv_open_device(*listed);
            assert!(!context.is_null());
            let (domain, queue) = (ibv_alloc_pd(context), ibv_create_cq(context, 4, null_mut(), null_mut(), 0));
            assert!(!domain.is_null() && !queue.is_null());
            let cap = ibv_qp_cap { max_send_wr: 1, max_recv_wr: 1, max_send_sge: 1, ..Default::default() };
            let qp_type = ibv_qp_type::IBV_QPT_RC;
            let mut wanted = ibv_qp_init_attr { send_cq: queue, recv_cq: queue, cap, qp_type, ..Default::default() };
            Initiator(ibv_create_qp(domain, &raw mut wanted).as_mut().unwrap())
        }
    }

    /// With the parameters that hipObject's servers use.
    fn bring_up(&mut self, device: &Device, dest_qp_num: u32) {
        use ibv_qp_attr_mask as Mask;
        let (port_num, sgid_index) = (device.port(), open_context(device).1 as u8);
        let grh = ibv_global_route { dgid: gid(device), sgid_index, hop_limit: 64, ..Default::default() };
        let all = ibv_qp_attr {
            port_num,
            path_mtu: IBV_MTU_4096,
            dest_qp_num,
            rq_psn: FIRST_PACKET,
            ah_attr: ibv_ah_attr { grh, is_global: 1, port_num, ..Default::default() },
            max_dest_rd_atomic: 1,
            max_rd_atomic: 1,
            min_rnr_timer: 12,
            timeout: 14,
            retry_cnt: 7,
            rnr_retry: 7,
            ..Default::default()
        };
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN | Mask::IBV_QP_RQ_PSN;
        let retries = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY;
        for (qp_state, mask) in [
            (ibv_qp_state::IBV_QPS_INIT, Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS),
            (ibv_qp_state::IBV_QPS_RTR, path | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER),
            (ibv_qp_state::IBV_QPS_RTS, retries | Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_MAX_QP_RD_ATOMIC),
        ] {
            let (mut attributes, mask) = (ibv_qp_attr { qp_state, ..all }, mask | Mask::IBV_QP_STATE);
            // SAFETY: the queue pair exists, and `attributes` outlives the call.
            assert_eq!(unsafe { ibv_modify_qp(self.0, &raw mut attributes, mask.0 as i32) }, 0);
        }
    }

    fn carry_out(self, opcode: ibv_wr_opcode::Type, memory: &mut [u8], remote: Remote) {
        let (start, access) = (memory.as_mut_ptr(), ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 as i32);
        let send_flags = ibv_send_flags::IBV_SEND_SIGNALED.0;
        let mut request = ibv_send_wr { opcode, send_flags, num_sge: 1, ..Default::default() };
        request.__bindgen_anon_1.imm_data = IMMEDIATE.to_be();
        request.wr.rdma.remote_addr = remote.address;
        request.wr.rdma.rkey = remote.key;
        // SAFETY: the memory is borrowed until the request has completed and its region is gone.
        unsafe {
            let region = ibv_reg_mr(self.0.pd, start.cast(), memory.len(), access).as_mut().unwrap();
            let mut piece = ibv_sge { addr: start as u64, length: memory.len() as u32, lkey: region.lkey };
            request.sg_list = &raw mut piece;
            let (calls, mut done) = (&(*self.0.context).ops, ibv_wc::default());
            assert_eq!(calls.post_send.unwrap()(self.0, &raw mut request, &mut null_mut()), 0);
            poll_until(|| (calls.poll_cq.unwrap()(self.0.send_cq, 1, &raw mut done) == 1).then_some(()));
            assert_eq!((ibv_dereg_mr(region), done.error()), (0, None));
        }
    }
}

//! The C structures and constants of rdma-core that are used here, under their C names.
//!
//! Structures that only the library allocates end at the last field that is read. Enums are plain integers, since a
//! newer library may return values unknown here. A test compares all of this with the C headers.
#![allow(non_camel_case_types, missing_docs)]

use std::ffi::{c_int, c_void};

/// Declares structures for which all zeroes is the default.
macro_rules! zeroable {
    ($($(#[$attribute:meta])* struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy)]
        $(#[$attribute])*
        pub struct $name { $(pub $field: $type),* }

        impl Default for $name {
            fn default() -> $name {
                // SAFETY: every field is an integer, a raw pointer or an optional function.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}

pub type ibv_device = c_void;
pub type ibv_pd = c_void;
pub type ibv_cq = c_void;
pub type ibv_srq = c_void;
pub type rdma_cm_id = c_void;

zeroable! {
    struct ibv_context { device: *mut ibv_device, ops: ibv_context_ops, cmd_fd: c_int, async_fd: c_int }
    /// These calls are inline in the header, and so not exported.
    struct ibv_context_ops {
        _before_alloc_mw: [usize; 7],
        alloc_mw: Option<unsafe extern "C" fn(*mut ibv_pd, u32) -> *mut ibv_mw>,
        bind_mw: Option<unsafe extern "C" fn(*mut ibv_qp, *mut ibv_mw, *mut ibv_mw_bind) -> c_int>,
        dealloc_mw: Option<unsafe extern "C" fn(*mut ibv_mw) -> c_int>,
        _create_cq: usize,
        poll_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int>,
        _before_post_send: [usize; 12],
        post_send: Option<unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int>,
        post_recv: Option<unsafe extern "C" fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int>,
        _rest: [usize; 5],
    }
    struct ibv_device_attr { _before: [u64; 12], vendor_id: u32, _between: [u32; 11], max_qp_rd_atom: c_int, _rest: [u32; 21] }
    struct ibv_port_attr {
        state: u32, max_mtu: u32, active_mtu: u32, gid_tbl_len: c_int, port_cap_flags: u32, max_msg_sz: u32,
        bad_pkey_cntr: u32, qkey_viol_cntr: u32, pkey_tbl_len: u16, lid: u16, _between: [u8; 10], link_layer: u8,
        // With room for what later releases have added.
        _rest: [u8; 17],
    }
    #[repr(align(8))]
    struct ibv_gid { raw: [u8; 16] }
    struct ibv_gid_entry { gid: ibv_gid, gid_index: u32, port_num: u32, gid_type: u32, ndev_ifindex: u32 }
    struct ibv_async_event { element: ibv_event_element, event_type: u32 }
    struct ibv_comp_channel { context: *mut ibv_context, fd: c_int }
    struct ibv_mr { context: *mut ibv_context, pd: *mut ibv_pd, addr: *mut c_void, length: usize, handle: u32, lkey: u32, rkey: u32 }
    struct ibv_mw { context: *mut ibv_context, pd: *mut ibv_pd, rkey: u32 }
    struct ibv_qp {
        context: *mut ibv_context, qp_context: *mut c_void, pd: *mut ibv_pd, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq,
        srq: *mut ibv_srq, handle: u32, qp_num: u32,
    }
    struct ibv_wc {
        wr_id: u64, status: u32, opcode: u32, vendor_err: u32, byte_len: u32, imm_data: u32, qp_num: u32, src_qp: u32,
        wc_flags: u32, pkey_index: u16, slid: u16, sl: u8, dlid_path_bits: u8,
    }
    struct ibv_qp_cap { max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32 }
    struct ibv_qp_init_attr {
        qp_context: *mut c_void, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq, srq: *mut ibv_srq, cap: ibv_qp_cap,
        qp_type: u32, sq_sig_all: c_int,
    }
    struct ibv_qp_init_attr_ex {
        qp_context: *mut c_void, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq, srq: *mut ibv_srq, cap: ibv_qp_cap,
        qp_type: u32, sq_sig_all: c_int, comp_mask: u32, pd: *mut ibv_pd, _rest: [u64; 8],
    }
    struct ibv_srq_init_attr { srq_context: *mut c_void, max_wr: u32, max_sge: u32, srq_limit: u32 }
    struct ibv_global_route { dgid: ibv_gid, flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8 }
    struct ibv_ah_attr { grh: ibv_global_route, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8, port_num: u8 }
    struct ibv_qp_attr {
        qp_state: u32, cur_qp_state: u32, path_mtu: u32, path_mig_state: u32, qkey: u32, rq_psn: u32, sq_psn: u32,
        dest_qp_num: u32, qp_access_flags: u32, cap: ibv_qp_cap, ah_attr: ibv_ah_attr, alt_ah_attr: ibv_ah_attr,
        pkey_index: u16, alt_pkey_index: u16, en_sqd_async_notify: u8, sq_draining: u8, max_rd_atomic: u8,
        max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8,
        alt_port_num: u8, alt_timeout: u8, rate_limit: u32,
    }
    struct ibv_sge { addr: u64, length: u32, lkey: u32 }
    struct ibv_mw_bind_info { mr: *mut ibv_mr, addr: u64, length: u64, mw_access_flags: u32 }
    struct ibv_mw_bind { wr_id: u64, send_flags: u32, bind_info: ibv_mw_bind_info }
    /// With the `rdma` and `bind_mw` members of its unions written out.
    struct ibv_send_wr {
        wr_id: u64, next: *mut ibv_send_wr, sg_list: *mut ibv_sge, num_sge: c_int, opcode: u32, send_flags: u32,
        imm_data: u32, remote_addr: u64, rkey: u32, _other_operations: [u32; 7], mw: *mut ibv_mw, mw_rkey: u32,
        bind_info: ibv_mw_bind_info,
    }
    struct ibv_recv_wr { wr_id: u64, next: *mut ibv_recv_wr, sg_list: *mut ibv_sge, num_sge: c_int }

    struct rdma_event_channel { fd: c_int }
    struct rdma_conn_param {
        private_data: *const c_void, private_data_len: u8, responder_resources: u8, initiator_depth: u8, flow_control: u8,
        retry_count: u8, rnr_retry_count: u8, srq: u8, qp_num: u32,
    }
    struct rdma_cm_event { id: *mut rdma_cm_id, listen_id: *mut rdma_cm_id, event: u32, status: c_int, conn: rdma_conn_param }

    struct mlx5dv_dc_init_attr { dc_type: u32, dct_access_key: u64 }
    struct mlx5dv_qp_init_attr { comp_mask: u64, create_flags: u32, dc_init_attr: mlx5dv_dc_init_attr, send_ops_flags: u64 }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union ibv_event_element {
    pub object: *mut c_void,
    pub port_num: c_int,
}

macro_rules! constants {
    ($($name:ident = $value:expr),* $(,)?) => {
        $(pub const $name: u32 = $value;)*
        /// Every constant with its name, for the comparison with the headers.
        pub const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    IBV_PORT_ACTIVE = 4, IBV_LINK_LAYER_ETHERNET = 2, IBV_GID_TYPE_ROCE_V2 = 2,
    IBV_ACCESS_LOCAL_WRITE = 1, IBV_ACCESS_REMOTE_WRITE = 2, IBV_ACCESS_REMOTE_READ = 4, IBV_ACCESS_MW_BIND = 16,
    IBV_ACCESS_RELAXED_ORDERING = 1 << 20, IBV_FORK_ENABLED = 1, IBV_FORK_UNNEEDED = 2,
    IBV_MW_TYPE_1 = 1, IBV_MW_TYPE_2 = 2, IBV_QPT_RC = 2, IBV_QPT_DRIVER = 0xff, IBV_QP_INIT_ATTR_PD = 1,
    IBV_QPS_RESET = 0, IBV_QPS_INIT = 1, IBV_QPS_RTR = 2, IBV_QPS_RTS = 3, IBV_QPS_ERR = 6,
    IBV_QP_STATE = 1, IBV_QP_ACCESS_FLAGS = 1 << 3, IBV_QP_PKEY_INDEX = 1 << 4, IBV_QP_PORT = 1 << 5, IBV_QP_AV = 1 << 7,
    IBV_QP_PATH_MTU = 1 << 8, IBV_QP_TIMEOUT = 1 << 9, IBV_QP_RETRY_CNT = 1 << 10, IBV_QP_RNR_RETRY = 1 << 11,
    IBV_QP_RQ_PSN = 1 << 12, IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13, IBV_QP_MIN_RNR_TIMER = 1 << 15, IBV_QP_SQ_PSN = 1 << 16,
    IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17, IBV_QP_DEST_QPN = 1 << 20,
    IBV_WR_RDMA_WRITE = 0, IBV_WR_RDMA_WRITE_WITH_IMM = 1, IBV_WR_RDMA_READ = 4, IBV_WR_BIND_MW = 8, IBV_SEND_SIGNALED = 2,
    IBV_WC_SUCCESS = 0, IBV_WC_RECV_RDMA_WITH_IMM = 129,
    IBV_EVENT_CQ_ERR = 0, IBV_EVENT_QP_FATAL = 1, IBV_EVENT_QP_REQ_ERR = 2, IBV_EVENT_QP_ACCESS_ERR = 3,
    IBV_EVENT_DEVICE_FATAL = 8, IBV_EVENT_PORT_ACTIVE = 9, IBV_EVENT_PORT_ERR = 10, IBV_EVENT_LID_CHANGE = 11,
    IBV_EVENT_GID_CHANGE = 18,
    RDMA_PS_TCP = 0x106,
    RDMA_CM_EVENT_ADDR_RESOLVED = 0, RDMA_CM_EVENT_ROUTE_RESOLVED = 2, RDMA_CM_EVENT_CONNECT_REQUEST = 4,
    RDMA_CM_EVENT_CONNECT_RESPONSE = 5, RDMA_CM_EVENT_ESTABLISHED = 9, RDMA_CM_EVENT_DISCONNECTED = 10,
    RDMA_CM_EVENT_ADDR_CHANGE = 14, RDMA_CM_EVENT_TIMEWAIT_EXIT = 15,
    MLX5DV_QP_INIT_ATTR_MASK_DC = 2, MLX5DV_DCTYPE_DCT = 1,
}

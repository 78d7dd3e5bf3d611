//! Our structures, constants and function types are those of the C headers.
//!
//! Each fact becomes a static assertion for the C compiler. The source text shows that none was left out.

use objring_runtime::rdma::sys::*;
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

const STRUCTURES: &str = include_str!("../../src/rdma/sys.rs");
const FUNCTIONS: &str = include_str!("../../src/rdma/library.rs");
const PRELUDE: &str = "#include <stddef.h>
#include <infiniband/verbs.h>
#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>
";

struct Layout {
    name: &'static str,
    c_type: &'static str,
    /// How our size compares with C's: ours is a prefix where only the library allocates.
    relation: &'static str,
    size: usize,
    align: usize,
    /// Our name, C's path, the offset and the size.
    fields: Vec<(&'static str, &'static str, usize, usize)>,
}

fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! layouts {
    ($($kind:ident $name:ident $relation:tt { $($field:ident $(= $path:literal)?)* })*) => {
        vec![$(Layout {
            name: stringify!($name),
            c_type: concat!(stringify!($kind), " ", stringify!($name)),
            relation: stringify!($relation),
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: vec![$((
                stringify!($field),
                [$($path,)? stringify!($field)][0],
                offset_of!($name, $field),
                size_of_field(|whole: &$name| &whole.$field),
            )),*],
        }),*]
    };
}

fn layouts() -> Vec<Layout> {
    layouts! {
        struct ibv_context <= { device ops cmd_fd async_fd }
        struct ibv_context_ops == { alloc_mw bind_mw dealloc_mw poll_cq req_notify_cq post_send post_recv }
        struct ibv_device_attr == { vendor_id max_qp_rd_atom }
        struct ibv_port_attr >= {
            state max_mtu active_mtu gid_tbl_len port_cap_flags max_msg_sz bad_pkey_cntr qkey_viol_cntr pkey_tbl_len
            lid link_layer
        }
        union ibv_gid == { raw }
        struct ibv_gid_entry == { gid gid_index port_num gid_type ndev_ifindex }
        struct ibv_async_event == { element event_type }
        struct ibv_comp_channel <= { context fd }
        struct ibv_mr == { context pd addr length handle lkey rkey }
        struct ibv_mw <= { context pd rkey }
        struct ibv_qp <= { context qp_context pd send_cq recv_cq srq handle qp_num }
        struct ibv_wc == {
            wr_id status opcode vendor_err byte_len imm_data qp_num src_qp wc_flags pkey_index slid sl dlid_path_bits
        }
        struct ibv_qp_cap == { max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data }
        struct ibv_qp_init_attr == { qp_context send_cq recv_cq srq cap qp_type sq_sig_all }
        struct ibv_qp_init_attr_ex >= { qp_context send_cq recv_cq srq cap qp_type sq_sig_all comp_mask pd }
        struct ibv_srq_init_attr == {
            srq_context max_wr = "attr.max_wr" max_sge = "attr.max_sge" srq_limit = "attr.srq_limit"
        }
        struct ibv_global_route == { dgid flow_label sgid_index hop_limit traffic_class }
        struct ibv_ah_attr == { grh dlid sl src_path_bits static_rate is_global port_num }
        struct ibv_qp_attr == {
            qp_state cur_qp_state path_mtu path_mig_state qkey rq_psn sq_psn dest_qp_num qp_access_flags cap ah_attr
            alt_ah_attr pkey_index alt_pkey_index en_sqd_async_notify sq_draining max_rd_atomic max_dest_rd_atomic
            min_rnr_timer port_num timeout retry_cnt rnr_retry alt_port_num alt_timeout rate_limit
        }
        struct ibv_sge == { addr length lkey }
        struct ibv_mw_bind_info == { mr addr length mw_access_flags }
        struct ibv_mw_bind == { wr_id send_flags bind_info }
        struct ibv_send_wr == {
            wr_id next sg_list num_sge opcode send_flags imm_data remote_addr = "wr.rdma.remote_addr"
            rkey = "wr.rdma.rkey" mw = "bind_mw.mw" mw_rkey = "bind_mw.rkey" bind_info = "bind_mw.bind_info"
        }
        struct ibv_recv_wr == { wr_id next sg_list num_sge }
        struct rdma_event_channel == { fd }
        struct rdma_conn_param == {
            private_data private_data_len responder_resources initiator_depth flow_control retry_count rnr_retry_count
            srq qp_num
        }
        struct rdma_cm_event <= { id listen_id event status conn = "param.conn" }
        struct mlx5dv_dc_init_attr == { dc_type dct_access_key }
        struct mlx5dv_qp_init_attr == { comp_mask create_flags dc_init_attr send_ops_flags }
    }
}

fn assert_true_in_c(facts: &[String]) {
    let assertions: String = facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")).collect();
    let mut compiler = Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all((PRELUDE.to_owned() + &assertions).as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "the compiler disagrees");
}

#[test]
fn every_field_is_compared() {
    let code: String = STRUCTURES.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let declared = code.split("    struct ").skip(1).map(|declaration| {
        let (name, body) = declaration.split_once('}').unwrap().0.split_once(" {").unwrap();
        let fields = body.split_whitespace().filter_map(|word| word.strip_suffix(':'));
        (name, fields.filter(|field| !field.starts_with('_')).collect::<Vec<_>>())
    });
    let compared =
        layouts().into_iter().map(|layout| (layout.name, layout.fields.iter().map(|field| field.0).collect()));
    assert_eq!(declared.collect::<Vec<_>>(), compared.collect::<Vec<_>>());
}

#[test]
#[ignore = "needs cc, libibverbs-dev and librdmacm-dev"]
fn structures_and_constants() {
    let mut facts: Vec<String> = CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")).collect();
    for Layout { c_type, relation, size, align, fields, .. } in layouts() {
        facts.push(format!("{size} {relation} sizeof({c_type}) && {align} == _Alignof({c_type})"));
        for (_, path, offset, size) in fields {
            facts.push(format!("offsetof({c_type}, {path}) == {offset} && sizeof((({c_type} *)0)->{path}) == {size}"));
        }
    }
    assert_true_in_c(&facts);
}

/// The ways in which a header may spell one of our types. An enum counts as an unsigned integer.
fn spellings(rust: &str) -> Vec<String> {
    let pointee = rust.strip_prefix("*mut ").or(rust.strip_prefix("*const "));
    let names: &[&str] = match (rust, pointee) {
        ("*const c_void", _) => &["struct sockaddr *"],
        ("*const c_char", _) => &["const char *"],
        (_, Some(pointee)) => return spellings(pointee).into_iter().map(|c_type| c_type + " *").collect(),
        // The exported call has an older name for it, and the header casts.
        ("ibv_port_attr", _) => &["struct _compat_ibv_port_attr"],
        ("" | "c_void", _) => &["void"],
        ("c_int", _) => &["int"],
        ("bool", _) => &["_Bool"],
        ("u8", _) => &["uint8_t"],
        ("u16", _) => &["uint16_t"],
        // Masks are signed in some declarations.
        ("u32", _) => &["uint32_t", "int"],
        ("u64", _) => &["uint64_t"],
        ("usize", _) => &["size_t"],
        _ => return vec![format!("struct {rust}")],
    };
    names.iter().map(|&name| name.to_owned()).collect()
}

/// That `function` has the type in `signature`, which is written as `(A, B) -> R`.
fn has_type(function: &str, signature: &str) -> String {
    let (arguments, result) = signature.strip_prefix('(').unwrap().split_once(')').unwrap();
    let mut lists = vec![Vec::new()];
    for options in arguments.split(", ").map(spellings) {
        let extended =
            |list: &Vec<String>| options.iter().map(|next| [list, &[next.clone()][..]].concat()).collect::<Vec<_>>();
        lists = lists.iter().flat_map(extended).collect();
    }
    let result = &spellings(result.trim_start_matches(" -> "))[0];
    let matches = |list: &Vec<String>| {
        format!("__builtin_types_compatible_p(__typeof__({function}), {result} ({}))", list.join(", "))
    };
    lists.iter().map(matches).collect::<Vec<_>>().join(" || ")
}

#[test]
#[ignore = "needs cc, libibverbs-dev and librdmacm-dev"]
fn function_types() {
    let exported = FUNCTIONS.lines().filter_map(|line| line.split_once(" fn ")?.1.strip_suffix(';'));
    let exported = exported.map(|line| line.split_at(line.find('(').unwrap())).map(|(name, rest)| has_type(name, rest));
    let inline =
        STRUCTURES.lines().filter_map(|line| line.strip_suffix(">,")?.split_once(": Option<unsafe extern \"C\" fn"));
    let inline = inline.map(|(name, rest)| has_type(&format!("*((struct ibv_context_ops *)0)->{}", name.trim()), rest));
    let facts: Vec<String> = exported.chain(inline).collect();
    assert_eq!(facts.len(), FUNCTIONS.matches(" fn ").count() + STRUCTURES.matches("extern \"C\"").count());
    assert_true_in_c(&facts);
}

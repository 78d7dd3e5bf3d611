//! A dialect is offered only what keeps its meaning there.

use super::request;
use crate::protocol::http::Method::{self, Get, Put};
use crate::protocol::rdma::dialect::Dialect::{Dc, RcV2, RcV3, V1};
use crate::protocol::s3::Request;

fn plain(method: Method) -> Request {
    request(method, "bkt", "obj")
}

#[test]
fn rc_v2_carries_no_condition_and_no_metadata() {
    for (method, name) in [
        (Put, "if-none-match"),
        (Put, "if-match"),
        (Put, "content-type"),
        (Put, "x-amz-meta-a"),
        (Put, "x-amz-checksum-crc32"),
        (Get, "if-none-match"),
        (Get, "x-amz-server-side-encryption-customer-key"),
    ] {
        let request = plain(method).header(name, "*");
        assert_eq!(RcV2.cannot_carry(&request, 0, 1), Some(format!("rc-v2 servers drop the header {name}")));
        assert_eq!([Dc, RcV3, V1].map(|dialect| dialect.cannot_carry(&request, 0, 1)), [None, None, None]);
    }
}

#[test]
fn rc_v2_carries_ranges_pins_and_parts_but_no_version() {
    let read =
        plain(Get).header("range", "bytes=0-0").header("if-match", "\"a\"").header("x-amz-checksum-mode", "ENABLED");
    let part =
        plain(Put).query("uploadId", "u").query("partNumber", "1").header("x-amz-checksum-crc64nvme", "AAAAAAAAAAA=");
    assert_eq!([&read, &part].map(|request| RcV2.cannot_carry(request, 0, 1)), [None, None]);
    assert_eq!(RcV2.cannot_carry(&read.query("versionId", "v"), 0, 1).unwrap(), "rc-v2 cannot name a version");
}

#[test]
fn each_dialect_has_a_largest_transfer() {
    for (dialect, mib) in [(RcV2, 64), (Dc, 1024), (RcV3, 1024), (V1, 1024)] {
        assert_eq!(dialect.cannot_carry(&plain(Get), 0, mib << 20), None);
        let reason = dialect.cannot_carry(&plain(Get), 0, (mib << 20) + 1);
        assert_eq!(reason, Some(format!("{dialect} moves at most {mib} MiB at once")));
    }
}

#[test]
fn rc_v2_stops_short_of_2_gib() {
    assert_eq!(RcV2.cannot_carry(&plain(Get), (1 << 31) - 11, 10), None);
    for offset in [(1 << 31) - 10, u64::MAX] {
        assert!(RcV2.cannot_carry(&plain(Get), offset, 10).unwrap().contains("2 GiB"));
        assert_eq!(Dc.cannot_carry(&plain(Get), offset, 10), None);
    }
}

#[test]
fn rc_v2_limits_the_target_as_it_is_encoded() {
    // With "/bkt/" and three bytes for each space, this comes to 2047.
    let longest = " ".repeat(680) + "ab";
    assert_eq!(RcV2.cannot_carry(&request(Get, "bkt", &longest), 0, 1), None);
    assert!(RcV2.cannot_carry(&request(Get, "bkt", &(longest + "c")), 0, 1).unwrap().contains("too long"));
}

//! Windows that any queue pair can use, as a DC target needs, and peers that connect late.

use crate::guest::*;
use crate::support::{MOMENT, random_bytes};
use objring_runtime::rdma::{Lease, Memory, registrations};
use objring_runtime::{Buffer, pool, timeout};
use std::pin::pin;

in_guest!(async a_window_opens_a_kept_registration_one_way_and_only_for_its_lease);
async fn a_window_opens_a_kept_registration_one_way_and_only_for_its_lease() {
    // A whole block, since Soft-RoCE gives a part of one a region of its own.
    let (device, len) = (device(), pool::footprint(128 << 10));
    let mut block: Buffer = blank(len);
    for first in [true, false] {
        let (lease, before) = (Lease::new(&device, Memory::Writable(block)), registrations());
        let remote = lease.expose_by_window().await.unwrap();
        assert!(first || registrations() == before, "the block was registered again");
        assert_refused(read_as_stranger(&device, remote).await);
        write_as_stranger(&device, remote).await.unwrap();
        block = contents(lease).await;
        assert!(*block == random_bytes(len));
        block.fill(UNTOUCHED);
        assert_refused(write_as_stranger(&device, remote).await);
        assert!(is_blank(&block));
    }
}

in_guest!(async a_knock_is_answered_however_late_the_peer_connects);
async fn a_knock_is_answered_however_late_the_peer_connects() {
    let device = device();
    for moments in [0, 1, 10] {
        let (to, from) = (destination(&device, PAGE), source(&device, PAGE));
        let numbers = (to.open_queue_pair().await.unwrap(), from.open_queue_pair().await.unwrap());
        let (late, remote) = (peer(&device, numbers.0, 5), to.expose().await.unwrap());
        from.connect(late, 0xff_ffff).await.unwrap();
        let mut knock = pin!(from.knock(late, 0xff_ffff, remote));
        assert!(timeout(moments * MOMENT, &mut knock).await.is_err(), "nobody could have answered");
        to.connect(peer(&device, numbers.1, 0xff_ffff), 5).await.unwrap();
        knock.await.unwrap();
        let arrival = to.expect_write();
        from.write(remote, Some(1)).await.unwrap();
        assert_eq!(arrival.await.unwrap().len as usize, PAGE);
        assert!(*contents(to).await == random_bytes(PAGE));
    }
}

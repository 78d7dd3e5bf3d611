//! A key opens its own bytes, in one direction.

use crate::guest::*;
use crate::support::random_bytes;
use objring_runtime::rdma::{Lease, Memory, Remote, registrations};
use objring_runtime::{Buffer, pool};

/// Large enough for the pool to map it and to register it as a whole.
const BLOCK: usize = 256 << 10;
const OFFSET: usize = 5000;
const LEN: usize = 100;

/// Neighbours within one page of one block.
fn three_parts() -> [Buffer; 3] {
    let mut after = blank(BLOCK);
    [after.split_to(OFFSET), after.split_to(LEN), after]
}

in_guest!(async a_write_lands_only_within_the_grant);
async fn a_write_lands_only_within_the_grant() {
    let device = device();
    for (shift, grant) in [-1, 0, 1].into_iter().flat_map(|shift| Grant::BOTH.map(|grant| (shift, grant))) {
        let [before, middle, after] = three_parts();
        let (to, from) = (Lease::new(&device, Memory::Writable(middle)), source(&device, LEN));
        let remote = grant.give(&device, &to, &from).await;
        let written = from.write(Remote { address: remote.address.wrapping_add_signed(shift), ..remote }, None).await;
        let middle = contents(to).await;
        assert!(is_blank(&before) && is_blank(&after), "a {grant:?} opened its neighbours");
        if shift == 0 {
            written.unwrap();
            assert_eq!(*middle, random_bytes(LEN));
        } else {
            assert_refused(written);
            assert!(is_blank(&middle));
        }
    }
}

in_guest!(async a_read_beyond_the_grant_is_refused);
async fn a_read_beyond_the_grant_is_refused() {
    let device = device();
    for (shift, grant) in [-1, 1].into_iter().flat_map(|shift| Grant::BOTH.map(|grant| (shift, grant))) {
        let [_before, middle, _after] = three_parts();
        let (to, from) = (destination(&device, LEN), Lease::new(&device, Memory::Readable(middle.into())));
        let remote = grant.give(&device, &from, &to).await;
        assert_refused(to.read(Remote { address: remote.address.wrapping_add_signed(shift), ..remote }).await);
    }
}

in_guest!(async a_grant_has_one_direction);
async fn a_grant_has_one_direction() {
    let device = device();
    for grant in Grant::BOTH {
        let (owner, reader) = (destination(&device, BLOCK), destination(&device, LEN));
        let remote = Remote { len: LEN as u64, ..grant.give(&device, &owner, &reader).await };
        assert_refused(read_as_stranger(&device, remote).await);
        assert_refused(reader.read(remote).await);

        let bytes = blank(BLOCK).into_bytes();
        let (owner, writer) = (Lease::new(&device, Memory::Readable(bytes.clone())), source(&device, LEN));
        let remote = Remote { len: LEN as u64, ..grant.give(&device, &owner, &writer).await };
        assert_refused(write_as_stranger(&device, remote).await);
        assert_refused(writer.write(remote, None).await);
        owner.end().await.unwrap();
        assert!(is_blank(&bytes));
    }
}

in_guest!(async a_window_opens_to_its_peer_alone);
async fn a_window_opens_to_its_peer_alone() {
    let device = device();
    let (to, from) = (destination(&device, LEN), source(&device, LEN));
    assert_refused(write_as_stranger(&device, Grant::Window.give(&device, &to, &from).await).await);
    assert!(is_blank(&contents(to).await));
}

in_guest!(async a_pooled_block_is_registered_once);
async fn a_pooled_block_is_registered_once() {
    let device = device();
    pool::release_idle();
    let before = registrations();
    for _ in 0..3 {
        let [_before, mut part, _after] = three_parts();
        part.copy_from_slice(&random_bytes(LEN));
        let (to, from) = (destination(&device, 2 * BLOCK), Lease::new(&device, Memory::Readable(part.into())));
        from.write(Grant::Window.give(&device, &to, &from).await, None).await.unwrap();
        from.end().await.unwrap();
        assert_eq!(contents(to).await[..LEN], random_bytes(LEN));
    }
    assert_eq!(registrations() - before, 2);
}

in_guest!(async the_key_of_a_registration_grants_nothing);
async fn the_key_of_a_registration_grants_nothing() {
    let device = device();
    for len in [LEN, BLOCK] {
        let owner = destination(&device, len);
        let remote = Remote { len: LEN as u64, ..owner.register().await.unwrap() };
        assert_refused(write_as_stranger(&device, remote).await);
        assert_refused(read_as_stranger(&device, remote).await);
        assert!(is_blank(&contents(owner).await));
    }
}

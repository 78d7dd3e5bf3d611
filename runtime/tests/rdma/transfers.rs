//! Bytes move between two leases.

use crate::guest::*;
use crate::support::{MOMENT, begin, random_bytes, settle};
use objring_runtime::rdma::{Arrival, Lease, Memory, Remote};
use objring_runtime::{Buffer, sleep, spawn, timeout};
use std::io::ErrorKind;
use std::time::Duration;

/// Around one packet, and on each side of the size from which the pool maps its blocks.
const SIZES: [usize; 4] = [1, PAGE, PAGE + 1, 300_001];

in_guest!(async a_write_arrives_with_its_immediate_value);
async fn a_write_arrives_with_its_immediate_value() {
    let device = device();
    for (len, grant) in SIZES.into_iter().flat_map(|len| Grant::BOTH.map(|grant| (len, grant))) {
        let (to, from) = (destination(&device, len), source(&device, len));
        let remote = grant.give(&device, &to, &from).await;
        let arrival = to.expect_write();
        from.write(remote, Some(0x1a2b_3c4d)).await.unwrap();
        assert_eq!(arrival.await.unwrap(), Arrival { immediate: 0x1a2b_3c4d, len: len as u32 });
        assert!(*contents(to).await == random_bytes(len), "{len} bytes through a {grant:?}");
    }
    settle().await;
}

in_guest!(async a_read_fills_the_destination);
async fn a_read_fills_the_destination() {
    let device = device();
    for (len, grant) in SIZES.into_iter().flat_map(|len| Grant::BOTH.map(|grant| (len, grant))) {
        let (to, from) = (destination(&device, len), source(&device, len));
        to.read(grant.give(&device, &from, &to).await).await.unwrap();
        assert!(*contents(to).await == random_bytes(len), "{len} bytes through a {grant:?}");
    }
}

in_guest!(async memory_that_is_mapped_read_only_can_be_a_source);
async fn memory_that_is_mapped_read_only_can_be_a_source() {
    const TEXT: &str = "this lies among the program's constants";
    let device = device();
    for grant in Grant::BOTH {
        let (to, from) = (destination(&device, TEXT.len()), Lease::new(&device, Memory::Readable(TEXT.into())));
        to.read(grant.give(&device, &from, &to).await).await.unwrap();
        assert_eq!(&*contents(to).await, TEXT.as_bytes());
    }
}

in_guest!(async a_dialler_writes_to_a_listener);
async fn a_dialler_writes_to_a_listener() {
    let device = device();
    let (to, from) = (destination(&device, 70_000), source(&device, 70_000));
    let (address, remote) = (to.listen().await.unwrap(), to.expose().await.unwrap());
    assert_eq!(address.ip().to_string(), std::env::var("RDMA_VM_ADDR").unwrap());
    let arrival = to.expect_write();
    while_accepting(&to, from.dial(address)).await.unwrap();
    while_accepting(&to, from.write(remote, Some(5))).await.unwrap();
    assert_eq!(arrival.await.unwrap().immediate, 5);
    assert!(*contents(to).await == random_bytes(70_000));
}

in_guest!(async a_dialler_reads_from_a_listener);
async fn a_dialler_reads_from_a_listener() {
    let device = device();
    let (to, from) = (destination(&device, 70_000), source(&device, 70_000));
    let (address, remote) = (from.listen().await.unwrap(), from.expose().await.unwrap());
    while_accepting(&from, to.dial(address)).await.unwrap();
    while_accepting(&from, to.read(remote)).await.unwrap();
    assert!(*contents(to).await == random_bytes(70_000));
}

in_guest!(async a_write_is_repeated_until_the_peer_connects);
async fn a_write_is_repeated_until_the_peer_connects() {
    let device = device();
    let (to, from) = (destination(&device, PAGE), source(&device, PAGE));
    let numbers = (to.open_queue_pair().await.unwrap(), from.open_queue_pair().await.unwrap());
    from.connect(peer(&device, numbers.0, 1), 2).await.unwrap();
    let remote = to.expose().await.unwrap();
    let mut write = spawn(async move { from.write(remote, None).await });
    assert!(timeout(Duration::from_millis(200), &mut write).await.is_err());
    to.connect(peer(&device, numbers.1, 2), 1).await.unwrap();
    write.await.unwrap().unwrap();
    assert!(*contents(to).await == random_bytes(PAGE));
}

in_guest!(async a_receive_can_be_posted_while_a_helper_is_busy_with_the_lease);
async fn a_receive_can_be_posted_while_a_helper_is_busy_with_the_lease() {
    let device = device();
    // Pages that were never touched take long to pin.
    let (to, from) = (Lease::new(&device, Memory::Writable(Buffer::new(64 << 20))), source(&device, PAGE));
    connect(&device, &to, &from).await;
    let exposing = begin(to.expose());
    sleep(MOMENT).await;
    let arrival = to.expect_write();
    from.write(exposing.await.unwrap(), Some(3)).await.unwrap();
    assert_eq!(arrival.await.unwrap(), Arrival { immediate: 3, len: PAGE as u32 });
}

in_guest!(async each_completion_finds_its_own_future);
async fn each_completion_finds_its_own_future() {
    let transfer = |number: u32| async move {
        let (device, len) = (device(), 1000 + number as usize);
        let (to, from) = (destination(&device, len), source(&device, len));
        let remote = Grant::Window.give(&device, &to, &from).await;
        let arrival = to.expect_write();
        from.write(remote, Some(number)).await.unwrap();
        assert_eq!(arrival.await.unwrap(), Arrival { immediate: number, len: len as u32 });
        assert!(*contents(to).await == random_bytes(len));
    };
    for task in (0..48).map(|number| spawn(transfer(number))).collect::<Vec<_>>() {
        task.await.unwrap();
    }
}

in_guest!(async misuse_is_an_error);
async fn misuse_is_an_error() {
    let device = device();
    let (to, from) = (destination(&device, PAGE), source(&device, PAGE));
    assert_eq!(to.expect_write().await.unwrap_err().kind(), ErrorKind::NotConnected);
    let remote = Grant::Region.give(&device, &to, &from).await;
    assert_eq!(to.open_queue_pair().await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    let short = Remote { len: remote.len - 1, ..remote };
    assert_eq!(from.write(short, None).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(from.read(remote).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(to.dc_target().await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(is_blank(&contents(to).await));
}

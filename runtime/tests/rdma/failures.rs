//! A fault fails the leases that it touches, and no others.

use crate::guest::*;
use crate::support::{MOMENT, random_bytes};
use objring_runtime::rdma::{Device, Lease, Remote};
use objring_runtime::timeout;
use std::io::ErrorKind;

/// A transfer that is set up before a fault, and carried out after it.
struct Bystander(Lease, Lease, Remote);

impl Bystander {
    async fn new(device: &Device) -> Bystander {
        let (to, from) = (destination(device, PAGE), source(device, PAGE));
        let remote = Grant::Window.give(device, &to, &from).await;
        Bystander(to, from, remote)
    }

    async fn assert_unharmed(self) {
        let Bystander(to, from, remote) = self;
        assert!(timeout(MOMENT, to.failure()).await.is_err(), "it was told of another's fault");
        from.write(remote, None).await.unwrap();
        assert!(*contents(to).await == random_bytes(PAGE));
    }
}

in_guest!(async a_broken_queue_pair_fails_both_of_its_ends);
async fn a_broken_queue_pair_fails_both_of_its_ends() {
    let device = device();
    let bystander = Bystander::new(&device).await;
    let (to, from) = (destination(&device, PAGE), source(&device, PAGE));
    let remote = Grant::Window.give(&device, &to, &from).await;
    let arrival = to.expect_write();
    assert_refused(from.write(Remote { key: remote.key ^ 1, ..remote }, Some(1)).await);
    arrival.await.unwrap_err();
    from.write(remote, None).await.unwrap_err();
    assert!(is_blank(&contents(to).await));
    bystander.assert_unharmed().await;
}

in_guest!(async a_port_that_goes_down_fails_its_own_leases);
async fn a_port_that_goes_down_fails_its_own_leases() {
    let spare = Spare::add();
    let (bystander, doomed) = (Bystander::new(&device()).await, spare.prefer(spare.ip.to_ipv6_mapped()));
    let (to, from) = (destination(&doomed, PAGE), source(&doomed, PAGE));
    connect(&doomed, &to, &from).await;
    let mut arrival = Box::pin(to.expect_write());
    assert!(timeout(10 * MOMENT, &mut arrival).await.is_err(), "it failed while the port was up");
    spare.take_down();
    // The device may flush the receive before it reports the port.
    arrival.await.unwrap_err();
    assert_eq!(from.failure().await.to_string(), format!("{} reports: port error", spare.name));
    assert_eq!(destination(&doomed, PAGE).expose().await.unwrap_err().kind(), ErrorKind::NetworkDown);
    assert!(is_blank(&contents(to).await));
    bystander.assert_unharmed().await;
}

in_guest!(async a_listener_ends_with_its_lease);
async fn a_listener_ends_with_its_lease() {
    let device = device();
    let (listener, dialler) = (destination(&device, PAGE), source(&device, PAGE));
    let address = listener.listen().await.unwrap();
    listener.end().await.unwrap();
    let refusal = dialler.dial(address).await.unwrap_err().to_string();
    assert!(refusal.contains("REJECTED"), "{refusal}");
    assert_eq!(dialler.failure().await.to_string(), refusal);
}

in_guest!(async a_listener_takes_one_connection);
async fn a_listener_takes_one_connection() {
    let device = device();
    let (to, first, second) = (destination(&device, PAGE), source(&device, PAGE), source(&device, PAGE));
    let (address, remote) = (to.listen().await.unwrap(), to.expose().await.unwrap());
    while_accepting(&to, first.dial(address)).await.unwrap();
    let refusal = while_accepting(&to, second.dial(address)).await.unwrap_err().to_string();
    assert!(refusal.contains("REJECTED"), "{refusal}");
    first.write(remote, None).await.unwrap();
    assert!(*contents(to).await == random_bytes(PAGE));
}

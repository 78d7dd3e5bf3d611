//! A client starts from the device on its route, and follows a port whose addresses change.

use crate::prelude::*;
use crate::sysfs::Sysfs;
use std::net::Ipv6Addr;

on_the_double!(
    a_gid_that_changes_or_goes_while_the_client_idles_is_followed,
    a_lid_that_changes_is_followed,
    a_better_gid_is_taken_once_it_is_announced,
    the_device_and_the_gid_on_the_route_come_first,
    a_lookup_that_hangs_leaves_the_first_device,
);

async fn gid_used(client: &Client, bucket: &Bucket) -> String {
    let report = read(client, LARGE).await;
    assert_by_dc(&report);
    assert!(report.retry_reasons().is_empty(), "{report:?}");
    Ipv6Addr::from(last_window(bucket).gid).to_canonical().to_string()
}

fn first_device(builder: ClientBuilder) -> String {
    builder.build().unwrap().snapshot().rdma_devices.remove(0).name
}

async fn a_gid_that_changes_or_goes_while_the_client_idles_is_followed(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    let client = client(&bucket);
    assert_eq!(gid_used(&client, &bucket).await, "192.0.2.14");
    set("gid_shift", 1);
    assert_eq!(gid_used(&client, &bucket).await, "192.0.2.15");
    set("gids_hidden", 1 << 4);
    assert_eq!(gid_used(&client, &bucket).await, "2001:db8::16");
}

async fn a_lid_that_changes_is_followed(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    let client = auto(&bucket).rdma_device("mlx5_1").build().unwrap();
    for shift in [0, 1] {
        set("lid_shift", shift);
        gid_used(&client, &bucket).await;
        assert_eq!(last_window(&bucket).lid, 0x2a + shift as u16);
    }
}

async fn a_better_gid_is_taken_once_it_is_announced(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    set("gids_hidden", 1 << 4);
    let client = client(&bucket);
    assert_eq!(gid_used(&client, &bucket).await, "2001:db8::15");
    set("gids_hidden", 0);
    raise("announce_gids");
    // The event is read during this one.
    gid_used(&client, &bucket).await;
    assert_eq!(gid_used(&client, &bucket).await, "192.0.2.14");
    let made = seen("targets_made");
    gid_used(&client, &bucket).await;
    assert!(made >= 2 && seen("targets_made") == made);
}

async fn the_device_and_the_gid_on_the_route_come_first(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    set("on_route", 0b100);
    assert_eq!(first_device(auto(&bucket)), "rxe0:1");
    assert_eq!(first_device(auto(&bucket).rdma_device("mlx5_0,rxe0")), "mlx5_0:1");
    let address = bucket.server.address();
    let by_name = auto(&bucket).endpoint("http://store.test").resolver(move |_, _| Ok(vec![address]));
    assert_eq!(first_device(by_name), "rxe0:1");
    set("ports_down", 0b100);
    assert_eq!(first_device(auto(&bucket)), "mlx5_0:1");
    set("on_route", 0b001);
    assert_eq!(gid_used(&client(&bucket), &bucket).await, "127.0.0.1");
}

async fn a_lookup_that_hangs_leaves_the_first_device(driver: Driver) {
    let (bucket, (gate, held_at)) = (conforming(driver), Gate::pair());
    let address = bucket.server.address();
    set("on_route", 0b100);
    let slow = auto(&bucket).endpoint("http://store.test").resolver(move |_, _| {
        held_at.wait();
        Ok(vec![address])
    });
    assert_eq!(first_device(slow), "mlx5_0:1");
    gate.open();
}

#[test]
#[ignore = "needs libibverbs-dev and root"]
fn an_ipoib_route_leads_to_its_port() {
    crate::double::run(module_path!(), "an_ipoib_route_leads_to_its_port", async {
        let (bucket, sysfs) = (conforming(Driver::Auto), Sysfs::replace());
        sysfs.write("class/net/lo/address", "00:00:10:49:fe:80:00:00:00:00:00:00:00:02:c9:03:00:01:23:45");
        assert_eq!(first_device(auto(&bucket)), "mlx5_1:1");
    });
}

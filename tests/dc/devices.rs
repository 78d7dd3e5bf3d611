//! Which device, port and GID are used, and the settings that must reach them.

use crate::prelude::*;
use crate::program::objring;
use std::net::Ipv6Addr;

on_the_double!(
    a_device_that_gives_no_domain_is_closed_again,
    a_list_that_is_refused_is_not_taken_for_an_empty_one,
    the_gid_is_chosen_by_its_type,
    on_infiniband_the_token_has_the_lid,
    the_first_active_device_is_used,
    a_hint_that_matches_nothing_is_named_with_the_devices,
    the_environments_hint_counts_unless_a_device_is_set,
    settings_reach_the_device_and_the_token,
    another_dc_key_than_the_servers_falls_back,
    a_device_without_dc_falls_back,
    a_target_that_cannot_be_made_falls_back,
    memory_that_cannot_be_locked_falls_back_and_is_not_held_against_rdma,
);

/// The window of a transfer that worked.
async fn window_of(builder: ClientBuilder, bucket: &Bucket) -> Window {
    assert_by_dc(&read(&builder.build().unwrap(), SINGLE).await);
    last_window(bucket)
}

fn address(window: Window) -> String {
    Ipv6Addr::from(window.gid).to_string()
}

async fn the_gid_is_chosen_by_its_type(driver: Driver) {
    let (bucket, mut hidden) = (conforming(driver).holding(SINGLE), 0);
    let best_first =
        [(4, "::ffff:192.0.2.14"), (5, "2001:db8::15"), (2, "fe80::12"), (1, "::ffff:192.0.2.11"), (0, "fe80::10")];
    for (index, gid) in best_first {
        assert_eq!(address(window_of(auto(&bucket), &bucket).await), gid);
        hidden |= 1 << index;
        set("gids_hidden", hidden);
    }
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "has no GID");
}

async fn on_infiniband_the_token_has_the_lid(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    let window = window_of(auto(&bucket).rdma_device("mlx5_1:1"), &bucket).await;
    assert_eq!((window.lid, &*address(window)), (0x2a, "fe80::2:c903:1:2345"));
    assert_eq!(window_of(auto(&bucket), &bucket).await.lid, 0);
}

async fn the_first_active_device_is_used(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    set("ports_down", 0b001);
    for builder in [auto(&bucket), auto(&bucket).rdma_device("mlx5_9, mlx5_0,mlx5_1")] {
        assert_eq!(window_of(builder, &bucket).await.lid, 0x2a);
    }
    set("ports_down", 0b111);
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "active port");
    set("devices_hidden", 1);
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "no RDMA device");
}

async fn a_hint_that_matches_nothing_is_named_with_the_devices(driver: Driver) {
    let bucket = conforming(driver);
    for hint in ["mlx5_7", "mlx5", "mlx5_0:2"] {
        let error = failure(auto(&bucket).rdma_device(hint).build(), ErrorKind::Rdma, &format!("'{hint}'"));
        assert!(error.to_string().contains("mlx5_0, mlx5_1, rxe0"), "{error}");
    }
}

async fn the_environments_hint_counts_unless_a_device_is_set(driver: Driver) {
    let bucket = conforming(driver).holding(8);
    let run = |arguments: &str| {
        let mut command = objring(driver, &format!("cp {OBJECT} - --endpoint-url {}{arguments}", bucket.server.url()));
        command.env("LD_LIBRARY_PATH", std::env::var_os("LD_LIBRARY_PATH").unwrap());
        command.env("HIPOBJ_NIC_HINT", "bnxt_re0").output().unwrap()
    };
    let (refused, overridden) = (run(""), run(" --rdma-device mlx5_1"));
    let said = String::from_utf8(refused.stderr).unwrap();
    assert!(
        !refused.status.success() && said.contains("'bnxt_re0'") && said.contains("mlx5_0, mlx5_1, rxe0"),
        "{said}"
    );
    assert_same(&overridden.stdout, &object(1, 8));
}

async fn settings_reach_the_device_and_the_token(driver: Driver) {
    const DC_KEY: u64 = 0x0123_4567_89ab_cdef;
    let bucket =
        with_tokens(driver, |turn, window| transfer(turn, Window { dc_key: DC_KEY, ..window })?.send(turn.peer));
    let bucket = bucket.holding(SINGLE);
    let builder = auto(&bucket).rdma_dc_key(DC_KEY).rdma_gid_index(2).rdma_traffic_class(96).rdma_service_level(3);
    assert_eq!(address(window_of(builder, &bucket).await), "fe80::12");
    assert_eq!((seen("traffic_class"), seen("service_level")), (96, 3));
    failure(auto(&bucket).rdma_gid_index(3).build(), ErrorKind::Rdma, "no GID at index 3");
    failure(auto(&bucket).rdma_service_level(16).build(), ErrorKind::InvalidInput, "service level");
}

/// Both directions go over TCP under `auto`, and fail where RDMA is demanded.
async fn assert_unusable(builder: ClientBuilder, bucket: &Bucket, because: &str) {
    assert_by_tcp(&read(&builder.clone().build().unwrap(), SINGLE).await, because);
    assert_by_tcp(&write(&builder.clone().build().unwrap(), bucket, SINGLE).await, because);
    failure(builder.transport(TransportChoice::Rdma).build().unwrap().get(OBJECT).await, ErrorKind::Rdma, because);
    assert_eq!((transfers(bucket).len(), bucket.open_uploads(), seen("regions_exposed")), (0, 0, 0));
}

async fn another_dc_key_than_the_servers_falls_back(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    assert_unusable(auto(&bucket).rdma_dc_key(5), &bucket, "InternalError").await;
}

async fn a_device_without_dc_falls_back(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    assert_unusable(auto(&bucket).rdma_device("rxe0"), &bucket, "rxe0 is not an mlx5 device").await;
}

/// As on a ConnectX-4 virtual function.
async fn a_target_that_cannot_be_made_falls_back(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    set("target_error", libc::EOPNOTSUPP);
    assert_unusable(auto(&bucket), &bucket, "making a DC target").await;
}

async fn memory_that_cannot_be_locked_falls_back_and_is_not_held_against_rdma(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    let (client, demanding) = (client(&bucket), demanding(&bucket));
    assert_by_dc(&read(&client, LARGE).await);
    assert_by_dc(&read(&demanding, LARGE).await);
    set("register_error", libc::ENOMEM);
    objring_runtime::pool::release_idle();
    assert_by_tcp(&read(&client, LARGE).await, "ulimit -l");
    assert_by_tcp(&write(&client, &bucket, SINGLE).await, "ulimit -l");
    failure(demanding.put(OBJECT, object(2, SINGLE)).await, ErrorKind::Rdma, "ulimit -l");
    set("register_error", 0);
    assert_by_dc(&read(&client, LARGE).await);
}

async fn a_list_that_is_refused_is_not_taken_for_an_empty_one(driver: Driver) {
    let bucket = conforming(driver);
    for (errno, saying) in [(libc::ENOSYS, "no RDMA device"), (libc::EPERM, "cannot list the RDMA devices")] {
        set("list_error", errno);
        failure(bucket.builder().transport(TransportChoice::Rdma).build(), ErrorKind::Rdma, saying);
    }
}

async fn a_device_that_gives_no_domain_is_closed_again(driver: Driver) {
    let bucket = conforming(driver);
    set("domain_error", libc::ENOMEM);
    failure(bucket.builder().transport(TransportChoice::Rdma).build(), ErrorKind::Rdma, "ibv_alloc_pd failed");
    assert_eq!(seen("devices_closed"), seen("devices_opened"));
}

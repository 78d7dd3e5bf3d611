//! hipObject's first token, which works only with a target that needs no connection.

use crate::prelude::*;

on_the_double!(
    bytes_go_both_ways_with_each_form_of_success,
    it_is_sent_only_by_name,
    a_conforming_device_moves_nothing,
);

fn named(bucket: &Bucket) -> Client {
    auto(bucket).rdma_dialect(RdmaDialect::V1).build().unwrap()
}

async fn bytes_go_both_ways_with_each_form_of_success(driver: Driver) {
    set("connectionless", 1);
    for reply in ["ok".to_owned(), "200".to_owned(), format!("200:01{}", "0".repeat(86))] {
        let bucket =
            with_tokens(driver, move |turn, window| transfer(turn, window)?.with(REPLY, &reply).send(turn.peer));
        let bucket = bucket.holding(LARGE);
        let client = named(&bucket);
        for report in [read(&client, LARGE).await, write(&client, &bucket, SINGLE).await] {
            assert_eq!((report.transport(), report.rdma_bytes()), (Transport::RdmaV1, report.bytes()));
        }
        assert!(tokens(&bucket).iter().all(|request| request.header(TOKEN).unwrap().len() == 88));
        assert_eq!(bucket.requests(Call::Part)[0].header("content-type"), Some("application/octet-stream"));
        assert_eq!((last_window(&bucket).read(1), seen("regions_exposed")), (Err(Refused::NoTarget), 0));
    }
    assert_eq!(seen("targets_made"), 0);
}

async fn it_is_sent_only_by_name(driver: Driver) {
    set("connectionless", 1);
    let bucket = with_tokens(driver, |turn, _| match turn.request.header(TOKEN).unwrap().len() {
        88 => serve(turn),
        _ => turn.refuse(400, "InvalidRDMAToken"),
    });
    let bucket = bucket.holding(SINGLE);
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "InvalidRDMAToken");
    assert_eq!(tokens(&bucket).len(), 1);
    assert_eq!(read(&named(&bucket), SINGLE).await.transport(), Transport::RdmaV1);
}

async fn a_conforming_device_moves_nothing(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    assert_by_tcp(&read(&named(&bucket), SINGLE).await, "v1: InternalError");
    assert_by_tcp(&write(&named(&bucket), &bucket, SINGLE).await, "v1: InternalError");
    assert!(transfers(&bucket).is_empty());
}

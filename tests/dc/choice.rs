//! When RDMA is tried at all.

use crate::prelude::*;
use crate::support::tls::{Authority, Manner, https_url};

on_the_double!(
    small_objects_take_one_tcp_request,
    choosing_tcp_opens_no_device,
    beside_tls_rdma_is_used_only_by_name,
    an_object_without_an_etag_goes_over_tcp,
    a_payload_that_must_be_signed_goes_over_tcp,
);

async fn small_objects_take_one_tcp_request(driver: Driver) {
    let bucket = conforming(driver).holding(MIB - 1);
    let client = bucket.builder().part_size(8 << 20).build().unwrap();
    assert_by_tcp(&read(&client, MIB - 1).await, "too few bytes");
    assert_by_tcp(&write(&client, &bucket, MIB - 1).await, "too few bytes");
    assert_eq!(bucket.server.requests().len(), 2);

    assert_by_dc(&write(&client, &bucket, MIB).await);
    let before = bucket.server.requests().len();
    assert_by_tcp(&read(&client, MIB - 1).await, "too few bytes");
    assert_by_tcp(client.get("s3://bucket/written").range(5..500).await.unwrap().report(), "too few bytes");
    assert_eq!(bucket.server.requests().len() - before, 2);
}

async fn choosing_tcp_opens_no_device(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    let report = read(&auto(&bucket).transport(TransportChoice::Tcp).build().unwrap(), LARGE).await;
    assert_eq!((report.transport(), report.fallback_reason(), seen("devices_opened")), (Transport::Tcp, None, 0));
}

async fn beside_tls_rdma_is_used_only_by_name(driver: Driver) {
    let (authority, store) = (Authority::generate(), Store::default());
    store.generate(KEY, 1, SINGLE as u64);
    let server = authority.serve(Manner::default(), move |request, peer| {
        let call = if request.method == "HEAD" { Call::Head } else { Call::Get };
        serve(&mut Turn { call, nth: 0, request, peer, store: &store })
    });
    let builder = crate::support::builder(&https_url(&server), driver).ca_bundle(authority.bundle()).rdma_min_size(1);
    let report = read(&builder.clone().build().unwrap(), SINGLE).await;
    assert!(report.transport() == Transport::Tls && report.fallback_reason().unwrap().contains("not encrypted"));
    assert_eq!(server.requests().len(), 1);
    for named in [builder.clone().rdma_dialect(RdmaDialect::Dc), builder.transport(TransportChoice::Rdma)] {
        assert_by_dc(&read(&named.build().unwrap(), SINGLE).await);
    }
}

async fn an_object_without_an_etag_goes_over_tcp(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.without("etag").send(turn.peer)).holding(SINGLE);
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "no ETag");
    failure(demanding(&bucket).get(OBJECT).await, ErrorKind::Rdma, "no ETag");
    assert!(tokens(&bucket).is_empty());
}

async fn a_payload_that_must_be_signed_goes_over_tcp(driver: Driver) {
    let bucket = conforming(driver);
    assert_by_tcp(&write(&auto(&bucket).sign_payloads(true).build().unwrap(), &bucket, SINGLE).await, "signed");
    assert_eq!(bucket.requests(Call::Put)[0].header("x-amz-content-sha256").unwrap().len(), 64);
    assert!(tokens(&bucket).is_empty());
}

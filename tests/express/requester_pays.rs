//! A client that accepts the charges says so in all that it sends or signs.

use crate::signature;
use crate::stand_ins::{OBJECT, last, verifying};
use crate::support::scripted::Scripted;
use crate::support::{MIB, SECRET, builder, on_both_drivers};
use futures_util::TryStreamExt;
use objring::Driver;

const PAYER: &str = "x-amz-request-payer";
const PLAIN: &str = "s3://bucket/key";

on_both_drivers!(every_request_has_the_header_once, a_presigned_url_has_the_parameter_once);

async fn every_request_has_the_header_once(driver: Driver) {
    let server = Scripted::start(verifying);
    let client = builder(&server.url(), driver).request_payer(true).build().unwrap();
    client.get(PLAIN).await.unwrap();
    client.get(OBJECT).header(PAYER, "requester").await.unwrap();
    client.put(PLAIN, vec![0; 9 * MIB]).await.unwrap();
    client.copy(PLAIN, "s3://bucket/copy").await.unwrap();
    client.list("s3://bucket").stream().try_collect::<Vec<_>>().await.unwrap();
    client.delete_many([PLAIN]).try_collect::<Vec<_>>().await.unwrap();
    // The stand-in ignores conditions, so only the probe is sent.
    client.put(PLAIN, "").if_none_match("*").await.unwrap_err();
    assert!(last(&server).path().contains("probe"));
    for request in server.requests() {
        let values: Vec<_> = request.headers.iter().filter(|(name, _)| name == PAYER).map(|(_, value)| value).collect();
        assert_eq!(values, ["requester"], "{request:?}");
    }

    builder(&server.url(), driver).build().unwrap().get(PLAIN).await.unwrap();
    assert_eq!(last(&server).header(PAYER), None);
}

async fn a_presigned_url_has_the_parameter_once(driver: Driver) {
    let server = Scripted::start(verifying);
    let client = builder(&server.url(), driver).request_payer(true).build().unwrap();
    for presign in [client.presign(PLAIN), client.presign(PLAIN).query(PAYER, "requester")] {
        let url = presign.await.unwrap();
        assert_eq!(url.matches("x-amz-request-payer=requester").count(), 1, "{url}");
        assert!(signature::is_valid(&signature::presigned(&url), SECRET));
    }
}

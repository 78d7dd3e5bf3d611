//! AWS settings that must not weaken a copy.

use crate::harness::{World, run};
use crate::support::bucket::{Bucket, Call, KEY};
use crate::support::on_both_drivers;
use objring::Driver;

on_both_drivers!(an_upload_without_checksum_headers_keeps_its_md5, retry_for_comes_before_the_variables_attempts);

async fn an_upload_without_checksum_headers_keeps_its_md5(driver: Driver) {
    let bucket = Bucket::start(driver);
    let world = World::against(driver, &bucket.server);
    world.write("file", "bytes");
    run(world.command("cp file s3://bucket/object").env("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required"))
        .await
        .succeeded();
    let put = &bucket.requests(Call::Put)[0];
    assert!(put.header("content-md5").is_some() && put.header("x-amz-checksum-crc64nvme").is_none(), "{put:?}");
}

async fn retry_for_comes_before_the_variables_attempts(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| if turn.nth < 4 { turn.refuse(502, "") } else { turn.serve() });
    let world = World::against(driver, &bucket.server);
    world.write("file", "bytes");
    run(world.command("cp file s3://bucket/object --retry-for 1m").env("AWS_MAX_ATTEMPTS", "2")).await.succeeded();
    assert_eq!(bucket.bytes(KEY), "bytes");
}

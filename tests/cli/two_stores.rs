//! Copies between two endpoints.

use crate::harness::World;
use crate::support::content::object;
use crate::support::{MIB, on_both_drivers};
use objring::Driver;
use objring::server::ScriptedFault;

on_both_drivers!(
    objects_stream_across_with_their_attributes,
    damage_on_the_way_makes_no_object,
    the_source_can_have_a_profile_of_its_own,
);

async fn objects_stream_across_with_their_attributes(driver: Driver) {
    let (old, new, large) = (World::new(driver), World::new(driver), object(1, 40 * MIB));
    let put = old.client.put("s3://test/large", large.clone()).content_type("a/b").metadata("owner", "ml");
    put.header("x-amz-tagging", "tier=hot%20one").await.unwrap();
    old.put("empty", "").await;
    old.put_keys(0..100).await;
    let options = format!("s3://test s3://test --source-endpoint-url {} --memory-limit 32M", old.endpoint);
    let records = new.run(&format!("sync {options} --json")).await.succeeded().json();
    assert_eq!((records.len(), new.keys().await), (103, old.keys().await));
    let copy = new.client.get("s3://test/large").await.unwrap();
    assert!(*copy.bytes() == large);
    assert_eq!((copy.info().content_type(), &copy.info().metadata()["owner"][..]), (Some("a/b"), "ml"));
    assert_eq!(new.client.tags("s3://test/large").await.unwrap()["tier"], "hot one");
    assert_eq!(new.run(&format!("sync {options}")).await.succeeded().text(), "");
    new.put("large", large).await;
    new.run(&format!("cp -r {options} --resume")).await.succeeded();
    assert_eq!(new.client.head("s3://test/large").await.unwrap().metadata()["owner"], "ml");
    new.run("mb s3://moved").await.succeeded();
    new.run(&format!("mv -r s3://test s3://moved --source-endpoint-url {} --exclude large", old.endpoint))
        .await
        .succeeded();
    assert_eq!(new.client.usage("s3://moved").await.unwrap().objects(), 101);
    assert_eq!(old.keys().await, ["large"]);
}

async fn damage_on_the_way_makes_no_object(driver: Driver) {
    let (old, new) = (World::new(driver), World::new(driver));
    old.server.inject(ScriptedFault::damage_body(1).method("GET").key("key").always()).unwrap();
    for len in [10, 20 * MIB] {
        old.put("key", object(1, len)).await;
        new.run(&format!("mv s3://test/key s3://test/ --source-endpoint-url {}", old.endpoint))
            .await
            .failed(1, &["CRC"]);
        assert_eq!((old.keys().await.len(), new.keys().await.len(), new.server.open_uploads()), (1, 0, 0));
    }
}

async fn the_source_can_have_a_profile_of_its_own(driver: Driver) {
    let new = World::new(driver);
    let keys = objring::Credentials::new("other", "secret");
    let old = objring::server::Server::builder().credentials(keys.clone()).start().unwrap();
    let client = objring::Client::builder().endpoint(old.endpoint_url()).credentials(keys).threads(1).build().unwrap();
    client.put("s3://test/key", "data").await.unwrap();
    new.write(".aws/credentials", "[old]\naws_access_key_id = other\naws_secret_access_key = secret\n");
    let line = format!("cp s3://test/key s3://test/ --source-endpoint-url {}", old.endpoint_url());
    new.run(&line).await.failed(1, &["InvalidAccessKeyId"]);
    new.run(&format!("{line} --source-profile old --source-region eu-west-1")).await.succeeded();
    assert_eq!(new.get("key").await, "data");
    new.run("cp .aws/credentials s3://test/ --source-profile old").await.failed(2, &["source in a bucket"]);
}

//! Keys that look like patterns.

use crate::harness::World;
use crate::support::bucket::{Bucket, Call};
use crate::support::on_both_drivers;
use objring::Driver;

on_both_drivers!(a_pattern_is_not_expanded_and_each_command_says_so, deleting_needs_no_other_permission);

const HINT: &str = "patterns are not expanded";

async fn a_pattern_is_not_expanded_and_each_command_says_so(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["logs/a", "logs1", "real*"]).await;
    for key in ["logs*", "logs?", "logs[0-9]"] {
        let ran = world.run(&format!("rm s3://test/{key}")).await.failed(1, &[HINT]);
        assert!(ran.stdout.is_empty() && ran.stderr.contains("no such key"), "{}", ran.stderr);
    }
    for line in ["rm -r s3://test/logs*", "ls s3://test/logs*", "stat s3://test/logs*", "cp s3://test/logs* ."] {
        world.run(line).await.failed(1, &[HINT]);
    }
    world.run("cp -r s3://test/logs* .").await.failed(0, &[HINT]);
    world.run("rm s3://test/logs/").await.failed(0, &["-r"]);
    for line in ["rm s3://test/real*", "rm s3://test/none", "rm -r s3://test/none"] {
        world.run(line).await.succeeded();
    }
    assert_eq!(world.keys().await, ["logs/a", "logs1"]);
}

async fn deleting_needs_no_other_permission(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Delete => turn.serve(),
        _ => turn.refuse(403, "AccessDenied"),
    });
    let world = World::against(driver, &bucket.server);
    world.run("rm s3://bucket/plain").await.succeeded();
    assert_eq!(bucket.server.requests().len(), 1);
    world.run("rm s3://bucket/real*").await.failed(0, &[HINT]);
    assert_eq!(bucket.count(Call::Delete), 2);
}

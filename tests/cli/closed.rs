//! Standard streams that the program is started without.

use crate::harness::{World, run};
use crate::support::on_both_drivers;
use objring::Driver;

on_both_drivers!(a_closed_input_is_no_empty_object, a_closed_output_is_a_failure, the_work_is_done_without_an_output);

async fn a_closed_input_is_no_empty_object(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "kept").await;
    for setup in ["exec <&-", "exec 0>/dev/null"] {
        for line in ["cp - s3://test/key", "cp /dev/stdin s3://test/key", "cp /dev/fd/0 s3://test/key", "report -"] {
            run(&mut world.command_after(setup, line)).await.failed(1, &["closed"]);
        }
    }
    assert_eq!(world.get("key").await, "kept");
    run(&mut world.command_after("exec <&-", "cp s3://test/key out")).await.succeeded();
    // Python and `daemon` open it both ways, as Rust does.
    for setup in ["exec </dev/null", "exec <>/dev/null"] {
        world.put("key", "replaced").await;
        run(&mut world.command_after(setup, "cp - s3://test/key")).await.succeeded();
        assert_eq!(world.get("key").await, "");
    }
}

async fn a_closed_output_is_a_failure(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    world.put("empty", "").await;
    for line in [
        "cp s3://test/key -",
        "cp s3://test/empty -",
        "cp s3://test/key /dev/stdout",
        "ls s3://test",
        "stat s3://test/key --json",
        "presign s3://test/key",
        "mb s3://new",
        "serve --listen 127.0.0.1:0",
        "doctor",
        "completions bash",
        "--help",
    ] {
        run(&mut world.command_after("exec >&-", line)).await.failed(1, &["standard output: it is closed"]);
    }
    run(&mut world.command_after("exec 1</dev/null", "ls s3://test")).await.failed(1, &["closed"]);
    run(&mut world.command_after("exec 2>&-", "cp s3://test/key /dev/stderr")).await.failed(1, &[]);
    assert_eq!(run(&mut world.command_after("exec 2>&-", "cp s3://test/key -")).await.succeeded().text(), "data");
    run(&mut world.command_after("exec 1<>/dev/null", "cp s3://test/key -")).await.succeeded();
}

async fn the_work_is_done_without_an_output(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(0..100).await;
    run(&mut world.command_after("exec >&-", "cp -r s3://test out --concurrency 1")).await.failed(1, &["closed"]);
    assert_eq!(world.files().len(), 100);
    run(&mut world.command_after("exec >&-", "rm -r s3://test --quiet")).await.succeeded();
    assert!(world.keys().await.is_empty());
}

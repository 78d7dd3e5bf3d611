//! What a failed command says, and what it leaves.

use crate::harness::{World, run};
use crate::support::content::object;
use crate::support::scripted::{Scripted, head};
use crate::support::{MIB, SECRET, on_both_drivers};
use objring::Driver;
use tokio::net::TcpSocket;

on_both_drivers!(
    a_refused_connection_is_one_line,
    a_missing_key_or_file_is_one_line,
    a_wrong_secret_is_one_line,
    missing_credentials_are_one_line,
    a_failed_download_leaves_the_old_file,
);

async fn a_refused_connection_is_one_line(driver: Driver) {
    // Bound, so that the port stays ours, but not listening.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let world = World { endpoint: format!("http://{}", socket.local_addr().unwrap()), ..World::new(driver) };
    for line in ["cp s3://test/key out", "cp -r s3://test/ out", "ls s3://test", "rm -r s3://test"] {
        run(world.command(line).env("AWS_MAX_ATTEMPTS", "2")).await.failed(1, &["refused"]);
    }
    assert!(!world.path("out").exists());
}

async fn a_missing_key_or_file_is_one_line(driver: Driver) {
    let world = World::new(driver);
    for (line, complaint) in [
        ("cp s3://test/none out", "NoSuchKey"),
        ("cp s3://test/none -", "NoSuchKey"),
        ("cp s3://test/none out/deep/file", "404"),
        ("cp s3://test/none s3://test/other", "s3://test/none"),
        ("stat s3://test/none", "404"),
        ("ls s3://none", "NoSuchBucket"),
        ("cp none s3://test/key", "No such file"),
        ("cp -r none s3://test/key", "No such file"),
    ] {
        assert_eq!(world.run(line).await.failed(1, &[complaint]).text(), "");
    }
    assert!(!world.path("out").exists());
}

async fn a_wrong_secret_is_one_line(driver: Driver) {
    let world = World::new(driver);
    world.write("in", "data");
    for line in ["cp s3://test/key out", "cp in s3://test/key"] {
        let mut command = world.command(line);
        let ran = run(command.env("AWS_SECRET_ACCESS_KEY", format!("{SECRET}x"))).await;
        assert!(!ran.failed(1, &["SignatureDoesNotMatch"]).stderr.contains(SECRET));
    }
}

async fn missing_credentials_are_one_line(driver: Driver) {
    let world = World::new(driver);
    let mut command = world.command("ls s3://test");
    run(command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY")).await.failed(1, &["credentials"]);
}

async fn a_failed_download_leaves_the_old_file(driver: Driver) {
    let server = Scripted::start(|request, peer| {
        if request.number > 0 {
            return peer.refuse(403, "AccessDenied");
        }
        peer.send(head(200, &[("Content-Length", &(4 * MIB).to_string()), ("ETag", "\"1\"")]))?;
        peer.send(object(1, MIB))?;
        peer.stay_silent()
    });
    let world = World::against(driver, &server);
    world.write("out", "old");
    world.run("cp s3://test/key out --part-size 1M").await.failed(1, &["AccessDenied"]);
    assert_eq!((world.read("out"), world.files()), ("old".into(), vec!["out".to_owned()]));
}

//! Ctrl-C, SIGTERM and SIGHUP.

use crate::harness::{World, finish, refusing, send};
use crate::support::content::object;
use crate::support::filter::Refusal;
use crate::support::scripted::{Scripted, head};
use crate::support::{MIB, eventually, on_both_drivers};
use objring::Driver;
use rustix::process::Signal;
use std::process::Stdio;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

on_both_drivers!(
    a_stopped_download_leaves_the_old_file,
    a_stopped_upload_is_aborted,
    a_hangup_stops_an_upload_unless_it_was_ignored,
    a_second_signal_does_not_wait_for_the_abort,
    an_upload_that_stays_open_is_named,
    #[ignore = "slow"]
    a_signal_is_heard_while_stdout_is_full,
);

const SIGNALS: [(Signal, &str); 2] = [(Signal::INT, "stopped by SIGINT"), (Signal::TERM, "stopped by SIGTERM")];

async fn a_stopped_download_leaves_the_old_file(driver: Driver) {
    let server = Scripted::start(|_, peer| {
        peer.send(head(200, &[("Content-Length", "1000"), ("ETag", "\"1\"")]) + "the start")?;
        peer.stay_silent()
    });
    let world = World::against(driver, &server);
    world.write("out", "old");
    for (signal, complaint) in SIGNALS {
        let child = refusing(world.command("cp s3://test/key out"), Refusal::of_unnamed_files()).spawn().unwrap();
        eventually("a temporary file appears", || world.files().len() == 2).await;
        send(&child, signal);
        finish(child).await.failed(1, &[complaint]);
        assert_eq!((world.read("out"), world.files()), ("old".into(), vec!["out".to_owned()]));
    }
}

async fn a_stopped_upload_is_aborted(driver: Driver) {
    let world = World::new(driver);
    for (signal, complaint) in SIGNALS {
        let mut child = world.command("cp - s3://test/key").stdin(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        input.write_all(&object(1, 10 * MIB)).await.unwrap();
        eventually("the upload opens", || world.server.open_uploads() == 1).await;
        send(&child, signal);
        // Ctrl-C ends the feeding program too. SIGTERM must be heard while the pipe is open and silent.
        let _input = (signal == Signal::TERM).then_some(input);
        finish(child).await.failed(1, &[complaint]);
        assert_eq!((world.server.open_uploads(), world.keys().await.len()), (0, 0));
    }
}

async fn a_hangup_stops_an_upload_unless_it_was_ignored(driver: Driver) {
    let world = World::new(driver);
    for inherited in [libc::SIG_DFL, libc::SIG_IGN] {
        let mut command = world.command("cp - s3://test/key");
        let inherit = move || {
            // SAFETY: neither value is a handler.
            unsafe { libc::signal(libc::SIGHUP, inherited) };
            Ok(())
        };
        // SAFETY: `signal` may be called between a fork and an exec.
        let mut child = unsafe { command.pre_exec(inherit) }.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(&object(1, 10 * MIB)).await.unwrap();
        eventually("the upload opens", || world.server.open_uploads() == 1).await;
        send(&child, Signal::HUP);
        match inherited {
            libc::SIG_IGN => finish(child).await.succeeded(),
            _ => finish(child).await.failed(1, &["stopped by SIGHUP"]),
        };
        assert_eq!(world.server.open_uploads(), 0);
    }
}

/// Opens an upload, takes no part, and answers the abort with `status`, or never.
fn stuck_server(abort: Option<u16>) -> Scripted {
    let created = "<InitiateMultipartUploadResult><UploadId>UPLOAD-1</UploadId></InitiateMultipartUploadResult>";
    Scripted::start(move |request, peer| match (request.method.as_str(), abort) {
        ("POST", _) => peer.reply(200, &[], created),
        ("DELETE", Some(status)) => peer.refuse(status, "AccessDenied"),
        _ => peer.stay_silent(),
    })
}

async fn interrupt_upload(world: &World, server: &Scripted) -> tokio::process::Child {
    world.write("in", object(1, 9 * MIB));
    let child = world.command("cp in s3://test/key").spawn().unwrap();
    let has_seen = |method: &str| server.requests().iter().any(|request| request.method == method);
    eventually("a part is sent", || has_seen("PUT")).await;
    send(&child, Signal::INT);
    eventually("the abort is sent", || has_seen("DELETE")).await;
    child
}

async fn a_second_signal_does_not_wait_for_the_abort(driver: Driver) {
    let server = stuck_server(None);
    let world = World::against(driver, &server);
    let child = interrupt_upload(&world, &server).await;
    send(&child, Signal::INT);
    finish(child).await.failed(1, &["at once"]);
}

async fn an_upload_that_stays_open_is_named(driver: Driver) {
    let server = stuck_server(Some(403));
    let world = World::against(driver, &server);
    finish(interrupt_upload(&world, &server).await).await.failed(1, &["UPLOAD-1", "stopped by SIGINT"]);
}

async fn a_signal_is_heard_while_stdout_is_full(driver: Driver) {
    let world = World::new(driver);
    world.put("key", object(1, 4 * MIB)).await;
    world.put_keys((0..1500).map(|n| format!("{n:0900}"))).await;
    for line in ["cp s3://test/key -", "ls s3://test"] {
        let mut child = world.command(line).spawn().unwrap();
        let mut unread = child.stdout.take().unwrap();
        unread.read_u8().await.unwrap();
        send(&child, Signal::TERM);
        finish(child).await.failed(1, &["stopped by SIGTERM"]);
    }
}

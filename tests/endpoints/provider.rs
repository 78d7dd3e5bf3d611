//! The hook that supplies credentials: when it is called, and what happens when it is slow or fails.

use crate::signature;
use crate::stand_ins::{OBJECT, assert_error, assert_hello, hello, verifying};
use crate::support::scripted::Scripted;
use crate::support::{SECRET, builder, eventually, on_both_drivers};
use futures_util::future::join_all;
use objring::{BoxError, ClientBuilder, Credentials, Driver, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, SystemTime};
use tokio::time::sleep;

/// Keys with this life are due for a refresh after half of it, and are used until nine tenths.
const LIFE: Duration = Duration::from_secs(8);

on_both_drivers!(
    calls_on_all_threads_share_one_load,
    #[ignore = "slow"]
    queued_requests_are_signed_late_and_refresh_once,
    #[ignore = "slow"]
    no_request_waits_for_a_refresh_of_valid_keys,
    #[ignore = "slow"]
    a_failed_refresh_keeps_valid_keys,
    expired_keys_are_not_used,
    a_failure_or_panic_is_an_error_and_not_the_end,
    a_bare_400_to_head_replaces_the_keys_only_once,
    keys_that_stay_expired_end_the_call,
    keys_that_the_server_does_not_know_are_replaced_once_for_all_calls,
    the_same_keys_are_not_sent_again_and_outlast_a_failed_provider,
);

fn keys(number: usize) -> Credentials {
    Credentials::new(format!("KEY{number}"), SECRET).session_token(format!("token{number}"))
}

/// `provide` is given the number of the call, from 0. The counter counts the calls that have begun.
fn provided(
    server: &Scripted,
    driver: Driver,
    provide: impl Fn(usize) -> Result<Credentials, BoxError> + Send + Sync + 'static,
) -> (ClientBuilder, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    (builder(&server.url(), driver).credentials_provider(move || provide(counter.fetch_add(1, SeqCst))), calls)
}

fn last_key(server: &Scripted) -> String {
    signature::key_id(&server.requests().pop().unwrap()).to_owned()
}

async fn calls_on_all_threads_share_one_load(driver: Driver) {
    let server = Scripted::start(verifying);
    let (builder, calls) = provided(&server, driver, |number| {
        assert_eq!(std::thread::current().name(), Some("objring-helper"));
        std::thread::sleep(Duration::from_millis(100));
        Ok(keys(number))
    });
    let client = builder.threads(4).connections(16).build().unwrap();
    assert_eq!(calls.load(SeqCst), 0);
    join_all((0..100).map(|_| assert_hello(&client))).await;
    assert_eq!((calls.load(SeqCst), server.requests()[0].header("x-amz-security-token")), (1, Some("token0")));
}

async fn queued_requests_are_signed_late_and_refresh_once(driver: Driver) {
    let server = Scripted::start(|request, peer| {
        // Signatures are dated to the second, and the queue takes five.
        if signature::time(request).elapsed().unwrap_or_default() > Duration::from_secs(4) {
            return peer.refuse(403, "AccessDenied");
        }
        std::thread::sleep(Duration::from_millis(100));
        match signature::key_id(request) {
            "KEY0" if request.number >= 10 => peer.refuse(400, "ExpiredToken"),
            _ => verifying(request, peer),
        }
    });
    let (builder, calls) = provided(&server, driver, |number| Ok(keys(number)));
    let client = builder.connections(1).max_attempts(1).build().unwrap();
    join_all((0..50).map(|_| assert_hello(&client))).await;
    assert_eq!((calls.load(SeqCst), server.requests().len()), (2, 51));
}

async fn no_request_waits_for_a_refresh_of_valid_keys(driver: Driver) {
    let (server, (release, released)) = (Scripted::start(hello), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let (builder, calls) = provided(&server, driver, move |number| {
        if number == 0 {
            return Ok(keys(0).expires_at(SystemTime::now() + LIFE));
        }
        let _ = released.lock().unwrap().recv_timeout(2 * LIFE);
        Ok(keys(number))
    });
    let client = builder.connections(8).build().unwrap();
    assert_hello(&client).await;
    sleep(LIFE / 2).await;
    for read in join_all((0..200).map(|_| client.get(OBJECT).into_future())).await {
        assert_eq!(read.unwrap().report().timings().credentials, Duration::ZERO);
    }
    eventually("the refresh begins", || calls.load(SeqCst) == 2).await;
    drop(release);
    while last_key(&server) == "KEY0" {
        assert_hello(&client).await;
    }
    assert_eq!((calls.load(SeqCst), last_key(&server).as_str()), (2, "KEY1"));
}

async fn a_failed_refresh_keeps_valid_keys(driver: Driver) {
    let server = Scripted::start(verifying);
    let (builder, calls) = provided(&server, driver, |number| match number {
        0 => Ok(keys(0).expires_at(SystemTime::now() + LIFE)),
        _ => Err("the vault is down".into()),
    });
    let client = builder.build().unwrap();
    assert_hello(&client).await;
    sleep(LIFE / 2).await;
    assert_hello(&client).await;
    eventually("the refresh is tried", || calls.load(SeqCst) == 2).await;
    for _ in 0..10 {
        sleep(Duration::from_millis(10)).await;
        assert_hello(&client).await;
    }
    assert_eq!(calls.load(SeqCst), 2);
}

async fn expired_keys_are_not_used(driver: Driver) {
    let (server, life) = (Scripted::start(verifying), Duration::from_secs(1));
    let (builder, _) = provided(&server, driver, move |number| Ok(keys(number).expires_at(SystemTime::now() + life)));
    let client = builder.build().unwrap();
    assert_hello(&client).await;
    let first = last_key(&server);
    sleep(life).await;
    assert_hello(&client).await;
    assert_ne!(last_key(&server), first);
}

async fn a_failure_or_panic_is_an_error_and_not_the_end(driver: Driver) {
    let server = Scripted::start(verifying);
    let (builder, _) = provided(&server, driver, |number| match number {
        0 => Err("the vault is down".into()),
        1 => panic!("as planned"),
        _ => Ok(keys(number)),
    });
    let client = builder.build().unwrap();
    for message in ["no credentials: the vault is down", "panicked"] {
        assert_error(&client.get(OBJECT).await.unwrap_err(), ErrorKind::Credentials, message);
        // A failure is believed for a second.
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(server.connections_accepted(), 0);
    assert_hello(&client).await;
}

async fn a_bare_400_to_head_replaces_the_keys_only_once(driver: Driver) {
    let server = Scripted::start(|request, peer| match (signature::key_id(request), request.path()) {
        ("KEY0", _) | (_, "/bucket/needs-a-customer-key") => peer.reply(400, &[], ""),
        _ => verifying(request, peer),
    });
    let (builder, calls) = provided(&server, driver, |number| Ok(keys(number)));
    let client = builder.build().unwrap();
    client.head(OBJECT).await.unwrap();
    for _ in 0..3 {
        assert_eq!(client.head("s3://bucket/needs-a-customer-key").await.unwrap_err().status(), Some(400));
    }
    assert_eq!(calls.load(SeqCst), 2);
}

async fn keys_that_stay_expired_end_the_call(driver: Driver) {
    let server = Scripted::start(|_, peer| peer.refuse(400, "ExpiredToken"));
    let fixed = builder(&server.url(), driver).credentials(keys(0));
    for (builder, requests) in [(fixed, 1), (provided(&server, driver, |_| Ok(keys(0))).0, 1 + 4)] {
        assert_error(&builder.build().unwrap().get(OBJECT).await.unwrap_err(), ErrorKind::AccessDenied, "ExpiredToken");
        assert_eq!(server.requests().len(), requests);
    }
}

async fn keys_that_the_server_does_not_know_are_replaced_once_for_all_calls(driver: Driver) {
    for code in ["InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch", ""] {
        let server = Scripted::start(move |request, peer| match signature::key_id(request) {
            "KEY0" if code.is_empty() => peer.reply(403, &[], ""),
            "KEY0" => peer.refuse(403, code),
            _ => verifying(request, peer),
        });
        let (builder, calls) = provided(&server, driver, |number| Ok(keys(number)));
        let client = builder.build().unwrap();
        match code {
            "" => drop(client.head(OBJECT).await.unwrap()),
            _ => drop(join_all((0..20).map(|_| assert_hello(&client))).await),
        }
        assert_eq!(calls.load(SeqCst), 2, "{code}");
    }
}

async fn the_same_keys_are_not_sent_again_and_outlast_a_failed_provider(driver: Driver) {
    for provider_fails in [false, true] {
        let server = Scripted::start(|request, peer| match request.number {
            0 => peer.refuse(403, "InvalidAccessKeyId"),
            _ => verifying(request, peer),
        });
        let provide = move |number| if number > 0 && provider_fails { Err("down".into()) } else { Ok(keys(0)) };
        let (builder, calls) = provided(&server, driver, provide);
        let client = builder.build().unwrap();
        assert_error(&client.get(OBJECT).await.unwrap_err(), ErrorKind::AccessDenied, "InvalidAccessKeyId");
        assert_eq!((calls.load(SeqCst), server.requests().len()), (2, 1));
        assert_hello(&client).await;
    }
}

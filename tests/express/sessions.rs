//! When sessions are made, renewed and replaced.

use crate::stand_ins::{
    BUCKET, FIVE_MINUTES, OBJECT, TOKEN, assert_error, built_in, grant, is_create_session, last, session_document,
    sessions_asked, verifying,
};
use crate::support::scripted::Scripted;
use crate::support::{assert_at_rest, builder, credentials, eventually, on_both_drivers, run};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use objring::server::{LoggedRequest, Server};
use objring::{Client, Driver, ErrorKind};
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until};

on_both_drivers!(
    requests_that_start_together_share_one_session,
    no_request_waits_for_a_renewal_or_fails_with_it,
    a_bucket_that_is_left_alone_stops_being_renewed,
    a_forgotten_session_is_replaced_once_for_all,
    refusals_that_go_on_end_the_call,
    a_caller_that_gives_up_strands_no_other,
    a_refused_create_session_fails_all_who_wait,
    an_unusable_answer_to_create_session_is_an_error,
    a_sessions_life_is_measured_by_the_servers_clock,
);

fn client_of(server: &Scripted, driver: Driver) -> Client {
    builder(&server.url(), driver).hedging(false).build().unwrap()
}

async fn read(client: &Client) {
    assert_eq!(client.get(OBJECT).await.unwrap().bytes(), "hello");
}

#[test]
fn ten_thousand_gets_across_expiry_take_one_session_for_each_period() {
    const LIFE: Duration = Duration::from_secs(2);
    run(async {
        let (server, _) = built_in(Server::builder().session_lifetime(LIFE), Driver::default()).await;
        let writer = builder(&server.endpoint_url(), Driver::default()).express_sessions(false).build().unwrap();
        writer.put(OBJECT, "hello").await.unwrap();
        let client = builder(&server.endpoint_url(), Driver::default()).hedging(false).build().unwrap();

        // Paced, so that they outlast two and a half sessions on any machine.
        let began = Instant::now();
        let paced = async |number: u32| {
            sleep_until((began + LIFE * number / 4000).into()).await;
            read(&client).await;
        };
        stream::iter(0..10_000).for_each_concurrent(64, paced).await;
        client.idle().await;
        let (requests, elapsed) = (server.requests(), began.elapsed());

        let created = requests.iter().filter(|request| request.target().contains("?session")).count();
        let is_get = |request: &&LoggedRequest| request.method() == "GET" && request.target().ends_with("/key");
        let served: Vec<_> = requests.iter().filter(is_get).filter(|request| request.status() == 200).collect();
        let tokens: HashSet<&str> = served.iter().map(|request| request.header(TOKEN).unwrap()).collect();
        // A life this short is renewed half way. A reply that comes late shortens a period, so one more is allowed.
        let periods = elapsed.div_duration_f64(LIFE / 2).ceil() as usize;
        println!("{created} sessions in {elapsed:?}, and {} were used", tokens.len());
        assert_eq!(served.len(), 10_000);
        assert!(tokens.len() >= 3 && created <= periods + 1, "{created} sessions in {elapsed:?}");
    });
}

async fn requests_that_start_together_share_one_session(driver: Driver) {
    let server = Scripted::start(verifying);
    // With one permit, a request that kept it would shut CreateSession out.
    let client = builder(&server.url(), driver).concurrency(1).hedging(false).build().unwrap();
    join_all((0..200).map(|_| read(&client))).await;
    assert_eq!((sessions_asked(&server), server.requests().len()), (1, 201));

    client.get("s3://other--usw2-az1--x-s3/key").await.unwrap();
    let tenant = Client::builder().endpoint(server.url()).credentials(credentials()).share_with(&client);
    read(&tenant.build().unwrap()).await;
    read(&client).await;
    assert_eq!((sessions_asked(&server), last(&server).header(TOKEN)), (3, server.requests()[1].header(TOKEN)));
    assert_at_rest(&client).await;
}

async fn no_request_waits_for_a_renewal_or_fails_with_it(driver: Driver) {
    let (asked, gate) = (AtomicUsize::new(0), Arc::new(Barrier::new(2)));
    let held = Arc::clone(&gate);
    let server =
        Scripted::start(move |request, peer| match is_create_session(request).then(|| asked.fetch_add(1, SeqCst)) {
            Some(0) => grant(request, peer, Duration::from_secs(8)),
            Some(1) => {
                held.wait();
                peer.refuse(403, "AccessDenied")
            }
            _ => verifying(request, peer),
        });
    let client = client_of(&server, driver);
    read(&client).await;
    eventually("a renewal starts by itself", || sessions_asked(&server) == 2).await;
    join_all((0..20).map(|_| read(&client))).await;
    assert_eq!((sessions_asked(&server), last(&server).header(TOKEN)), (2, Some("token-0")));

    gate.wait();
    while last(&server).header(TOKEN).is_none_or(|token| token == "token-0") {
        read(&client).await;
        sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(sessions_asked(&server), 3);
}

async fn a_bucket_that_is_left_alone_stops_being_renewed(driver: Driver) {
    let server = Scripted::start(|request, peer| match is_create_session(request) {
        true => grant(request, peer, Duration::from_millis(600)),
        false => verifying(request, peer),
    });
    let client = client_of(&server, driver);
    read(&client).await;
    sleep(Duration::from_secs(2)).await;
    let (asked, sent) = (sessions_asked(&server), server.requests().len());
    assert!(asked <= 2, "{asked} sessions for one request");
    read(&client).await;
    assert!(is_create_session(&server.requests()[sent]), "a session that was over was used");
}

async fn a_forgotten_session_is_replaced_once_for_all(driver: Driver) {
    for (status, code) in [(400, "ExpiredToken"), (403, "InvalidAccessKeyId"), (403, "AccessDenied"), (400, "")] {
        let server = Scripted::start(move |request, peer| match request.header(TOKEN) {
            Some("token-0") if code.is_empty() => peer.reply(status, &[], ""),
            Some("token-0") => peer.refuse(status, code),
            _ => verifying(request, peer),
        });
        let client = client_of(&server, driver);
        join_all((0..20).map(|_| read(&client))).await;
        assert_eq!(sessions_asked(&server), 2, "{code}");
    }
}

async fn refusals_that_go_on_end_the_call(driver: Driver) {
    let refusing = |status, code| {
        Scripted::start(move |request, peer| match is_create_session(request) {
            true => grant(request, peer, FIVE_MINUTES),
            false => peer.refuse(status, code),
        })
    };
    let server = refusing(400, "ExpiredToken");
    assert_error(&client_of(&server, driver).get(OBJECT).await.unwrap_err(), ErrorKind::AccessDenied, "ExpiredToken");
    assert_eq!((sessions_asked(&server), server.requests().len()), (2, 4));

    // So would a session that may only read refuse every write.
    let server = refusing(403, "AccessDenied");
    let client = client_of(&server, driver);
    for _ in 0..10 {
        assert_eq!(client.put(OBJECT, "denied").await.unwrap_err().kind(), ErrorKind::AccessDenied);
    }
    assert_eq!(sessions_asked(&server), 2);
}

async fn a_caller_that_gives_up_strands_no_other(driver: Driver) {
    let server = Scripted::start(
        |request, peer| if request.number == 0 { peer.stay_silent() } else { verifying(request, peer) },
    );
    let client = builder(&server.url(), driver).stall_timeout(Duration::from_secs(3600)).build().unwrap();
    let first = tokio::spawn(client.get(OBJECT).into_future());
    eventually("CreateSession is sent", || sessions_asked(&server) == 1).await;
    let giving_up = async {
        sleep(Duration::from_millis(100)).await;
        first.abort();
    };
    tokio::join!(join_all((0..5).map(|_| read(&client))), giving_up);
    assert_eq!(sessions_asked(&server), 2);
    assert_at_rest(&client).await;
}

async fn a_refused_create_session_fails_all_who_wait(driver: Driver) {
    let server = Scripted::start(|_, peer| {
        std::thread::sleep(Duration::from_millis(300));
        peer.refuse(403, "AccessDenied")
    });
    let client = client_of(&server, driver);
    let errors =
        join_all((0..50).map(async |number| client.get((BUCKET, format!("{number}"))).await.unwrap_err())).await;
    for (number, error) in errors.iter().enumerate() {
        assert_error(error, ErrorKind::AccessDenied, &format!("SESSION for s3://{BUCKET}/{number}: AccessDenied"));
    }
    assert!(server.requests().iter().all(is_create_session) && sessions_asked(&server) < 10);
}

async fn an_unusable_answer_to_create_session_is_an_error(driver: Driver) {
    type Spoil = fn(String) -> (u16, String);
    let cases: [(Spoil, ErrorKind); 7] = [
        (|sound| (200, sound[..90].to_owned()), ErrorKind::Protocol),
        (|sound| (200, sound.replace("<Expiration>", "<Expiration>soon")), ErrorKind::Protocol),
        (|sound| (200, sound.replace("token-0", "")), ErrorKind::Protocol),
        (|sound| (200, sound.replace("token-0", "a&#13;&#10;b: c")), ErrorKind::Credentials),
        (|_| (200, "<ListBucketResult></ListBucketResult>".to_owned()), ErrorKind::Unsupported),
        (|_| (404, String::new()), ErrorKind::Unsupported),
        (|_| (404, "<Error><Code>NoSuchBucket</Code></Error>".to_owned()), ErrorKind::NotFound),
    ];
    for (spoil, kind) in cases {
        let server = Scripted::start(move |request, peer| {
            let (status, body) = spoil(session_document(request, Timestamp::MAX));
            peer.reply(status, &[], body)
        });
        let error = builder(&server.url(), driver).max_attempts(1).build().unwrap().delete(OBJECT).await.unwrap_err();
        assert_eq!((error.kind(), server.requests().len()), (kind, 1), "{error}");
        assert!(!error.to_string().contains("secret-"));
    }
}

async fn a_sessions_life_is_measured_by_the_servers_clock(driver: Driver) {
    let server = Scripted::start(|request, peer| match is_create_session(request) {
        true => {
            let document = session_document(request, "2001-01-01T00:05:00Z".parse().unwrap());
            peer.reply(200, &[("Date", "Mon, 01 Jan 2001 00:00:00 GMT")], document)
        }
        false => verifying(request, peer),
    });
    let client = client_of(&server, driver);
    read(&client).await;
    sleep(Duration::from_millis(700)).await;
    read(&client).await;
    assert_eq!(sessions_asked(&server), 1);
}

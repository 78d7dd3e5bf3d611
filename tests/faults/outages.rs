//! A server that is away for a while, or only slow.

use crate::prelude::*;
use futures_util::future::join_all;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

on_both_drivers!(
    calls_wait_out_an_outage_while_a_few_try,
    a_server_that_stays_away_is_given_up_after_its_time,
    a_server_that_never_answered_is_given_up_soon,
    a_stated_number_of_attempts_holds_in_an_outage,
    one_failing_key_is_no_outage,
    #[ignore = "slow"]
    a_lasting_500_from_a_server_that_is_there_is_given_up,
    a_deadline_names_the_last_failure,
    a_slow_first_byte_gets_more_time,
    an_abort_outlasts_an_outage,
    an_abort_that_fails_is_reported,
);

type Fault = fn(&mut Turn) -> std::io::Result<()>;

const BAD_GATEWAY: Fault = |turn| turn.peer.reply(502, &[], "");

/// A bucket that meets every request with `fault` while the switch is on.
fn unreliable(driver: Driver, fault: Fault) -> (Bucket, Arc<AtomicBool>) {
    let away = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&away);
    let bucket = Bucket::scripted(driver, move |turn| if away.load(SeqCst) { fault(turn) } else { turn.serve() });
    (bucket.holding(LARGE), switch)
}

async fn calls_wait_out_an_outage_while_a_few_try(driver: Driver) {
    const CALLS: usize = 60;
    let faults: [Fault; 3] =
        [BAD_GATEWAY, |turn| turn.peer.reset(), |turn| turn.refuse(503, "XMinioServerNotInitialized")];
    let outlast = async |fault| {
        let (bucket, away) = unreliable(driver, fault);
        let client = bucket.client();
        client.head(OBJECT).await.unwrap();
        away.store(true, SeqCst);
        let gets = join_all((0..CALLS / 2).map(|_| client.get(OBJECT).into_future()));
        let puts = join_all((0..CALLS / 2).map(|n| client.put(("bucket", n.to_string()), "x").into_future()));
        let outage = async {
            // Twice what eight attempts could take.
            sleep(Duration::from_secs(7)).await;
            let tried = bucket.server.requests().len();
            away.store(false, SeqCst);
            tried
        };
        let (gets, puts, tried) = tokio::join!(gets, puts, outage);
        gets.into_iter().for_each(|got| assert_same(got.unwrap().bytes(), &object(1, LARGE)));
        puts.into_iter().for_each(|written| drop(written.unwrap()));
        assert!(tried < 3 * CALLS, "{tried} requests met the outage");
        assert_at_rest(&client).await;
    };
    join_all(faults.map(outlast)).await;
}

async fn a_server_that_stays_away_is_given_up_after_its_time(driver: Driver) {
    let (bucket, away) = unreliable(driver, BAD_GATEWAY);
    let (client, began) = (bucket.builder().retry_for(2 * STALL).build().unwrap(), Instant::now());
    away.store(true, SeqCst);
    for result in join_all([(); 40].map(|()| client.get(OBJECT).timeout(60 * STALL).into_future())).await {
        assert_eq!(failure(result, ErrorKind::Service).status(), Some(502));
    }
    assert!(began.elapsed() >= 2 * STALL);
    away.store(false, SeqCst);
    client.get(OBJECT).await.expect("a server that is back is used again");
}

async fn a_server_that_never_answered_is_given_up_soon(driver: Driver) {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let client = crate::support::builder(&format!("http://{closed}"), driver).build().unwrap();
    failure(client.get(OBJECT).timeout(60 * STALL).await, ErrorKind::Connect);
}

async fn a_stated_number_of_attempts_holds_in_an_outage(driver: Driver) {
    let (bucket, away) = unreliable(driver, BAD_GATEWAY);
    let client = bucket.builder().max_attempts(3).build().unwrap();
    client.head(OBJECT).await.unwrap();
    away.store(true, SeqCst);
    failure(client.get(OBJECT).await, ErrorKind::Service);
    assert_eq!(bucket.count(Call::Get), 3);
}

async fn one_failing_key_is_no_outage(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| if turn.call == Call::Get { BAD_GATEWAY(turn) } else { turn.serve() });
    let bucket = bucket.holding(SMALL);
    let client = bucket.client();
    let others = async {
        loop {
            client.head(OBJECT).await.unwrap();
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        result = client.get(OBJECT).timeout(60 * STALL).into_future() => drop(failure(result, ErrorKind::Service)),
        () = others => {}
    }
}

async fn a_lasting_500_from_a_server_that_is_there_is_given_up(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Put => turn.refuse(500, "InternalError"),
        _ => turn.serve(),
    });
    failure(bucket.client().put(OBJECT, "x").timeout(60 * STALL).await, ErrorKind::Service);
}

async fn a_deadline_names_the_last_failure(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.refuse(503, "SlowDown"));
    let error = failure(bucket.client().get(OBJECT).timeout(2 * STALL).await, ErrorKind::TimedOut).to_string();
    assert!(error.contains("deadline of 2s") && error.contains("SlowDown"), "{error}");
}

async fn a_slow_first_byte_gets_more_time(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        std::thread::sleep(STALL * 3 / 2);
        turn.serve()
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().stall_timeout(STALL).build().unwrap();
    let mut listing = client.list("s3://bucket").stream();
    let (listed, got) = tokio::join!(listing.next(), client.get(OBJECT).into_future());
    assert_eq!(listed.unwrap().unwrap().key(), KEY);
    assert_same(got.unwrap().bytes(), &object(1, SMALL));
}

async fn an_abort_outlasts_an_outage(driver: Driver) {
    let (bucket, away) = unreliable(driver, BAD_GATEWAY);
    let client = bucket.client();
    let upload = client.upload(OBJECT).multipart().await.unwrap();
    away.store(true, SeqCst);
    drop(upload);
    eventually("the abort is tried on and on", || bucket.count(Call::Abort) > 10).await;
    away.store(false, SeqCst);
    client.idle().await;
    assert_eq!(bucket.open_uploads(), 0);
}

async fn an_abort_that_fails_is_reported(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Create => turn.serve(),
        _ => turn.refuse(403, "AccessDenied"),
    });
    let error = failure(bucket.client().put(OBJECT, vec![0; MULTIPART]).await, ErrorKind::AccessDenied).to_string();
    assert!(error.contains("the upload upload+1/= could not be aborted"), "{error}");
}

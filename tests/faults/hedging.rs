//! A slow read is sent again on another connection, within a budget, and only one reply reaches the destination.

use crate::prelude::*;
use crate::support::tls::Authority;
use futures_util::future::join_all;
use objring::ClientBuilder;
use std::io::Write;

on_both_drivers!(
    a_slow_head_is_hedged,
    a_first_attempt_can_still_win,
    a_hedge_that_is_refused_for_good_ends_the_call,
    #[ignore = "slow"]
    a_crawling_body_is_taken_over_where_it_stands,
    a_hedge_that_meets_the_next_version_changes_nothing,
    a_long_body_is_not_judged_by_short_ones,
    hedges_keep_to_their_budget,
    the_delay_follows_recent_reads,
    hedging_stops_while_the_server_throttles,
    only_reads_are_hedged_and_only_if_it_is_on,
    a_hedge_keeps_to_the_limit_on_sockets,
);

const OTHER: &str = "s3://bucket/other";

/// A client that `successes` quick reads have earned hedges for. No stall timer rescues its requests.
async fn seasoned(bucket: &Bucket, limits: ClientBuilder, successes: usize) -> Client {
    let unhedged = limits.hedging(false).build().unwrap();
    bucket.generate("other", 1, 1);
    for _ in 0..successes {
        unhedged.head(OTHER).await.unwrap();
    }
    let builder = bucket.reached_by(Client::builder()).anonymous().share_with(&unhedged);
    builder.part_size(256 << 10).stall_timeout(600 * STALL).build().unwrap()
}

/// The first GET is never answered.
fn silent_at_first(driver: Driver) -> Bucket {
    let script = |turn: &mut Turn| if turn.is(Call::Get, 0) { turn.peer.stay_silent() } else { turn.serve() };
    Bucket::scripted(driver, script).holding(SMALL)
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(30 * STALL, work).await.expect("no hedge came to the rescue")
}

async fn a_slow_head_is_hedged(driver: Driver) {
    for destination in ALL {
        let bucket = silent_at_first(driver);
        let client = seasoned(&bucket, bucket.builder(), 25).await;
        let report = soon(destination.whole(client.get(OBJECT), SMALL)).await.gives(&object(1, SMALL));
        assert_eq!((report.attempts(), report.hedges(), report.retries()), (2, 1, 0));
        assert!(report.timings().first_byte >= Duration::from_millis(50), "{report:?}");
        assert_eq!((client.snapshot().hedges, client.snapshot().hedges_won), (1, 1));
        assert_at_rest(&client).await;
        let loser_is_gone = || bucket.server.connections_open() < bucket.server.connections_accepted();
        eventually("the loser's connection closes", loser_is_gone).await;
    }
}

async fn a_first_attempt_can_still_win(driver: Driver) {
    let faults: [fn(&mut Turn) -> std::io::Result<()>; 3] = [
        |turn| turn.refuse(500, "InternalError"),
        |turn| turn.refuse(503, "SlowDown"),
        |turn| turn.peer.send("not HTTP\r\n\r\n"),
    ];
    for fault in faults {
        let gate = Gate::default();
        let bucket = Bucket::scripted(driver, move |turn| {
            if turn.is(Call::Get, 1) {
                fault(turn)?;
                gate.open();
                return Ok(());
            }
            if turn.call == Call::Get {
                gate.wait();
                std::thread::sleep(A_WHILE);
            }
            turn.serve()
        });
        let bucket = bucket.holding(SMALL);
        let client = seasoned(&bucket, bucket.builder(), 100).await;
        let report = soon(Destination::Buffer.whole(client.get(OBJECT), SMALL)).await.gives(&object(1, SMALL));
        assert_eq!((report.attempts(), report.hedges(), report.retries(), client.snapshot().hedges_won), (2, 1, 0, 0));
        assert_at_rest(&client).await;
    }
}

async fn a_hedge_that_is_refused_for_good_ends_the_call(driver: Driver) {
    let bucket = silent_at_first(driver);
    let client = seasoned(&bucket, bucket.builder(), 25).await;
    failure(soon(client.get("s3://bucket/absent").into_future()).await, ErrorKind::NotFound);
}

async fn a_crawling_body_is_taken_over_where_it_stands(driver: Driver) {
    take_over(driver, Destination::Buffer, None).await;
    take_over(driver, Destination::File, None).await;
    take_over(driver, Destination::Buffer, Some(Authority::generate())).await;
}

async fn take_over(driver: Driver, destination: Destination, tls: Option<Authority>) {
    const STEP: usize = 256 << 10;
    let (len, gate, secure) = (24 * STEP, Gate::default(), tls.is_some());
    let bucket = Bucket::secured(driver, tls, move |turn| {
        let response = turn.answer()?;
        if turn.call != Call::Get {
            return response.send(turn.peer);
        }
        if turn.request.header("range").is_some_and(|range| range.starts_with(&format!("bytes={STEP}-"))) {
            response.send_only(turn.peer, 1000)?;
            if secure {
                // The start of a record.
                turn.peer.socket.write_all(&[23, 3, 3, 1, 0, 7, 7])?;
            }
            // Its peers must end after it has begun.
            std::thread::sleep(A_WHILE);
            gate.open();
            return turn.peer.stay_silent();
        }
        response.send_only(turn.peer, 0)?;
        gate.wait();
        response.send_body(turn.peer, 0..response.body.len())
    });
    let bucket = bucket.holding(len);
    let client = seasoned(&bucket, bucket.builder().connections(6), 800).await;
    let report = soon(destination.whole(client.get(OBJECT), len)).await.gives(&object(1, len));
    assert!(report.hedges() >= 1 && report.retries() == 0, "{report:?}");
    let rest = format!("bytes={}-{}", STEP + 1000, 2 * STEP - 1);
    let resumed = bucket.requests(Call::Get).into_iter().find(|request| request.header("range") == Some(&rest));
    assert!(resumed.expect("the rest was never asked for").header("if-match").is_some());
    assert_at_rest(&client).await;
}

/// The second part is held up, before or after its head, until its hedge has met another version.
async fn a_hedge_that_meets_the_next_version_changes_nothing(driver: Driver) {
    const STEP: usize = 256 << 10;
    for (in_the_body, ignored) in [(false, "none"), (false, "if-match"), (true, "none")] {
        let (len, peers, hedged, (_, asked)) = (8 * STEP, Gate::default(), Gate::default(), counter());
        let (served, first_eight) = (AtomicUsize::new(0), Gate::default());
        let bucket = Bucket::scripted(driver, move |turn| {
            if turn.call != Call::Get {
                return turn.serve();
            }
            let slow = turn.request.header("range").is_some_and(|range| range.ends_with(&format!("-{}", 2 * STEP - 1)));
            if slow && asked.fetch_add(1, SeqCst) > 0 {
                first_eight.wait();
                turn.store.generate(KEY, 2, len as u64);
                let sent = turn.answer_ignoring(&[ignored])?.send_only(turn.peer, 0);
                std::thread::sleep(A_WHILE);
                hedged.open();
                return sent.and_then(|()| turn.peer.close());
            }
            let response = turn.answer()?;
            if served.fetch_add(1, SeqCst) == 7 {
                first_eight.open();
            }
            if slow && !in_the_body {
                peers.open();
                hedged.wait();
            }
            response.send_only(turn.peer, 0)?;
            if slow {
                // Its peers must end after it has begun.
                std::thread::sleep(A_WHILE);
                peers.open();
                hedged.wait();
            }
            peers.wait();
            response.send_body(turn.peer, 0..response.body.len())
        });
        let bucket = bucket.holding(len);
        let client = seasoned(&bucket, bucket.builder(), 800).await;
        let report = soon(Destination::Buffer.whole(client.get(OBJECT), len)).await.gives(&object(1, len));
        assert!(report.hedges() >= 1, "{report:?}");
    }
}

async fn a_long_body_is_not_judged_by_short_ones(driver: Driver) {
    let (short, long, (gate, held)) = (256 << 10, 2 * MIB, Gate::pair());
    let bucket = Bucket::scripted(driver, move |turn| {
        if !turn.is(Call::Get, 0) {
            return turn.serve();
        }
        let response = turn.answer()?;
        response.send_only(turn.peer, 0)?;
        held.wait();
        response.send_body(turn.peer, 0..response.body.len())
    });
    let bucket = bucket.holding(long);
    let limits = seasoned(&bucket, bucket.builder(), 200).await;
    let client = bucket.reached_by(Client::builder()).anonymous().share_with(&limits).build().unwrap();
    let slow = tokio::spawn(client.get(OBJECT).into_future());
    eventually("the long body has begun", || bucket.count(Call::Get) == 1).await;
    sleep(A_WHILE).await;
    for _ in 0..5 {
        client.get(OBJECT).range(0..short).await.unwrap();
    }
    sleep(2 * A_WHILE).await;
    gate.open();
    assert_eq!(slow.await.unwrap().unwrap().report().hedges(), 0);
}

async fn hedges_keep_to_their_budget(driver: Driver) {
    let bucket =
        Bucket::scripted(driver, |turn| if turn.call == Call::Get { turn.peer.stay_silent() } else { turn.serve() });
    let client = seasoned(&bucket, bucket.builder(), 110).await;
    let _reads = tokio::spawn(join_all([(); 20].map(|()| client.get(OBJECT).into_future())));
    eventually("the budget is spent", || bucket.count(Call::Get) >= 24).await;
    sleep(A_WHILE).await;
    assert_eq!((bucket.count(Call::Get), client.snapshot().hedges), (24, 4));
}

async fn the_delay_follows_recent_reads(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        std::thread::sleep(if turn.call == Call::Head { STALL } else { A_WHILE });
        turn.serve()
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.client();
    join_all([(); 50].map(|()| client.head(OBJECT).into_future())).await;
    assert_eq!(client.get(OBJECT).await.unwrap().report().hedges(), 0);
}

async fn hedging_stops_while_the_server_throttles(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Put => turn.refuse(503, "SlowDown"),
        Call::Get if turn.nth == 0 => turn.peer.stay_silent(),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(SMALL);
    let client = seasoned(&bucket, bucket.builder(), 100).await;
    let once = Client::builder().endpoint(bucket.server.url()).anonymous().share_with(&client).max_attempts(1);
    failure(once.build().unwrap().put(OTHER, "x").await, ErrorKind::Throttled);
    // The pause after the last SlowDown is 2 s, and load only makes it seem longer.
    let got = soon(client.get(OBJECT).into_future()).await.unwrap();
    assert_eq!(got.report().hedges(), 1);
    assert!(got.report().timings().total > A_WHILE * 2, "{:?}", got.report());
}

async fn only_reads_are_hedged_and_only_if_it_is_on(driver: Driver) {
    let bucket =
        Bucket::scripted(driver, |turn| if turn.call == Call::Head { turn.serve() } else { turn.peer.stay_silent() });
    let client = seasoned(&bucket, bucket.builder(), 200).await;
    let off = Client::builder().endpoint(bucket.server.url()).anonymous().share_with(&client).hedging(false);
    let (off, mut listing) = (off.build().unwrap(), client.list("s3://bucket").stream());
    tokio::select! {
        _ = off.get(OBJECT).into_future() => panic!("the read ended"),
        _ = client.put(OBJECT, "x").into_future() => panic!("the write ended"),
        _ = client.delete(OBJECT).into_future() => panic!("the deletion ended"),
        _ = listing.next() => panic!("the listing ended"),
        () = async {
            eventually("all are under way", || bucket.server.requests().len() >= 204).await;
            sleep(A_WHILE).await;
        } => {}
    }
    assert_eq!((bucket.server.requests().len(), client.snapshot().hedges), (204, 0));
}

async fn a_hedge_keeps_to_the_limit_on_sockets(driver: Driver) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        match turn.call {
            Call::Get if turn.nth == 0 => return turn.peer.stay_silent(),
            Call::Put => held.wait(),
            _ => {}
        }
        turn.serve()
    });
    let bucket = bucket.holding(SMALL);
    let client = seasoned(&bucket, bucket.builder().connections(2), 100).await;
    let write = tokio::spawn(client.put(OTHER, "x").into_future());
    eventually("the write has a socket", || bucket.count(Call::Put) == 1).await;
    let read = tokio::spawn(client.get(OBJECT).into_future());
    eventually("the hedge waits for its turn", || client.snapshot().requests_waiting == 1).await;
    assert_eq!(client.snapshot().hedges, 0);
    gate.open();
    assert!(write.await.unwrap().is_ok() && soon(read).await.unwrap().unwrap().report().hedges() == 1);
    assert_eq!(client.snapshot().connections_peak, 2);
}

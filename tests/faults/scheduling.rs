//! Which thread runs what, who waits for whom, and what happens when a ring thread dies.

use crate::prelude::*;
use crate::support::filter::kill_ring as kill;
use futures_util::future::join_all;
use objring::runtime::Handle;

on_both_drivers!(
    #[ignore = "slow"]
    results_never_overtake_their_bytes,
    #[ignore = "heavy: run with --profile bench"]
    results_never_overtake_their_bytes_in_100_000_gets,
    parts_run_in_parallel_on_all_rings,
    a_small_request_does_not_wait_behind_a_large_one,
    #[ignore = "slow"]
    calls_that_nobody_polls_hold_up_no_others,
    a_call_awaited_on_a_ring_stays_there,
    calls_fail_when_their_ring_dies,
    an_upload_is_aborted_when_its_ring_dies,
    clients_that_share_threads_share_limits,
);

async fn results_never_overtake_their_bytes(driver: Driver) {
    get_from_many_tasks(driver, 4000).await;
}

async fn results_never_overtake_their_bytes_in_100_000_gets(driver: Driver) {
    get_from_many_tasks(driver, 100_000).await;
}

async fn get_from_many_tasks(driver: Driver, calls: usize) {
    const TASKS: usize = 40;
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    let tasks = (0..TASKS).map(|task| {
        let (client, key, len) = (client.clone(), task.to_string(), 1 + task * 100);
        bucket.generate(&key, task as u64, len as u64);
        tokio::spawn(async move {
            let expected = object(task as u64, len);
            for _ in 0..calls / TASKS {
                assert_same(client.get(("bucket", &key)).await.unwrap().bytes(), &expected);
            }
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);
    assert_eq!(client.snapshot().calls, calls as u64);
}

/// A bucket that answers calls of one kind, from the `first` on, only once the gate is open.
fn holding_back(driver: Driver, call: Call, first: usize) -> (Bucket, Gate) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        if turn.call == call && turn.nth >= first {
            held.wait();
        }
        turn.serve()
    });
    (bucket, gate)
}

async fn parts_run_in_parallel_on_all_rings(driver: Driver) {
    for (call, first, parts) in [(Call::Get, 1, 5), (Call::Part, 0, 3)] {
        let (bucket, gate) = holding_back(driver, call, first);
        let bucket = bucket.holding(LARGE);
        let client = bucket.builder().threads(3).build().unwrap();
        let transfer = async {
            match call {
                Call::Get => client.get(OBJECT).await.map(|got| got.report().attempts()),
                _ => client.put(OBJECT, vec![1; 2 * MULTIPART]).await.map(|put| put.report().attempts()),
            }
        };
        let watch = async {
            eventually("all parts are under way", || bucket.count(call) == parts).await;
            eventually("each ring has one", || client.snapshot().rings.iter().all(|ring| ring.operations > 0)).await;
            gate.open();
        };
        assert_eq!(tokio::join!(transfer, watch).0.unwrap(), 5);
    }
}

async fn a_small_request_does_not_wait_behind_a_large_one(driver: Driver) {
    let (bucket, gate) = holding_back(driver, Call::Get, 1);
    let bucket = bucket.holding(100 * PART);
    let client = bucket.builder().concurrency(1).build().unwrap();
    let large = tokio::spawn(client.get(OBJECT).into_future());
    eventually("the large one waits", || bucket.count(Call::Get) == 2 && client.snapshot().requests_waiting == 1).await;
    let small = tokio::spawn(client.head(OBJECT).into_future());
    eventually("the small one waits", || client.snapshot().requests_waiting == 2).await;
    gate.open();
    assert!(small.await.unwrap().is_ok() && large.await.unwrap().is_ok());
    assert_eq!(bucket.requests(Call::Head)[0].number, 2);
}

async fn calls_that_nobody_polls_hold_up_no_others(driver: Driver) {
    const CALLS: usize = 2500;
    let (bucket, gate) = holding_back(driver, Call::Head, 0);
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().concurrency(4).build().unwrap();
    let mut heads =
        futures_util::stream::repeat_with(|| client.head(OBJECT).into_future()).take(CALLS).buffer_unordered(CALLS);
    tokio::select! {
        head = heads.next() => panic!("the gate let one through: {head:?}"),
        () = eventually("most wait to be admitted", || client.snapshot().calls_waiting > CALLS / 2) => gate.open(),
    }
    // As in the body of a loop over the results, the stream is not polled meanwhile.
    let put = tokio::time::timeout(Duration::from_secs(60), client.put("s3://bucket/other", "x")).await;
    assert!(put.expect("the call was never admitted").is_ok());
    assert_eq!(heads.try_collect::<Vec<_>>().await.unwrap().len(), CALLS);
}

async fn a_call_awaited_on_a_ring_stays_there(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    let (rings, (gate, held)): (Vec<&Handle>, _) = (client.rings().collect(), Gate::pair());
    // Anything sent to the other ring would never finish.
    let blocked = rings[0].spawn(async move || held.wait());
    let own = client.clone();
    let calls = rings[1].spawn(async move || {
        for version in 0..10 {
            own.put(OBJECT, object(version, SMALL)).await.unwrap();
            assert_same(own.get(OBJECT).await.unwrap().bytes(), &object(version, SMALL));
        }
    });
    let finished = tokio::time::timeout(Duration::from_secs(30), calls).await;
    gate.open();
    assert_eq!((finished, blocked.await), (Ok(Ok(())), Ok(())));
}

async fn calls_fail_when_their_ring_dies(driver: Driver) {
    for destination in ALL {
        let (bucket, gate) = holding_back(driver, Call::Get, 1);
        let bucket = bucket.holding(LARGE);
        let client = bucket.client();
        let killing = async {
            eventually("all parts are under way", || bucket.count(Call::Get) == 5).await;
            kill(client.rings().next().unwrap()).await;
            gate.open();
        };
        tokio::join!(destination.whole(client.get(OBJECT), LARGE), killing).0.fails(ErrorKind::Stopped);
        destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE));

        kill(client.rings().last().unwrap()).await;
        destination.whole(client.get(OBJECT), LARGE).await.fails(ErrorKind::Stopped);
        client.idle().await;
    }
}

async fn an_upload_is_aborted_when_its_ring_dies(driver: Driver) {
    let (bucket, gate) = holding_back(driver, Call::Part, 0);
    let client = bucket.client();
    let (ring, put) = (client.rings().next().unwrap(), client.put(OBJECT, vec![1; MULTIPART]));
    let putting = ring.spawn(move || put.into_future());
    eventually("the parts are under way", || bucket.count(Call::Part) == 2).await;
    kill(ring).await;
    assert!(putting.await.is_err());
    eventually("the upload is aborted", || bucket.open_uploads() == 0).await;
    gate.open();
}

async fn clients_that_share_threads_share_limits(driver: Driver) {
    let ((one, gate), other) = (holding_back(driver, Call::Get, 0), Bucket::start(driver).holding(SMALL));
    let one = one.holding(SMALL);
    let first = one.builder().connections(2).memory_limit(MIB as u64).build().unwrap();
    let second = Client::builder().endpoint(other.server.url()).anonymous().share_with(&first).build().unwrap();
    assert!(first.rings().eq(second.rings()));

    let busy = tokio::spawn(join_all([(); 2].map(|()| first.get(OBJECT).into_future())));
    eventually("both sockets are in use", || one.count(Call::Get) == 2).await;
    let waiting = tokio::spawn(second.get(OBJECT).into_future());
    eventually("the second client waits", || first.snapshot().requests_waiting == 1).await;
    assert_eq!(other.server.connections_accepted(), 0);
    gate.open();
    assert!(busy.await.unwrap().iter().all(Result::is_ok) && waiting.await.unwrap().is_ok());
    assert!(second.snapshot().connections <= 2);

    drop(first);
    other.generate(KEY, 1, 2 << 20);
    failure(second.get(OBJECT).await, ErrorKind::LimitExceeded);
}

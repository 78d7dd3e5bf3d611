//! Batches of downloads, and calls through a queue with no executor.

use crate::prelude::*;
use objring::{Buffer, CompletionQueue, Control, Order};
use rustix::event::{PollFd, PollFlags, poll};

on_both_drivers!(
    results_come_in_order_or_as_they_finish,
    each_item_has_its_own_range_and_destination,
    later_results_never_starve_the_next,
    a_queue_gives_each_call_one_completion,
    a_queues_descriptor_is_readable_only_when_there_is_work,
);

/// It answers for the range that starts at 0 only once the gate is open.
fn holding_back_the_first(driver: Driver, len: usize) -> (Bucket, Gate) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        if turn.request.header("range").is_some_and(|range| range.starts_with("bytes=0-")) {
            held.wait();
        }
        turn.serve()
    });
    (bucket.holding(len), gate)
}

async fn results_come_in_order_or_as_they_finish(driver: Driver) {
    let (bucket, gate) = holding_back_the_first(driver, SMALL);
    let client = bucket.client();
    let items = || (0..5).map(|at| (at, client.get(OBJECT).range(at..at + 9)));
    let (mut in_order, mut as_finished) =
        (client.batch(items(), Order::AsGiven), client.batch(items(), Order::AsFinished));
    for _ in 1..5 {
        assert_ne!(as_finished.next().await.unwrap().0, 0);
    }
    assert!(tokio::time::timeout(A_WHILE, in_order.next()).await.is_err());
    eventually("later items run meanwhile", || bucket.count(Call::Get) == 10).await;
    gate.open();
    assert_eq!(as_finished.map(|(tag, _)| tag).collect::<Vec<_>>().await, [0]);
    let results: Vec<_> = in_order.map(|(tag, got)| (tag, got.unwrap().into_bytes())).collect().await;
    assert_eq!(results, (0..5).map(|at| (at, generate(1, at..at + 9))).collect::<Vec<_>>());
}

async fn each_item_has_its_own_range_and_destination(driver: Driver) {
    let (bucket, folder) = (Bucket::start(driver).holding(LARGE), tempfile::tempdir().unwrap());
    let client = bucket.client();
    let gets = || {
        [
            ("tail", client.get(OBJECT).suffix(9)),
            ("missing", client.get("s3://bucket/missing")),
            ("all", client.get(OBJECT)),
        ]
    };
    let mut filled = client.batch(gets().map(|(tag, get)| (tag, (get, Buffer::new(LARGE)))), Order::AsGiven);
    assert_same(filled.next().await.unwrap().1.unwrap().bytes(), &object(1, LARGE)[LARGE - 9..]);
    let (error, back) = filled.next().await.unwrap().1.unwrap_err().into_parts();
    assert!(error.kind() == ErrorKind::NotFound && back.is_some());
    assert_same(filled.next().await.unwrap().1.unwrap().bytes(), &object(1, LARGE));

    let files = futures_util::stream::iter(gets()).map(|(tag, get)| (tag, (get, folder.path().join(tag))));
    let saved: Vec<_> = client.batch_stream(files, Order::AsFinished).collect().await;
    assert!(saved.len() == 3 && saved.iter().all(|(tag, saved)| saved.is_ok() == (*tag != "missing")));
    assert_same(&std::fs::read(folder.path().join("all")).unwrap(), &object(1, LARGE));
}

async fn later_results_never_starve_the_next(driver: Driver) {
    const LIMIT: u64 = 2 << 20;
    let (bucket, gate) = holding_back_the_first(driver, 3 * MIB);
    let client = bucket.builder().concurrency(16).memory_limit(LIMIT).part_size(LIMIT).build().unwrap();
    let range = |nth: u64| nth..nth + if nth.is_multiple_of(5) { LIMIT } else { LIMIT / 6 };
    let batch = client.batch((0..16).map(|nth| (nth, client.get(OBJECT).range(range(nth)))), Order::AsGiven);
    let reading = batch.map(|(nth, got)| assert_same(got.unwrap().bytes(), &generate(1, range(nth)))).count();
    let opening = async {
        eventually("later results hold what they may", || client.snapshot().memory_waiting == 14).await;
        gate.open();
    };
    assert_eq!(tokio::join!(reading, opening).0, 16);
    assert!(client.snapshot().memory_peak <= LIMIT * 5 / 4);
}

async fn a_queue_gives_each_call_one_completion(driver: Driver) {
    let (bucket, _never) = holding_back_the_first(driver, LARGE);
    let client = bucket.client();
    let without_an_executor = std::thread::spawn(move || {
        let (queue, control) = (CompletionQueue::new(50).unwrap(), Control::new());
        let fill = |at: u64| client.get(OBJECT).range(at..at + 100).control(&control).fill(Buffer::new(100));
        assert!(queue.reap(9, None).is_empty() && (0..50).all(|tag| queue.submit(tag, fill(tag)).is_ok()));
        assert!(queue.submit(50, fill(50)).is_err());
        let mut tags = Vec::new();
        while tags.len() < 49 {
            for completion in queue.reap(7, None) {
                assert_same(completion.output.unwrap().bytes(), &generate(1, completion.tag..completion.tag + 100));
                tags.push(completion.tag);
            }
        }
        tags.sort();
        assert!(tags.into_iter().eq(1..50) && queue.reap(1, Some(A_WHILE)).is_empty() && queue.pending() == 1);
        drop(control.cancel());
        let (error, back) = queue.reap(9, None).remove(0).output.unwrap_err().into_parts();
        assert!(error.kind() == ErrorKind::Cancelled && back.is_some() && queue.pending() == 0);
    });
    without_an_executor.join().unwrap();
}

async fn a_queues_descriptor_is_readable_only_when_there_is_work(driver: Driver) {
    let (bucket, gate) = holding_back_the_first(driver, SMALL);
    let (client, queue) = (bucket.client(), CompletionQueue::new(2).unwrap());
    let is_readable =
        |wait: Duration| poll(&mut [PollFd::new(&queue, PollFlags::IN)], Some(&wait.try_into().unwrap())).unwrap() == 1;
    assert!((0..2).all(|tag| queue.submit(tag, client.get(OBJECT).range(0..9)).is_ok()));
    assert!(queue.reap(2, Some(Duration::ZERO)).is_empty() && !is_readable(A_WHILE));
    gate.open();
    while queue.pending() > 0 {
        assert!(is_readable(30 * STALL));
        assert!(queue.reap(1, Some(Duration::ZERO)).iter().all(|completion| completion.output.is_ok()));
    }
    assert!(queue.reap(1, Some(Duration::ZERO)).is_empty() && !is_readable(Duration::ZERO));
}

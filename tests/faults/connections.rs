//! Pooled connections that have died, slow ones that have not, and the deadlines that tell them apart.

use crate::prelude::*;
use futures_util::future::join_all;
use std::sync::Barrier;
use std::thread;

on_both_drivers!(
    dead_pooled_connections_cost_no_attempts,
    a_connection_closed_while_idle_is_not_used,
    bytes_that_arrive_unasked_are_not_taken_for_a_reply,
    a_busy_connection_takes_no_unasked_bytes_either,
    a_reply_that_precedes_the_end_of_the_body_is_not_slept_on,
    a_slow_body_is_not_a_stall,
    a_slow_upload_is_not_a_stall,
    a_paused_consumer_is_not_a_stall,
    a_cut_body_resumes_where_it_stopped,
    a_stalled_body_resumes_where_it_stopped,
    a_quiet_copy_or_completion_is_not_a_stall,
    silence_ends_in_a_timeout,
    a_deadline_covers_the_whole_call,
    a_deadline_covers_the_wait_for_admission,
);

async fn dead_pooled_connections_cost_no_attempts(driver: Driver) {
    const POOLED: usize = 64;
    let deaths: [fn(&mut Turn) -> std::io::Result<()>; 3] =
        [|turn| turn.peer.close(), |turn| turn.peer.reset(), |turn| turn.peer.stay_silent()];
    for die in deaths {
        let all_open = Barrier::new(POOLED);
        let bucket = Bucket::scripted(driver, move |turn| match turn.request.connection < POOLED {
            true if turn.request.number_on_connection > 0 => die(turn),
            true => {
                all_open.wait();
                turn.serve()
            }
            false => turn.serve(),
        });
        let bucket = bucket.holding(SMALL);
        let client = bucket.builder().max_attempts(1).stall_timeout(3 * STALL).build().unwrap();
        assert!(join_all((0..POOLED).map(|_| client.head(OBJECT).into_future())).await.iter().all(Result::is_ok));
        let budget = client.snapshot().retry_budget;

        assert_eq!(client.put(OBJECT, object(2, SMALL)).await.unwrap().report().attempts(), 2);
        for got in join_all((0..8).map(|_| client.get(OBJECT).into_future())).await {
            assert!(got.unwrap().bytes() == &object(2, SMALL));
        }
        assert_eq!(client.snapshot().retry_budget, budget);
    }
}

async fn a_connection_closed_while_idle_is_not_used(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.serve().and_then(|()| turn.peer.close()));
    let client = bucket.client();
    for key in ["first", "second"] {
        // Sent on the dead connection, this would have to be repeated, and its outcome be in doubt.
        assert_eq!(client.put(("bucket", key), "x").if_none_match("*").await.unwrap().report().attempts(), 1);
        eventually("the server closes", || bucket.server.connections_open() == 0).await;
    }
}

async fn bytes_that_arrive_unasked_are_not_taken_for_a_reply(driver: Driver) {
    let ((gate, idle), (sent, count)) = (Gate::pair(), counter());
    let bucket = Bucket::scripted(driver, move |turn| {
        turn.serve()?;
        if turn.nth == 0 {
            idle.wait();
            Response::new(200, object(9, SMALL)).send(turn.peer)?;
            count.fetch_add(1, SeqCst);
        }
        Ok(())
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.client();
    client.get(OBJECT).await.unwrap();
    gate.open();
    eventually("the stray reply is sent", || sent.load(SeqCst) == 1).await;
    assert_same(client.get(OBJECT).await.unwrap().bytes(), &object(1, SMALL));
    assert_eq!(bucket.server.connections_accepted(), 2);
}

/// One that has only just answered, as often before, is not inspected before it is used.
async fn a_busy_connection_takes_no_unasked_bytes_either(driver: Driver) {
    const SOUND: usize = 20;
    let ((gate, idle), (sent, count)) = (Gate::pair(), counter());
    let bucket = Bucket::scripted(driver, move |turn| {
        turn.serve()?;
        if turn.nth == SOUND - 1 {
            idle.wait();
            Response::new(200, object(9, SMALL)).send(turn.peer)?;
            count.fetch_add(1, SeqCst);
        }
        Ok(())
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().hedging(false).build().unwrap();
    for _ in 0..SOUND {
        client.get(OBJECT).await.unwrap();
    }
    gate.open();
    while sent.load(SeqCst) == 0 {
        thread::yield_now();
    }
    assert_same(client.get(OBJECT).await.unwrap().bytes(), &object(1, SMALL));
    assert_eq!(bucket.server.connections_accepted(), 2);
}

async fn a_reply_that_precedes_the_end_of_the_body_is_not_slept_on(driver: Driver) {
    let server = crate::support::scripted::Scripted::start(|_, peer| {
        peer.send(crate::support::scripted::head(200, &[("etag", "\"1\""), ("content-length", "0")]))?;
        thread::sleep(Duration::from_millis(50));
        peer.copy_body(&mut std::io::sink())
    });
    let client =
        crate::support::builder(&server.url(), driver).upload_checksums(false).part_size(32 << 20).build().unwrap();
    // Nothing but the look for a stall, after 5 s, would wake a task that had missed the end of its last send.
    client.put(OBJECT, vec![0; 32 << 20]).timeout(Duration::from_millis(4500)).await.unwrap();
}

async fn a_slow_body_is_not_a_stall(driver: Driver) {
    // Long enough for a low-water mark, which hides the trickle from the receiver.
    const LEN: u64 = 400_000;
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        response.send_only(turn.peer, 0)?;
        (0..50).try_for_each(|step| {
            thread::sleep(STALL / 15);
            response.send_body(turn.peer, step * LEN / 50..(step + 1) * LEN / 50)
        })
    });
    let bucket = bucket.holding(LEN as usize);
    let client = bucket.builder().part_size(LEN).stall_timeout(STALL).build().unwrap();
    for outcome in join_all(ALL.map(|destination| destination.whole(client.get(OBJECT), LEN as usize))).await {
        assert_eq!(outcome.gives(&object(1, LEN as usize)).attempts(), 1);
    }
}

async fn a_slow_upload_is_not_a_stall(driver: Driver) {
    struct Dawdler(usize);
    impl std::io::Write for Dawdler {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            thread::sleep(Duration::from_millis(if self.0 < 4 * MIB { 6 } else { 0 }));
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let bucket = Bucket::scripted(driver, |turn| {
        turn.peer.copy_body(&mut Dawdler(0))?;
        turn.peer.reply(200, &[("etag", "\"slow\"")], "")
    });
    let client = bucket.builder().part_size(16 * MIB as u64).stall_timeout(STALL).build().unwrap();
    assert_eq!(client.put(OBJECT, vec![7; 16 * MIB]).await.unwrap().report().attempts(), 1);
}

async fn a_paused_consumer_is_not_a_stall(driver: Driver) {
    let bucket = Bucket::start(driver).holding(20 * PART);
    let client = bucket.builder().concurrency(2).stall_timeout(STALL).build().unwrap();
    let mut reader = client.get(OBJECT).reader().await.unwrap();
    let mut bytes = reader.chunk().await.unwrap().unwrap().to_vec();
    sleep(3 * STALL).await;
    tokio::io::copy(&mut reader, &mut bytes).await.unwrap();
    assert_same(&bytes, &object(1, 20 * PART));
    assert_eq!(reader.report().unwrap().retries(), 0);
}

/// Sends half of the first reply, ends it with `end`, and checks that only the rest is asked for.
async fn resumes_after(driver: Driver, destination: Destination, end: fn(&mut Turn) -> std::io::Result<()>) {
    let bucket = Bucket::scripted(driver, move |turn| {
        if !turn.is(Call::Get, 0) {
            return turn.serve();
        }
        turn.answer()?.send_only(turn.peer, PART as u64 / 2)?;
        end(turn)
    });
    let bucket = bucket.holding(PART);
    let client = bucket.builder().stall_timeout(STALL).build().unwrap();
    let report = destination.whole(client.get(OBJECT), PART).await.gives(&object(1, PART));
    assert_eq!((report.retries(), report.retry_reasons().len()), (1, 1));
    let resumed = bucket.requests(Call::Get).pop().unwrap();
    assert_eq!(resumed.header("if-match"), Some("\"v1\""));
    assert_eq!(resumed.header("range"), Some(&*format!("bytes={}-{}", PART / 2, PART - 1)));
}

async fn a_cut_body_resumes_where_it_stopped(driver: Driver) {
    for destination in ALL {
        resumes_after(driver, destination, |turn| turn.peer.close()).await;
        resumes_after(driver, destination, |turn| turn.peer.reset()).await;
    }
}

async fn a_stalled_body_resumes_where_it_stopped(driver: Driver) {
    join_all(ALL.map(|destination| resumes_after(driver, destination, |turn| turn.peer.stay_silent()))).await;
}

async fn a_quiet_copy_or_completion_is_not_a_stall(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        response.send_only(turn.peer, 0)?;
        if matches!(turn.call, Call::Copy | Call::Complete) {
            thread::sleep(3 * STALL);
        }
        response.send_body(turn.peer, 0..if response.head_only { 0 } else { response.body.len() })
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().stall_timeout(STALL).build().unwrap();
    let upload = client.upload("s3://bucket/parts").multipart().await.unwrap();
    let part = upload.put_part(1, "only").await.unwrap();
    tokio::try_join!(client.copy(OBJECT, "s3://bucket/copy").into_future(), upload.complete([part])).unwrap();
    assert_eq!((bucket.count(Call::Copy), bucket.count(Call::Complete)), (1, 1));
}

async fn silence_ends_in_a_timeout(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.peer.stay_silent());
    let client = bucket.builder().stall_timeout(STALL / 5).max_attempts(2).build().unwrap();
    for outcome in join_all(ALL.map(|destination| destination.whole(client.get(OBJECT), SMALL))).await {
        assert!(outcome.fails(ErrorKind::TimedOut).to_string().contains("2 attempts"));
    }
    failure(client.put(OBJECT, "x").await, ErrorKind::TimedOut);
    assert_at_rest(&client).await;
}

async fn a_deadline_covers_the_whole_call(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        turn.answer()?.send_only(turn.peer, 1)?;
        thread::sleep(STALL / 20);
        turn.peer.close()
    });
    let bucket = bucket.holding(LARGE);
    let client = bucket.builder().call_timeout(STALL / 2).build().unwrap();
    for outcome in join_all(ALL.map(|destination| destination.whole(client.get(OBJECT), LARGE))).await {
        assert!(outcome.fails(ErrorKind::TimedOut).to_string().contains("deadline of 500ms"));
    }
    assert_at_rest(&client).await;
}

async fn a_deadline_covers_the_wait_for_admission(driver: Driver) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        held.wait();
        turn.serve()
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().concurrency(2).build().unwrap();
    let crowd = tokio::spawn(join_all((0..1100).map(|_| client.head(OBJECT).into_future())));
    eventually("calls wait to be admitted", || client.snapshot().calls_waiting > 0).await;
    Destination::Buffer.whole(client.get(OBJECT).timeout(A_WHILE), SMALL).await.fails(ErrorKind::TimedOut);
    failure(client.put(OBJECT, "x").if_match("v1").timeout(A_WHILE).await, ErrorKind::TimedOut);
    gate.open();
    assert!(crowd.await.unwrap().iter().all(Result::is_ok));
    assert_eq!(bucket.count(Call::Get) + bucket.count(Call::Put), 0);
}

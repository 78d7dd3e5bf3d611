//! Wakers that panic, rings that die, and threads that cannot be had.

use crate::prelude::*;
use crate::support::filter::kill_ring_undrained;
use futures_util::FutureExt;
use objring::Buffer;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

on_both_drivers!(
    a_callers_waker_that_panics_harms_no_call,
    a_fill_fails_when_its_ring_dies_with_the_buffer,
    a_lack_of_threads_is_named,
);

#[derive(Default)]
struct Bomb(AtomicBool);

impl Wake for Bomb {
    fn wake(self: Arc<Bomb>) {
        self.0.store(true, SeqCst);
        panic!("on purpose");
    }
}

async fn a_callers_waker_that_panics_harms_no_call(driver: Driver) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        held.wait();
        turn.serve()
    });
    let (bucket, bombs) = (bucket.holding(100), [(); 2].map(|()| Arc::new(Bomb::default())));
    let client = bucket.builder().threads(1).build().unwrap();
    let (mut get, mut idle) = (client.get(OBJECT).into_future(), client.idle().boxed());
    let wakers = bombs.clone().map(Waker::from);
    assert!(get.poll_unpin(&mut Context::from_waker(&wakers[0])).is_pending());
    assert!(idle.poll_unpin(&mut Context::from_waker(&wakers[1])).is_pending());
    gate.open();
    eventually("both are woken", || bombs.iter().all(|bomb| bomb.0.load(SeqCst))).await;
    assert_same(get.await.unwrap().bytes(), &object(1, 100));
    assert_same(client.get(OBJECT).await.unwrap().bytes(), &object(1, 100));
}

async fn a_fill_fails_when_its_ring_dies_with_the_buffer(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        turn.answer()?.send_only(turn.peer, 100)?;
        turn.peer.stay_silent()
    });
    let bucket = bucket.holding(PART);
    let client = bucket.builder().threads(1).hedging(false).build().unwrap();
    let filling = tokio::spawn(client.get(OBJECT).fill(Buffer::new(PART)));
    eventually("the head has come", || client.snapshot().first_byte_latency.count() == 1).await;
    eventually("the body is awaited", || client.snapshot().rings[0].operations == 1).await;
    kill_ring_undrained(client.rings().next().unwrap()).await;
    let outcome = tokio::time::timeout(Duration::from_secs(20), filling).await.expect("it waits for ever");
    let (error, buffer) = outcome.unwrap().unwrap_err().into_parts();
    assert!(error.kind() == ErrorKind::Stopped && buffer.is_none(), "{error}");
}

async fn a_lack_of_threads_is_named(driver: Driver) {
    let no_threads = || Refusal::of(&[libc::SYS_clone, libc::SYS_clone3], libc::EAGAIN).apply().unwrap();
    let (bucket, folder) = (Bucket::start(driver).holding(100), tempfile::tempdir().unwrap());
    let builder = bucket.builder().threads(1);
    let client = builder.clone().build().unwrap();
    let building = std::thread::spawn(move || {
        no_threads();
        builder.build().unwrap_err()
    });
    client.rings().next().unwrap().spawn(async move || no_threads()).await.unwrap();
    for error in [building.join().unwrap(), client.get(OBJECT).to_file(folder.path().join("file")).await.unwrap_err()] {
        assert!(error.to_string().contains("no more threads"), "{error}");
    }
}

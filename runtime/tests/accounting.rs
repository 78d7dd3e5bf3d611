//! Tests that count the whole process's descriptors and buffers, and so run one at a time.

#[macro_use]
mod support;

use objring_runtime::{
    Buffer, Driver, File, Interest, RingThread, TaskError, TcpListener, TcpStream, pool, ready, sleep, spawn, yield_now,
};
use socket2::SockRef;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;
use std::{fs, io, thread};
use support::{LOOPBACK, NEVER, alone, begin, operations, pair, receive, ring, settle, wait};

/// Open descriptors, and bytes in buffers.
fn held() -> (usize, usize) {
    (fs::read_dir("/proc/self/fd").unwrap().count(), pool::bytes_in_use())
}

/// Allows for a helper thread that is still finishing a call.
fn assert_back_to(before: (usize, usize)) {
    for _ in 0..500 {
        if held() == before {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(held(), before);
}

/// Thousands of sockets left in TIME_WAIT would use up the machine's ports.
fn reset_on_close<S: AsFd>(socket: S) -> S {
    SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
    socket
}

async fn short_lived_pair() -> (TcpStream, TcpStream) {
    let (client, server) = pair().await;
    (reset_on_close(client), reset_on_close(server))
}

/// One operation of any kind, with everything that it needs. Connects go to `sink`.
async fn random_work(random: &mut fastrand::Rng, file: &File, sink: SocketAddr) -> Pin<Box<dyn Future<Output = ()>>> {
    let (len, peer_acts, file) = (random.usize(1..200_000), random.bool(), file.clone());
    let buffer = Buffer::for_overwrite(len).unwrap();
    match random.u8(..7) {
        0 => Box::pin(async move {
            let listener = TcpListener::bind(LOOPBACK).unwrap();
            let address = listener.local_addr().unwrap();
            let _peer = peer_acts.then(|| reset_on_close(std::net::TcpStream::connect(address).unwrap()));
            listener.accept().await.unwrap();
        }),
        1 => Box::pin(async move { drop(TcpStream::connect(sink).await) }),
        2 => {
            let (client, server) = short_lived_pair().await;
            if peer_acts {
                client.send_all(["some".into()]).await.unwrap();
            }
            Box::pin(async move {
                let _client = client;
                server.receive(buffer, 0..len).await.1.unwrap();
            })
        }
        3 => {
            let streams = short_lived_pair().await;
            SockRef::from(&streams.0).set_send_buffer_size(4096).unwrap();
            let chunks = vec![buffer.into_bytes(); random.usize(1..4)];
            Box::pin(async move {
                let (client, _server) = &streams;
                client.send_all(chunks).await.unwrap();
            })
        }
        4 => Box::pin(async move {
            let (reader, writer) = io::pipe().unwrap();
            let _writer = (!peer_acts).then_some(writer);
            ready(Arc::new(reader), Interest::Readable).await.unwrap();
        }),
        5 => Box::pin(async move { file.write_all_at(buffer.into_bytes(), 0).await.unwrap() }),
        _ => Box::pin(async move { drop(file.read_exact_at(buffer, 0).await) }),
    }
}

on_both_drivers!(futures_dropped_at_random_leave_nothing);
fn futures_dropped_at_random_leave_nothing(driver: Driver) {
    let (_alone, ring) = (alone(), ring(driver));
    let before = held();
    ring.block_on(async {
        let (mut random, file) = (fastrand::Rng::with_seed(1), File::from(tempfile::tempfile().unwrap()));
        // A dropped connect may still reach the kernel, so its port must not pass to another listener.
        let sink = std::net::TcpListener::bind(LOOPBACK).unwrap();
        sink.set_nonblocking(true).unwrap();
        let (mut live, mut cut_short) = (Vec::new(), 0);
        while cut_short < 4000 {
            live.push(random_work(&mut random, &file, sink.local_addr().unwrap()).await);
            sink.incoming().map_while(Result::ok).map(reset_on_close).for_each(drop);
            for _ in 0..random.u8(..4) {
                if random.bool() {
                    yield_now().await;
                } else {
                    live.retain_mut(|work| work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
                }
            }
            while live.len() > random.usize(..4) {
                drop(live.swap_remove(random.usize(..live.len())));
                cut_short += 1;
            }
        }
        drop(live);
        settle().await;
    });
    assert_back_to(before);
}

on_both_drivers!(stopping_a_ring_drains_its_operations);
fn stopping_a_ring_drains_its_operations(driver: Driver) {
    let _alone = alone();
    let before = held();
    let thread = RingThread::start("ring", driver).unwrap();
    let (report, started) = mpsc::channel();
    let task = thread.handle().spawn(move || async move {
        let mut peers = Vec::new();
        for _ in 0..50 {
            let (client, server) = pair().await;
            peers.push(client);
            for server in std::iter::repeat_n(Rc::new(server), 100) {
                spawn(async move { receive(&server, 8).await }).detach();
            }
        }
        while operations().await < 5000 {}
        report.send(pool::bytes_in_use()).unwrap();
        sleep(NEVER).await;
    });
    assert_eq!(started.recv().unwrap(), before.1 + 5000 * 4096);
    let handle = thread.handle().clone();
    drop(thread);
    assert_eq!((wait(task), handle.stats().operations), (Err(TaskError::Stopped), 0));
    drop(handle);
    assert_back_to(before);
}

on_both_drivers!(forgotten_futures_do_not_keep_a_ring_open);
fn forgotten_futures_do_not_keep_a_ring_open(driver: Driver) {
    let _alone = alone();
    let before = held();
    ring(driver).block_on(async {
        let ((client, _server), listener) = (pair().await, TcpListener::bind(LOOPBACK).unwrap());
        std::mem::forget((begin(receive(&client, 8)), begin(listener.accept()), begin(sleep(NEVER))));
        assert_eq!(operations().await, 2);
    });
    assert_back_to(before);
}

#[test]
fn a_block_is_in_use_until_its_last_part_is_dropped() {
    let _alone = alone();
    let before = pool::bytes_in_use();
    let mut buffer = Buffer::new(100_000);
    let part = buffer.split_to(1).into_bytes();
    drop(buffer);
    assert_eq!(pool::bytes_in_use(), before + pool::footprint(100_000));
    drop(part);
    assert_eq!(pool::bytes_in_use(), before);
}

/// Frees `count` marked buffers, takes as many again, and counts those that still have the mark.
fn reused(count: usize, len: usize, between: fn()) -> usize {
    pool::release_idle();
    let take = || Vec::from_iter((0..count).map(|_| Buffer::for_overwrite(len).unwrap()));
    take().iter_mut().for_each(|buffer| buffer[len - 1] = 7);
    between();
    take().iter().filter(|buffer| buffer[len - 1] == 7).count()
}

#[test]
fn blocks_are_reused_until_they_are_released() {
    let _alone = alone();
    for len in [100, 1 << 20] {
        assert_eq!(reused(3, len, || {}), 3);
        assert_eq!(Buffer::new(len)[len - 1], 0, "a reused block was not cleared");
        assert_eq!(reused(3, len, pool::release_idle), 0);
    }
}

#[test]
fn the_pool_keeps_a_bounded_amount() {
    let _alone = alone();
    assert_eq!(reused(140, 1 << 20, || {}), 128);
    assert_eq!(reused(40, 1 << 20, || drop(Buffer::new(2 << 20))), 38, "idle blocks have added to the peak");
    assert_eq!(reused(1, 17 << 20, || {}), 0);
}

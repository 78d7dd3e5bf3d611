//! The life of a send from the caller's own pages. Loopback always copies in the end, and says so.

use crate::support::{MOMENT, OnDrop, has_uring, pair, random_bytes, receive, ring, settle, skip, watch};
use bytes::Bytes;
use objring_runtime::{Driver, sleep, timeout};
use socket2::SockRef;
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

fn on_uring(test: impl AsyncFnOnce() + Send + 'static) {
    match has_uring() && ring(Driver::Uring).handle().driver().has_zero_copy() {
        true => watch(|| ring(Driver::Uring).block_on(test())),
        false => skip("no zero-copy sends"),
    }
}

/// One chunk, and whether it has been dropped.
fn watched(bytes: Vec<u8>) -> (VecDeque<Bytes>, Arc<AtomicBool>) {
    struct Watched<T>(Vec<u8>, T);
    impl<T> AsRef<[u8]> for Watched<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let is_dropped = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_dropped);
    ([Bytes::from_owner(Watched(bytes, OnDrop(move || flag.store(true, SeqCst))))].into(), is_dropped)
}

#[test]
fn the_bytes_are_held_until_the_peer_has_them() {
    on_uring(async || {
        let ((sender, peer), bytes) = (pair().await, random_bytes(2 << 20));
        SockRef::from(&sender).set_send_buffer_size(1 << 20).unwrap();
        let (mut chunks, is_dropped) = watched(bytes.clone());
        let (sent, mut notification) = sender.send_zero_copy(&mut chunks, 1 << 20).await.unwrap();
        assert!(sent <= 1 << 20 && chunks[0] == bytes[sent..]);
        drop(chunks);
        assert!(timeout(5 * MOMENT, &mut notification).await.is_err() && !is_dropped.load(SeqCst));
        let mut arrived = Vec::new();
        while arrived.len() < sent {
            arrived.extend(receive(&peer, 1 << 20).await.unwrap());
        }
        assert!(notification.await, "loopback copies");
        assert!(is_dropped.load(SeqCst) && arrived == bytes[..sent]);
    });
}

#[test]
fn a_peer_that_reads_nothing_keeps_them_only_until_the_close() {
    on_uring(async || {
        let (sender, _peer) = pair().await;
        SockRef::from(&sender).set_send_buffer_size(1 << 20).unwrap();
        let (mut chunks, is_dropped) = watched(vec![1; 2 << 20]);
        drop((sender.send_zero_copy(&mut chunks, usize::MAX).await.unwrap(), chunks));
        sleep(5 * MOMENT).await;
        assert!(!is_dropped.load(SeqCst));
        drop(sender);
        settle().await;
        assert!(is_dropped.load(SeqCst));
    });
}

#[test]
fn a_send_that_fails_or_is_cancelled_lets_them_go() {
    on_uring(async || {
        let (sender, _peer) = pair().await;
        let (mut chunks, is_dropped) = watched(vec![1; 64 << 20]);
        while timeout(MOMENT, sender.send_zero_copy(&mut chunks, 256 << 10)).await.is_ok_and(|sent| sent.is_ok()) {}
        sender.shutdown(std::net::Shutdown::Write);
        assert!(sender.send_zero_copy(&mut chunks, 4096).await.is_err());
        drop((sender, chunks));
        settle().await;
        assert!(is_dropped.load(SeqCst));
    });
}

#[test]
fn epoll_has_none() {
    ring(Driver::Epoll).block_on(async {
        let refused = pair().await.0.send_zero_copy(&mut [Bytes::from("x")].into(), 1).await;
        assert_eq!(refused.err().map(|error| error.kind()), Some(ErrorKind::Unsupported));
    });
}

//! TCP, and readiness of other descriptors.

use crate::support::{LOOPBACK, MOMENT, begin, operations, pair, random_bytes, receive, ring, settle, skip, wait};
use bytes::Bytes;
use objring_runtime::{Buffer, Driver, Interest, RingThread, TcpListener, TcpStream, ready, spawn, timeout};
use socket2::{Domain, Socket, Type};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv6Addr, Shutdown, SocketAddr};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;

async fn exchange_on(address: SocketAddr) {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    let server = spawn(async move {
        let stream = listener.accept().await.unwrap();
        let request = receive(&stream, 64).await.unwrap();
        stream.send_all(["re: ".into(), request.into()]).await.unwrap();
    });
    objring_runtime::yield_now().await;
    let client = TcpStream::connect(address).await.unwrap();
    client.send_all(["ping".into()]).await.unwrap();
    server.await.unwrap();
    assert_eq!(receive(&client, 64).await.unwrap(), b"re: ping");
    assert_eq!(receive(&client, 64).await.unwrap(), b"");
}

on_both_drivers!(async a_request_gets_its_reply);
async fn a_request_gets_its_reply() {
    exchange_on(LOOPBACK).await;
}

on_both_drivers!(async a_request_gets_its_reply_over_ipv6);
async fn a_request_gets_its_reply_over_ipv6() {
    let address = SocketAddr::from((Ipv6Addr::LOCALHOST, 0));
    match std::net::TcpListener::bind(address) {
        Ok(_) => exchange_on(address).await,
        Err(error) => skip(&format!("no IPv6: {error}")),
    }
}

on_both_drivers!(async a_refused_connection_is_an_error);
async fn a_refused_connection_is_an_error() {
    // Bound but not listening, so that no other test can take the port.
    let closed = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    closed.bind(&LOOPBACK.into()).unwrap();
    let refused = TcpStream::connect(closed.local_addr().unwrap().as_socket().unwrap()).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

on_both_drivers!(async a_receive_writes_only_inside_its_range);
async fn a_receive_writes_only_inside_its_range() {
    let (client, server) = pair().await;
    client.send_all(["abcdefgh".into()]).await.unwrap();
    let (buffer, count) = server.receive(Buffer::from(b"........".to_vec()), 2..5).await;
    assert_eq!((&buffer[..], count.unwrap()), (&b"..abc..."[..], 3));
}

#[test]
#[should_panic(expected = "outside the buffer")]
fn a_range_outside_the_buffer_is_refused() {
    ring(Driver::Auto).block_on(async { drop(pair().await.0.receive(Buffer::new(8), 4..9).await) });
}

on_both_drivers!(async large_bodies_cross_in_both_directions_at_once);
async fn large_bodies_cross_in_both_directions_at_once() {
    let data = Bytes::from(random_bytes(16 << 20));
    // More chunks than one call takes, some of them empty; and one chunk that no call takes whole.
    let pieces = data.chunks(10_007).flat_map(|chunk| [data.slice_ref(chunk), Bytes::new()]).collect();
    let (client, server) = pair().await;
    let ends = [(client, pieces), (server, vec![data.clone()])].map(|(stream, chunks)| {
        let (stream, len) = (Rc::new(stream), data.len());
        let sender = Rc::clone(&stream);
        spawn(async move { sender.send_all(chunks).await.unwrap() }).detach();
        spawn(async move {
            let (mut buffer, mut filled) = (Buffer::new(len), 0);
            while filled < len {
                let (back, count) = stream.receive(buffer, filled..len).await;
                (buffer, filled) = (back, filled + count.unwrap());
            }
            buffer
        })
    });
    for end in ends {
        assert!(end.await.unwrap()[..] == data[..]);
    }
}

on_both_drivers!(async a_short_send_leaves_the_rest);
async fn a_short_send_leaves_the_rest() {
    let (client, _server) = pair().await;
    socket2::SockRef::from(&client).set_send_buffer_size(64 << 10).unwrap();
    let body = Buffer::new(32 << 20).into_bytes();
    let mut chunks = VecDeque::from(["head".into(), body.clone()]);
    let sent = client.send(&mut chunks).await.unwrap();
    assert_eq!(chunks.len(), 1);
    assert_eq!(chunks[0].as_ptr_range(), body[sent - 4..].as_ptr_range());
    assert_eq!(client.send(&mut VecDeque::new()).await.unwrap(), 0);
}

on_both_drivers!(async a_reset_fails_both_directions_and_returns_the_buffer);
async fn a_reset_fails_both_directions_and_returns_the_buffer() {
    let (client, server) = pair().await;
    socket2::SockRef::from(&server).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(server);
    let (buffer, result) = client.receive(Buffer::from(b"mine".to_vec()), 0..4).await;
    assert_eq!((&buffer[..], result.unwrap_err().kind()), (&b"mine"[..], ErrorKind::ConnectionReset));
    assert_eq!(client.send_all(["x".into()]).await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

on_both_drivers!(async shutdown_ends_a_waiting_receive);
async fn shutdown_ends_a_waiting_receive() {
    let (client, _server) = pair().await;
    let waiting = begin(receive(&client, 8));
    assert_eq!(operations().await, 1);
    client.shutdown(Shutdown::Read);
    assert_eq!(waiting.await.unwrap(), b"");
}

on_both_drivers!(async a_receive_waits_for_the_low_water_mark_or_the_end);
async fn a_receive_waits_for_the_low_water_mark_or_the_end() {
    let (client, server) = pair().await;
    server.set_low_water_mark(8).unwrap();
    client.send_all(["abc".into()]).await.unwrap();
    let mut waiting = begin(receive(&server, 64));
    assert!(timeout(MOMENT, &mut waiting).await.is_err());
    client.send_all(["def".into()]).await.unwrap();
    assert!(timeout(MOMENT, &mut waiting).await.is_err());
    client.send_all(["gh".into()]).await.unwrap();
    assert_eq!(waiting.await.unwrap(), b"abcdefgh");
    client.send_all(["end".into()]).await.unwrap();
    drop(client);
    assert_eq!(receive(&server, 64).await.unwrap(), b"end");
}

on_both_drivers!(async peeking_takes_nothing);
async fn peeking_takes_nothing() {
    let (client, server) = pair().await;
    let server = Arc::new(server);
    assert_eq!(server.peek().unwrap(), None);
    client.send_all(["abc".into()]).await.unwrap();
    ready(Arc::clone(&server), Interest::Readable).await.unwrap();
    assert_eq!((server.peek().unwrap(), server.queued_bytes()), (Some(1), (3, 0)));
    assert_eq!(receive(&server, 8).await.unwrap(), b"abc");
    drop(client);
    ready(Arc::clone(&server), Interest::Readable).await.unwrap();
    assert_eq!(server.peek().unwrap(), Some(0));
}

on_both_drivers!(async readiness_is_told_apart_by_direction);
async fn readiness_is_told_apart_by_direction() {
    let (near, mut far) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    let near = Arc::new(near);
    let queued: usize = std::iter::from_fn(|| (&*near).write(&[0; 4096]).ok()).sum();
    let mut readable = begin(ready(Arc::clone(&near), Interest::Readable));
    let mut writable = begin(ready(Arc::clone(&near), Interest::Writable));
    assert!(timeout(MOMENT, &mut writable).await.is_err());
    far.read_exact(&mut vec![0; queued]).unwrap();
    writable.await.unwrap();
    assert!(timeout(MOMENT, &mut readable).await.is_err());
    far.write_all(b"x").unwrap();
    readable.await.unwrap();
}

on_both_drivers!(async a_hang_up_counts_as_ready);
async fn a_hang_up_counts_as_ready() {
    let (reader, writer) = io::pipe().unwrap();
    let waiting = begin(ready(Arc::new(reader), Interest::Readable));
    assert_eq!(operations().await, 1);
    drop(writer);
    assert!(waiting.await.is_ok());
}

on_both_drivers!(a_stream_moves_between_rings);
fn a_stream_moves_between_rings(driver: Driver) {
    let (client, server) = ring(driver).block_on(pair());
    let other = RingThread::start("other", driver).unwrap();
    let received = other.handle().spawn(move || async move { receive(&server, 8).await.unwrap() });
    ring(driver).block_on(client.send_all(["moved".into()])).unwrap();
    assert_eq!(wait(received).unwrap(), b"moved");
}

on_both_drivers!(async more_operations_than_the_queues_hold_all_finish);
async fn more_operations_than_the_queues_hold_all_finish() {
    let (mut clients, mut tasks) = (Vec::new(), Vec::new());
    for _ in 0..60 {
        let (client, server) = pair().await;
        clients.push(client);
        tasks.extend(std::iter::repeat_n(Rc::new(server), 100).map(|server| async move { receive(&server, 1).await }));
    }
    let waiting = Vec::from_iter(tasks.into_iter().map(begin));
    objring_runtime::sleep(MOMENT).await;
    assert_eq!(operations().await, 6000);
    // Sent behind the loop's back, so that every receive becomes ready within one turn.
    for client in &clients {
        assert_eq!(socket2::SockRef::from(client).send(&Vec::from_iter(0..100)).unwrap(), 100);
    }
    let mut counts = [0; 100];
    for receive in waiting {
        counts[usize::from(receive.await.unwrap()[0])] += 1;
    }
    assert_eq!(counts, [60; 100]);
    settle().await;
}

on_both_drivers!(async bytes_that_precede_a_request_are_not_its_reply);
async fn bytes_that_precede_a_request_are_not_its_reply() {
    let (client, server) = pair().await;
    let ask = async || {
        let reply =
            begin(client.receive_expecting(Buffer::new(64), 0..64, objring_runtime::Expecting::ReplyToNextSend));
        client.send_all(["request".into()]).await.unwrap();
        [reply]
    };
    let [reply] = ask().await;
    server.send_all(["reply".into()]).await.unwrap();
    assert_eq!(reply.await.1.unwrap(), 5);

    server.send_all(["unasked".into()]).await.unwrap();
    while client.peek().unwrap().is_none() {}
    let [reply] = ask().await;
    assert_eq!(reply.await.1.unwrap_err().raw_os_error(), Some(libc::EPROTO));
}

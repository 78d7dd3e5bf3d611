//! Servers whose verbs do what versitygw's do. The built-in server keeps their objects, over plain HTTP.

use crate::front::{Front, Passing};
use crate::setup::Setup;
use crate::support::bucket::{Content, Response};
use crate::wire::{self, CANCEL, DIAL_TOKEN, Headers, PREPARE, READY, TOKEN, field, hex_field};
use objring::Buffer;
use objring_runtime::rdma::{Device, Lease, Memory};
use objring_runtime::{RingThread, sleep, timeout};
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use tokio::sync::oneshot;

/// For checking READY's signature, and the like.
const CONNECT_DELAY: Duration = Duration::from_millis(5);
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(5);

type Answer = mpsc::Sender<Response>;

/// An rc-v2 server that keeps to the GID of `device`, and connects its queue pair only on READY.
pub fn connecting_on_ready(setup: Setup, device: Device) -> Front {
    let (ring, sessions) = (RingThread::start("foreign", setup.driver).unwrap(), Mutex::new(HashMap::new()));
    Front::scripted(setup, move |passing| {
        let (headers, server, (answer, answered)) = (passing.request.headers.clone(), passing.server, mpsc::channel());
        let take_session = || sessions.lock().unwrap().remove(field(&headers, "x-amz-rdma-session"));
        match passing.request.path() {
            PREPARE => {
                let (id, device, (signal, ready)) =
                    (format!("{:032x}", fastrand::u128(..)), device.clone(), oneshot::channel());
                sessions.lock().unwrap().insert(id.clone(), signal);
                ring.handle().spawn(move || session(device, server, id, headers, answer, ready)).detach();
            }
            READY => drop(take_session().unwrap().send((headers, answer))),
            CANCEL => {
                drop((take_session(), answer.send(Response::new(200, ""))));
            }
            _ => return passing.pass(),
        }
        answered.recv().map_err(io::Error::other)?.with("x-amz-rdma-protocol", "hipobj-rc-v2").send(passing.peer)
    })
}

async fn session(
    device: Device,
    server: SocketAddr,
    id: String,
    offer: Headers,
    answer: Answer,
    ready: oneshot::Receiver<(Headers, Answer)>,
) -> io::Result<()> {
    let [len, offset] = ["x-amz-rdma-size", "x-amz-rdma-offset"].map(|name| field(&offer, name).parse().unwrap());
    let (op, cookie) = (field(&offer, "x-amz-rdma-op"), hex_field(&offer, "x-amz-rdma-cookie") as u32);
    let line = format!("{op} {}", field(&offer, "x-amz-rdma-target"));
    let range = wire::headers(&[("range", &format!("bytes={offset}-{}", offset + len - 1))]);
    let found = (op == "GET").then(|| wire::ask(server, &line, &range, b""));
    let source = found.as_ref().map(|found| Memory::Readable(found.body.bytes()));
    let lease = Lease::new(&device, source.unwrap_or_else(|| Memory::Writable(Buffer::new(len))));
    let (token, staging) = (wire::queue_pair_token(&device, lease.open_queue_pair().await?), lease.expose().await?);
    let prepared = Response::new(200, "")
        .with("x-amz-rdma-session", id)
        .with("x-amz-rdma-reply", format!("200:{token}"))
        .with("x-amz-rdma-psn", "000001")
        .with("x-amz-rdma-mr-addr", format!("{:x}", staging.address))
        .with("x-amz-rdma-mr-rkey", format!("{:x}", staging.key));
    answer.send(prepared).map_err(io::Error::other)?;

    let (ready, answer) = ready.await.map_err(io::Error::other)?;
    sleep(CONNECT_DELAY).await;
    lease.connect(wire::peer(field(&offer, TOKEN), &offer), 1).await?;
    let done = match found {
        Some(found) => lease.write(wire::named_memory(&ready, len), Some(cookie)).await.map(|()| found)?,
        None => {
            let arrival = lease.expect_write().await?;
            assert_eq!((arrival.immediate, arrival.len as usize), (cookie, len));
            wire::ask(server, &line, &Vec::new(), &contents(lease).await?)
        }
    };
    let last = Response::new(200, "")
        .with("x-amz-rdma-cookie", format!("{cookie:08x}"))
        .with("x-amz-rdma-bytes-transferred", len)
        .with("x-amz-rdma-etag", field(&done.headers, "etag"));
    answer.send(last).map_err(io::Error::other)
}

/// An rc-v3 server that hangs up before it replies, and waits for the client to agree. It counts the waits in vain.
pub fn hanging_up(setup: Setup, device: Device) -> (Front, Arc<AtomicUsize>) {
    let (ring, stalls) = (RingThread::start("foreign", setup.driver).unwrap(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&stalls);
    let front = Front::scripted(setup, move |passing| {
        let Some((listener, window)) = passing.request.header(DIAL_TOKEN).map(wire::read_dial_token) else {
            return passing.pass();
        };
        passing.remove(DIAL_TOKEN);
        let found = (passing.request.method == "GET").then(|| forward_with(passing, b""));
        let source = found.as_ref().map(|found| Memory::Readable(found.body.bytes()));
        let (device, stalls, (done, moved)) = (device.clone(), Arc::clone(&counted), mpsc::channel());
        let transfer = async move || {
            let reads = source.is_none();
            let lease =
                Lease::new(&device, source.unwrap_or_else(|| Memory::Writable(Buffer::new(window.len as usize))));
            lease.dial(listener).await?;
            if reads { lease.read(window).await } else { lease.write(window, None).await }?;
            match timeout(HANG_UP_TIMEOUT, lease.hang_up()).await {
                Ok(agreed) => agreed?,
                Err(_) => drop(stalls.fetch_add(1, SeqCst)),
            }
            done.send(contents(lease).await?).map_err(io::Error::other)
        };
        ring.handle().spawn(transfer).detach();
        let bytes = moved.recv().map_err(io::Error::other)?;
        let reply = found.unwrap_or_else(|| forward_with(passing, &bytes));
        let confirmation = format!("{}:{:016x}", reply.status, window.len);
        let reply = Response { body: Content::Stored("".into()), ..reply };
        passing.send(&reply.with("content-length", 0).with("x-amz-rc-rdma-reply", confirmation))
    });
    (front, stalls)
}

fn forward_with(passing: &Passing, body: &[u8]) -> Response {
    let request = &passing.request;
    wire::ask(passing.server, &format!("{} {}", request.method, request.target), &request.headers, body)
}

async fn contents(lease: Lease) -> io::Result<bytes::Bytes> {
    Ok(match lease.end().await? {
        Memory::Writable(buffer) => bytes::Bytes::from_owner(buffer),
        Memory::Readable(bytes) => bytes,
        _ => unreachable!("it was the host's"),
    })
}

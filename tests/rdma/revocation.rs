//! A token opens its own transfer's bytes, in one direction, and only while that transfer lasts.

use crate::front::{Front, offered_len};
use crate::setup::{OBJECT, Setup, device};
use crate::support::bucket::Response;
use crate::support::content::object;
use crate::support::destination::{GUARD, guarded, is_untouched};
use crate::support::scripted::Request;
use crate::wire::{self, DIAL_TOKEN, READY, TOKEN, field};
use objring::runtime::timeout;
use objring::{Buffer, Client, ErrorKind, FillError, Filled, TransportChoice};
use objring_runtime::rdma::{Lease, Memory, Remote};
use std::io;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

with_a_device!([rc_v2, rc_v3]:
    a_write_after_a_timeout_changes_nothing,
    a_write_after_a_drop_changes_nothing,
    a_write_after_a_failure_or_a_success_changes_nothing,
    a_write_outside_the_window_is_refused,
    a_destination_cannot_be_read,
);
with_a_device!([rc_v3]: a_source_cannot_be_written_nor_read_after_a_drop);

/// Transfers of this length go to the test, and all others to the built-in server.
const LEN: usize = 50_001;
const SESSION: &str = "0123456789abcdef0123456789abcdef";
/// Packets for a queue pair that is gone are dropped in silence, and retried for longer than this.
const LATE_WAIT: Duration = Duration::from_millis(1500);

/// A server whose NIC the test works by hand.
struct Manual {
    client: Client,
    requests: mpsc::UnboundedReceiver<(Request, oneshot::Sender<Response>)>,
    _front: Front,
}

/// A transfer that waits for its last answer, with the server's end connected.
struct Held {
    lease: Lease,
    window: Remote,
    request: Request,
    answer: oneshot::Sender<Response>,
}

impl Manual {
    async fn start(setup: Setup) -> Manual {
        let (sender, requests) = mpsc::unbounded_channel();
        let front = Front::scripted(setup, move |passing| {
            let is_ours = passing.is(READY) && passing.request.header("x-amz-rdma-session") == Some(SESSION);
            if !is_ours && offered_len(&passing.request) != Some(LEN) {
                return passing.pass();
            }
            let (answer, answered) = oneshot::channel::<Response>();
            sender.send((passing.request.clone(), answer)).map_err(io::Error::other)?;
            answered.blocking_recv().map_err(io::Error::other)?.send(passing.peer)
        });
        let client = setup.builder(&front.url(), TransportChoice::Rdma).max_attempts(1).verify_downloads(false);
        let client = client.build().unwrap();
        client.put(OBJECT, object(1, LEN + 1)).await.unwrap();
        client.get(OBJECT).await.unwrap();
        Manual { client, requests, _front: front }
    }

    fn fill(&self, buffer: Buffer) -> JoinHandle<Result<Filled, FillError>> {
        tokio::spawn(self.client.get(OBJECT).range(0..LEN as u64).fill(buffer))
    }

    /// Takes the next transfer as far as its bytes. `memory` is the server's.
    async fn hold(&mut self, memory: Memory) -> Held {
        let (device, (request, answer)) = (device(), self.requests.recv().await.unwrap());
        let lease = Lease::new(&device, memory);
        if let Some((listener, window)) = request.header(DIAL_TOKEN).map(wire::read_dial_token) {
            lease.dial(listener).await.unwrap();
            return Held { lease, window, request, answer };
        }
        let token = wire::queue_pair_token(&device, lease.open_queue_pair().await.unwrap());
        lease.connect(wire::peer(field(&request.headers, TOKEN), &request.headers), 1).await.unwrap();
        let prepared = Response::new(200, "").with("x-amz-rdma-protocol", "hipobj-rc-v2");
        let prepared = prepared.with("x-amz-rdma-session", SESSION).with("x-amz-rdma-psn", "000001");
        assert!(answer.send(prepared.with("x-amz-rdma-reply", format!("200:{token}"))).is_ok());
        let (request, answer) = self.requests.recv().await.unwrap();
        Held { lease, window: wire::named_memory(&request.headers, LEN), request, answer }
    }

    /// Holds a download and writes it once, which shows that only revocation stops a second write.
    async fn hold_and_write(&mut self) -> Held {
        let held = self.hold(Memory::Readable(object(1, LEN))).await;
        held.lease.write(held.window, None).await.unwrap();
        held
    }
}

impl Held {
    /// Ends the transfer for good, unless the client has given up already.
    fn fail(self) {
        let _ = self.answer.send(Response::error(403, "AccessDenied"));
    }
}

/// Reuses `buffer`, and has the server write again.
async fn assert_write_is_late(lease: &Lease, window: Remote, mut buffer: Buffer) {
    assert!(buffer[..] == object(1, LEN), "this is not the buffer that the server reached");
    buffer.fill(GUARD);
    let written = timeout(LATE_WAIT, lease.write(window, None)).await;
    assert!(is_untouched(&buffer), "the server changed a buffer that was given back");
    assert!(!matches!(written, Ok(Ok(()))));
}

async fn a_write_after_a_timeout_changes_nothing(setup: Setup) {
    let mut manual = Manual::start(setup).await;
    let get = manual.client.get(OBJECT).range(0..LEN as u64).timeout(Duration::from_secs(3));
    let fill = tokio::spawn(get.fill(guarded(LEN)));
    setup.on_a_ring(async {
        let held = manual.hold_and_write().await;
        let (error, buffer) = fill.await.unwrap().unwrap_err().into_parts();
        assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");
        assert_write_is_late(&held.lease, held.window, buffer.unwrap()).await;
    });
}

async fn a_write_after_a_drop_changes_nothing(setup: Setup) {
    let mut manual = Manual::start(setup).await;
    // The loan resolves at the moment when a pool would get the memory back.
    let (lent, loan) = guarded(LEN).lend();
    let fill = manual.fill(lent);
    setup.on_a_ring(async {
        let held = manual.hold_and_write().await;
        fill.abort();
        assert_write_is_late(&held.lease, held.window, loan.await.unwrap()).await;
    });
}

async fn a_write_after_a_failure_or_a_success_changes_nothing(setup: Setup) {
    let mut manual = Manual::start(setup).await;
    let etag = manual.client.head(OBJECT).await.unwrap().etag().unwrap().to_owned();
    setup.on_a_ring(async {
        let fill = manual.fill(guarded(LEN));
        let Held { lease, window, request, answer } = manual.hold_and_write().await;
        let success = match request.header("x-amz-rdma-cookie") {
            Some(cookie) => {
                lease.write(window, Some(u32::from_str_radix(cookie, 16).unwrap())).await.unwrap();
                let reply = Response::new(200, "").with("x-amz-rdma-cookie", cookie).with("x-amz-rdma-etag", etag);
                reply.with("x-amz-rdma-protocol", "hipobj-rc-v2").with("x-amz-rdma-bytes-transferred", LEN)
            }
            None => Response::new(206, "")
                .with("etag", etag)
                .with("content-range", format!("bytes 0-{}/{}", LEN - 1, LEN + 1))
                .with("x-amz-rc-rdma-reply", format!("206:{LEN:016x}")),
        };
        assert!(answer.send(success).is_ok());
        assert_write_is_late(&lease, window, fill.await.unwrap().unwrap().into_buffer()).await;

        let fill = manual.fill(guarded(LEN));
        let Held { lease, window, answer, .. } = manual.hold_and_write().await;
        assert!(answer.send(Response::error(403, "AccessDenied")).is_ok());
        assert_write_is_late(&lease, window, fill.await.unwrap().unwrap_err().into_parts().1.unwrap()).await;
    });
}

#[track_caller]
fn assert_refused(outcome: io::Result<()>) {
    let error = outcome.expect_err("the client's NIC allowed it");
    assert!(error.to_string().contains("remote"), "it failed for another reason: {error}");
}

async fn a_write_outside_the_window_is_refused(setup: Setup) {
    let mut manual = Manual::start(setup).await;
    setup.on_a_ring(async {
        for offset in [-1, LEN as i64] {
            // The neighbours share the destination's pages, and its block of the pool.
            let mut after = guarded(LEN + 200);
            let (before, fill) = (after.split_to(100), manual.fill(after.split_to(LEN)));
            let held = manual.hold(Memory::Readable(vec![!GUARD].into())).await;
            let byte_at = |offset| Remote { address: held.window.address.wrapping_add_signed(offset), ..held.window };
            held.lease.write(byte_at(offset.clamp(0, LEN as i64 - 1)), None).await.unwrap();
            assert_refused(held.lease.write(byte_at(offset), None).await);
            held.fail();
            assert!(fill.await.unwrap().is_err());
            assert!(is_untouched(&before) && is_untouched(&after));
        }
    });
}

async fn a_destination_cannot_be_read(setup: Setup) {
    let mut manual = Manual::start(setup).await;
    let _fill = manual.fill(guarded(LEN));
    setup.on_a_ring(async {
        let held = manual.hold(Memory::Writable(Buffer::new(LEN))).await;
        assert_refused(held.lease.read(held.window).await);
        let Memory::Writable(seen) = held.lease.end().await.unwrap() else { panic!("it was writable") };
        assert!(!seen.contains(&GUARD));
    });
}

async fn a_source_cannot_be_written_nor_read_after_a_drop(setup: Setup) {
    let mut manual = Manual::start(setup).await;
    setup.on_a_ring(async {
        let source = guarded(LEN).into_bytes();
        let put = tokio::spawn(manual.client.put(OBJECT, source.clone()).into_future());
        let held = manual.hold(Memory::Readable(object(2, LEN))).await;
        assert_refused(held.lease.write(held.window, None).await);
        held.fail();
        assert!(put.await.unwrap().is_err() && is_untouched(&source));

        let (lent, loan) = guarded(LEN).lend();
        let put = tokio::spawn(manual.client.put(OBJECT, lent.into_bytes()).into_future());
        let held = manual.hold(Memory::Writable(Buffer::new(LEN))).await;
        held.lease.read(held.window).await.unwrap();
        put.abort();
        let _reused = loan.await.unwrap();
        assert!(!matches!(timeout(LATE_WAIT, held.lease.read(held.window)).await, Ok(Ok(()))));
    });
}

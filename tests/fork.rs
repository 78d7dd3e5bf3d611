//! A forked child's calls fail at once, and its parent carries on.
//!
//! A child holds copies of the servers' descriptors, so this has a binary to itself and runs one test at a time.

#[path = "support/gpu/card.rs"]
mod card;
#[path = "support/gpu/mod.rs"]
mod gpu;
mod support;

use futures_util::FutureExt;
use objring::{Client, Driver, Error, ErrorKind};
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use support::bucket::{Bucket, Call, Gate, OBJECT, PART};
use support::content::{assert_same, object};
use support::destination::guarded;
use support::{assert_at_rest, eventually, on_both_drivers};
use tokio::sync::Mutex;

on_both_drivers!(
    a_childs_calls_fail_at_once,
    a_child_leaves_its_parents_transfers_alone,
    a_child_can_make_a_client_of_its_own,
    a_child_takes_no_lock_that_it_inherits,
    a_child_does_not_keep_its_parents_connections_open,
    a_child_leaves_its_parents_gpu_alone,
);

static ALONE: Mutex<()> = Mutex::const_new(());

/// Gives `state` to `child` in a forked process, and returns the parent's copy once the child has succeeded.
fn in_child<T>(state: T, child: impl FnOnce(T)) -> T {
    // SAFETY: libc keeps the allocator usable in the child, which never returns from here.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork failed");
    if pid == 0 {
        // SAFETY: takes no pointer. The signal ends a child that hangs.
        unsafe { libc::alarm(30) };
        let status = i32::from(catch_unwind(AssertUnwindSafe(|| child(state))).is_err());
        // SAFETY: ends the child without running the exit handlers of the test harness.
        unsafe { libc::_exit(status) };
    }
    let child = rustix::process::Pid::from_raw(pid);
    let waited = rustix::io::retry_on_intr(|| rustix::process::waitpid(child, rustix::process::WaitOptions::empty()));
    assert_eq!(waited.unwrap().unwrap().1.exit_status(), Some(0), "the child failed");
    state
}

#[track_caller]
fn assert_forked<T>(call: impl IntoFuture<Output = Result<T, Error>>) {
    let outcome = call.into_future().now_or_never().expect("the call waits");
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Forked));
}

async fn a_childs_calls_fail_at_once(driver: Driver) {
    let (_alone, bucket) = (ALONE.lock().await, Bucket::start(driver).holding(100));
    let client = bucket.client();
    client.get(OBJECT).await.unwrap();
    let client = in_child(client, |client: Client| {
        assert_forked(client.get(OBJECT));
        assert_forked(client.get(OBJECT).reader());
        assert_forked(client.get(OBJECT).ranges([0..1, 5..6]));
        assert_forked(client.put(OBJECT, "child"));
        assert_forked(async { client.upload(OBJECT).writer() });
        assert_forked(async { client.list("s3://bucket").stream().next().await.unwrap() });
        assert_forked(async { client.get_many([OBJECT]).next().await.unwrap() });
        let (error, buffer) = client.get(OBJECT).fill(guarded(100)).now_or_never().unwrap().unwrap_err().into_parts();
        assert!(error.kind() == ErrorKind::Forked && buffer.is_some());
        assert!(client.idle().now_or_never().is_some());
    });
    assert_same(client.get(OBJECT).await.unwrap().bytes(), &object(1, 100));
    assert_eq!((bucket.server.requests().len(), bucket.server.connections_accepted()), (2, 1));
}

async fn a_child_leaves_its_parents_transfers_alone(driver: Driver) {
    let (_alone, (gate, held)) = (ALONE.lock().await, Gate::pair());
    let bucket = Bucket::scripted(driver, move |turn| {
        if turn.request.header("range").is_some() {
            held.wait();
        }
        turn.serve()
    });
    let (bucket, expected) = (bucket.holding(2 * PART), object(1, 2 * PART));
    let (client, folder) = (bucket.client(), tempfile::tempdir().unwrap());
    let upload = client.upload("s3://bucket/parts").multipart().await.unwrap();
    let mut writer = client.upload("s3://bucket/written").writer().unwrap();
    writer.put(b"parent").await.unwrap();
    let reader = client.get(OBJECT).reader().await.unwrap();
    let mut fill = client.get(OBJECT).fill(guarded(2 * PART)).boxed();
    let mut save = client.get(OBJECT).to_file(folder.path().join("saved")).boxed();
    assert!((&mut fill).now_or_never().is_none() && (&mut save).now_or_never().is_none());
    eventually("all wait for the server", || bucket.count(Call::Get) == 6 && client.snapshot().requests_active == 3)
        .await;

    let (upload, writer, mut reader, fill, save) = in_child((upload, writer, reader, fill, save), |held| {
        let (upload, writer, mut reader, fill, save) = held;
        assert_forked(upload.put_part(1, "child"));
        assert_forked(writer.finish());
        assert_forked(reader.chunk());
        assert_forked(async { Ok(fill.await?) });
        assert_forked(save);
    });

    gate.open();
    let mut streamed = Vec::new();
    tokio::io::copy(&mut reader, &mut streamed).await.unwrap();
    assert_same(&streamed, &expected);
    assert_same(fill.await.unwrap().bytes(), &expected);
    assert_eq!(save.await.unwrap().report().retries(), 0);
    assert_same(&std::fs::read(folder.path().join("saved")).unwrap(), &expected);
    let part = upload.put_part(1, "parent").await.unwrap();
    tokio::try_join!(upload.complete([part]), writer.finish()).unwrap();
    assert_eq!([bucket.bytes("parts"), bucket.bytes("written")], ["parent", "parent"]);
    assert_at_rest(&client).await;
}

async fn a_child_can_make_a_client_of_its_own(driver: Driver) {
    let (_alone, bucket) = (ALONE.lock().await, Bucket::start(driver).holding(100));
    let client = bucket.client();
    client.get(OBJECT).await.unwrap();
    in_child((), |()| {
        let (own, ring) = (bucket.client(), objring::runtime::Ring::new(driver).unwrap());
        ring.block_on(tokio::task::unconstrained(own.put(OBJECT, "child").into_future())).unwrap();
    });
    assert_eq!(client.get(OBJECT).await.unwrap().bytes(), "child");
}

async fn a_child_takes_no_lock_that_it_inherits(driver: Driver) {
    let (_alone, bucket) = (ALONE.lock().await, Bucket::start(driver).holding(3 * PART));
    let client = bucket.client();
    let (reader, mut writer) = (client.get(OBJECT).reader().await.unwrap(), client.upload(OBJECT).writer().unwrap());
    writer.put(b"parent").await.unwrap();
    eventually("the reader holds its parts", || client.snapshot().bytes_received == 3 * PART as u64).await;
    static FORKING: AtomicBool = AtomicBool::new(false);
    FORKING.store(true, Relaxed);
    // These take the locks of the memory, the window and the pool, so that some fork comes while one is held.
    let watchers = [(); 3].map(|()| {
        let client = client.clone();
        std::thread::spawn(move || {
            while FORKING.load(Relaxed) {
                client.snapshot();
            }
        })
    });
    let mut held = (reader, writer);
    for _ in 0..100 {
        held = in_child(held, |held| {
            drop(held);
            let snapshot = client.snapshot();
            assert_eq!((snapshot.bytes_received, snapshot.connections), (3 * PART as u64, 0));
        });
    }
    FORKING.store(false, Relaxed);
    watchers.into_iter().for_each(|watcher| watcher.join().unwrap());
    held.1.finish().await.unwrap();
}

async fn a_child_does_not_keep_its_parents_connections_open(driver: Driver) {
    let (_alone, bucket) = (ALONE.lock().await, Bucket::start(driver).holding(100));
    let client = bucket.client();
    client.get(OBJECT).await.unwrap();
    let (mut parents_end, mut childs_end) = std::os::unix::net::UnixStream::pair().unwrap();
    let dropping = std::thread::spawn(move || {
        parents_end.read_exact(&mut [0]).unwrap();
        drop(client);
        let mut looks = (0..500).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
        let closed = looks.any(|_| bucket.server.connections_open() == 0);
        parents_end.write_all(&[0]).unwrap();
        closed
    });
    in_child((), |()| {
        childs_end.write_all(&[0]).unwrap();
        childs_end.read_exact(&mut [0]).unwrap();
    });
    assert!(dropping.join().unwrap(), "the server never saw the close");
}

async fn a_child_leaves_its_parents_gpu_alone(driver: Driver) {
    let (_alone, bucket) = (ALONE.lock().await, Bucket::start(driver).holding(100));
    for double in gpu::Vendor::BOTH.map(gpu::Double::new) {
        let (client, card) = (bucket.client(), card::Card::open(&double, 0));
        let (source, idle) = (card.holding(b"parent").await, card.gpu.alloc(100).await.unwrap());
        let mut fill = client.get(OBJECT).fill(card.gpu.alloc(100).await.unwrap()).boxed();
        double.set("stuck", 1);
        assert!((&mut fill).now_or_never().is_none());
        eventually("the copy waits", || double.seen("copies_pending") == 1).await;

        let (card, source, _, fill) = in_child((card, source, idle, fill), |(card, source, idle, fill)| {
            let refusals =
                [card.gpu.alloc(1).now_or_never().unwrap().err(), source.read().now_or_never().unwrap().err()];
            assert!(refusals.iter().all(|error| error.as_ref().unwrap().to_string().contains("fork")));
            assert_forked(client.put(OBJECT, source));
            assert_forked(async { Ok(client.get(OBJECT).fill(idle).await?) });
            assert_forked(async { Ok(fill.await?) });
            drop(card);
            assert_eq!(double.seen("forked_calls"), 0);
        });

        double.set("stuck", 0);
        assert_same(&card.peek(&fill.await.unwrap().into_buffer()), &object(1, 100));
        assert_same(&source.read().await.unwrap(), b"parent");
    }
}

#[cfg(feature = "object_store")]
#[tokio::test]
async fn a_childs_store_does_not_share_its_parents_threads() {
    use object_store::ObjectStoreExt;
    let (_alone, bucket) = (ALONE.lock().await, Bucket::start(Driver::Auto).holding(100));
    let builder = objring::store::AmazonS3Builder::new().with_endpoint(bucket.server.url()).with_allow_http(true);
    let builder = builder.with_bucket_name("bucket").with_skip_signature(true);
    let parents = in_child(builder.clone().build().unwrap(), |_inherited| {
        let read = || {
            let (store, runtime) = (builder.build().unwrap(), tokio::runtime::Builder::new_current_thread().build());
            runtime.unwrap().block_on(store.head(&"object".into())).unwrap().size
        };
        assert_eq!(std::thread::scope(|scope| scope.spawn(read).join().unwrap()), 100);
    });
    assert_eq!(parents.head(&"object".into()).await.unwrap().size, 100);
}

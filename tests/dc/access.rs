//! A token opens its own transfer's bytes, in one direction, for as long as that transfer lasts.

use crate::prelude::*;
use crate::support::destination::is_untouched;
use crate::support::scripted::Peer;

on_the_double!(
    a_token_opens_only_its_window_in_one_direction,
    a_token_is_dead_after_success_and_after_failure,
    a_write_after_a_timeout_leaves_the_buffer_unchanged,
    a_stalled_or_killed_server_loses_access_before_tcp_takes_over,
    a_token_is_dead_after_its_call_is_dropped,
    a_failed_revocation_loses_the_buffer_and_does_not_hang,
    a_cancel_does_not_wait_for_a_source_that_the_nic_keeps,
);

fn silent(driver: Driver) -> Bucket {
    once_proven(driver, |turn, _| turn.peer.stay_silent()).holding(SINGLE)
}

#[track_caller]
fn assert_all_dead(bucket: &Bucket) {
    assert!(!transfers(bucket).is_empty());
    for window in tokens(bucket).iter().filter_map(window) {
        assert_eq!((window.write(b"!"), window.read(1)), (Err(Refused::NoRegion), Err(Refused::NoRegion)));
    }
}

async fn a_token_opens_only_its_window_in_one_direction(driver: Driver) {
    let answers = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&answers);
    let bucket = once_proven(driver, move |turn, window| {
        let attempt = |window: Window, len: u64, writes: bool| match writes {
            true => window.write(&vec![0; len as usize]).err(),
            false => window.read(len).err(),
        };
        let writes = turn.call == Call::Get;
        log.lock().unwrap().push([
            attempt(Window { address: window.address - 1, ..window }, 1, writes),
            attempt(Window { address: window.address + window.len, ..window }, 1, writes),
            attempt(window, window.len + 1, writes),
            attempt(window, 1, !writes),
            attempt(Window { dc_key: 1, ..window }, 1, writes),
        ]);
        serve(turn)
    });
    let bucket = bucket.holding(LARGE);
    let client = client(&bucket);
    for destination in ALL {
        assert_by_dc(&destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE)));
    }
    assert_by_dc(&write(&client, &bucket, MULTIPART).await);
    // A buffer with room to spare is opened only as far as the object goes.
    let filled = client.get(OBJECT).fill(guarded(2 * LARGE)).await.unwrap();
    assert!(is_untouched(&filled.into_buffer()[LARGE..]));

    use Refused::*;
    let (answers, due) = (answers.lock().unwrap(), [OutOfBounds, OutOfBounds, OutOfBounds, NoRight, WrongDcKey]);
    assert_eq!(*answers, vec![due.map(Some); transfers(&bucket).len()]);
}

async fn a_token_is_dead_after_success_and_after_failure(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    let client = demanding(&bucket);
    read(&client, LARGE).await;
    assert_all_dead(&bucket);
    write(&client, &bucket, SINGLE).await;
    assert_all_dead(&bucket);

    let bucket = once_proven(driver, |turn, _| turn.refuse(500, "InternalError")).holding(SINGLE);
    let client = demanding(&bucket);
    Destination::Buffer.whole(client.get(OBJECT), SINGLE).await.fails(ErrorKind::Service);
    assert_all_dead(&bucket);
    failure(client.put(OBJECT, object(2, SINGLE)).await, ErrorKind::Service, "InternalError");
    assert_all_dead(&bucket);
}

async fn a_write_after_a_timeout_leaves_the_buffer_unchanged(driver: Driver) {
    let bucket = silent(driver);
    let client = client(&bucket);
    let get = client.get(OBJECT).timeout(Duration::from_secs(2));
    let (error, buffer) = get.fill(guarded(SINGLE)).await.err().unwrap().into_parts();
    let mut buffer = buffer.unwrap();
    buffer.fill(7);
    assert_eq!((error.kind(), last_window(&bucket).address), (ErrorKind::TimedOut, buffer.as_ptr().addr() as u64));
    assert_all_dead(&bucket);
    assert_same(&buffer, &[7; SINGLE]);
    assert_at_rest(&client).await;
}

/// In a Ceph fork, storage nodes go on writing after the gateway has died.
async fn a_stalled_or_killed_server_loses_access_before_tcp_takes_over(driver: Driver) {
    assert_revoked_before_tcp(driver, Peer::stay_silent).await;
    assert_revoked_before_tcp(driver, Peer::reset).await;
}

async fn assert_revoked_before_tcp(driver: Driver, fail: fn(&mut Peer) -> std::io::Result<()>) {
    let (held, script_held) = switch();
    let bucket = Bucket::scripted(driver, move |turn| match window(turn.request) {
        Some(_) if !is_probe(turn.request) => fail(turn.peer),
        Some(_) => serve(turn),
        None => {
            script_held.fetch_and(seen("regions_exposed") == 0, SeqCst);
            serve(turn)
        }
    });
    let bucket = bucket.holding(SINGLE);
    let client = auto(&bucket).stall_timeout(Duration::from_secs(1)).build().unwrap();
    assert_by_tcp(&read(&client, SINGLE).await, "");
    assert_by_tcp(&write(&client, &bucket, SINGLE).await, "");
    assert!(held.load(SeqCst), "a token was still open during a request over TCP");
    assert_all_dead(&bucket);
}

async fn a_token_is_dead_after_its_call_is_dropped(driver: Driver) {
    let bucket = silent(driver);
    let client = client(&bucket);
    tokio::select! {
        _ = client.get(OBJECT).into_future() => panic!("the GET ended"),
        _ = client.put(OBJECT, object(2, SINGLE)).into_future() => panic!("the PUT ended"),
        // Not in the branch's body, which runs only after the calls have been dropped.
        () = async {
            eventually("both tokens arrive", || transfers(&bucket).len() == 2).await;
            assert_eq!(seen("regions_exposed"), 2);
        } => {}
    }
    assert_at_rest(&client).await;
    assert_all_dead(&bucket);
}

async fn a_failed_revocation_loses_the_buffer_and_does_not_hang(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| {
        set("deregister_error", libc::EBUSY);
        serve(turn)
    });
    let bucket = bucket.holding(LARGE);
    let client = vouching(&bucket);
    let (error, buffer) = client.get(OBJECT).fill(guarded(LARGE)).await.err().unwrap().into_parts();
    assert!(buffer.is_none(), "memory that the NIC can still write came back");
    failure(Err::<(), _>(error), ErrorKind::Rdma, "could not be revoked");
    failure(client.get(OBJECT).await, ErrorKind::Rdma, "could not be revoked");
    failure(client.put(OBJECT, object(1, SINGLE)).await, ErrorKind::OutcomeUnknown, "could not be revoked");
    client.idle().await;

    // The memory is still there for the server to write, and belongs to nobody else.
    let small = client.get(OBJECT).range(0..900).await.unwrap();
    for window in transfers(&bucket).iter().filter(|request| request.method == "GET").filter_map(window) {
        window.write(&vec![0; window.len as usize]).unwrap();
    }
    assert_same(small.bytes(), &object(1, 900));
}

async fn a_cancel_does_not_wait_for_a_source_that_the_nic_keeps(driver: Driver) {
    let bucket = silent(driver);
    let (client, control) = (vouching(&bucket), objring::Control::new());
    let upload = client.put(OBJECT, object(1, SINGLE)).control(&control).into_future();
    let cancel = async {
        eventually("the token arrives", || transfers(&bucket).len() == 1).await;
        set("deregister_error", libc::EBUSY);
        tokio::time::timeout(std::time::Duration::from_secs(20), control.cancel()).await.expect("the cancel ends");
    };
    assert!(tokio::join!(upload, cancel).0.is_err());
}

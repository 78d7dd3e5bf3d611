//! Progress, a cancel that is awaited, and closing a client.

use crate::prelude::*;
use bytes::Bytes;
use objring::{Buffer, Control};
use std::ptr::NonNull;

on_both_drivers!(
    progress_follows_every_kind_of_transfer,
    progress_shows_while_a_call_runs,
    every_kind_of_download_can_be_cancelled,
    a_cancel_ends_only_when_the_memory_is_free,
    close_cancels_everything_and_waits_for_the_aborts,
    close_waits_only_so_long,
    a_cancel_ends_uploads_that_are_in_the_callers_hands,
);

async fn progress_follows_every_kind_of_transfer(driver: Driver) {
    let (bucket, file) = (Bucket::start(driver).holding(LARGE), tempfile::NamedTempFile::new().unwrap());
    let (client, bytes) = (bucket.client(), object(2, MULTIPART));
    let assert_moved = |control: &Control, len: usize| {
        assert_eq!((control.progress().bytes, control.progress().total), (len as u64, Some(len as u64)));
    };
    for destination in ALL {
        let control = Control::new();
        assert_eq!((control.progress().bytes, control.progress().total), (0, None));
        destination.whole(client.get(OBJECT).control(&control), LARGE).await.gives(&object(1, LARGE));
        assert_moved(&control, LARGE);
    }
    let control = Control::new();
    std::fs::write(&file, &bytes).unwrap();
    client.put(OBJECT, bytes.clone()).control(&control).await.unwrap();
    client.put_file(OBJECT, file.path()).control(&control).await.unwrap();
    client.copy(OBJECT, "s3://bucket/copy").control(&control).await.unwrap();
    let mut writer = client.upload(OBJECT).exact_size(MULTIPART as u64).control(&control).writer().unwrap();
    writer.put(&bytes).await.unwrap();
    writer.finish().await.unwrap();
    assert_moved(&control, 4 * MULTIPART);
}

/// It answers the first `answered` GETs, and no part.
fn falling_silent(driver: Driver, answered: usize) -> Bucket {
    let bucket = Bucket::scripted(driver, move |turn| match turn.call {
        Call::Get if turn.nth < answered => turn.serve(),
        Call::Get | Call::Part => turn.peer.stay_silent(),
        _ => turn.serve(),
    });
    bucket.holding(LARGE)
}

async fn progress_shows_while_a_call_runs(driver: Driver) {
    let (bucket, control) = (falling_silent(driver, 1), Control::new());
    let _running = tokio::spawn(bucket.client().get(OBJECT).control(&control).into_future());
    eventually("the first part counts", || control.progress().bytes == PART as u64).await;
    assert_eq!(control.progress().total, Some(LARGE as u64));
}

async fn every_kind_of_download_can_be_cancelled(driver: Driver) {
    for destination in ALL {
        let (bucket, control) = (falling_silent(driver, 1), Control::new());
        let client = bucket.client();
        let cancelling = async {
            eventually("later parts are under way", || bucket.count(Call::Get) > 1).await;
            control.cancel().await;
        };
        tokio::join!(destination.whole(client.get(OBJECT).control(&control), LARGE), cancelling)
            .0
            .fails(ErrorKind::Cancelled);
        assert_at_rest(&client).await;
        sleep(A_WHILE).await;
        let sent = bucket.count(Call::Get);
        destination.whole(client.get(OBJECT).control(&control), LARGE).await.fails(ErrorKind::Cancelled);
        assert_eq!(bucket.count(Call::Get), sent);
    }
}

/// Memory whose end the test can see.
struct Tracked(Vec<u8>, #[expect(dead_code)] Arc<()>);

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

async fn a_cancel_ends_only_when_the_memory_is_free(driver: Driver) {
    for _ in 0..10 {
        let bucket = Bucket::scripted(driver, |turn| match turn.call {
            Call::Get => turn.answer()?.send_only(turn.peer, 1000).and_then(|()| turn.peer.stay_silent()),
            Call::Part => turn.peer.stay_silent(),
            _ => turn.serve(),
        });
        let (bucket, control, alive) = (bucket.holding(LARGE), Control::new(), Arc::new(()));
        let (client, mut owner) = (bucket.client(), Tracked(vec![0; LARGE], Arc::clone(&alive)));
        // SAFETY: the vector's bytes stay in place, and only the buffer uses them.
        let buffer = unsafe { Buffer::from_raw_parts(NonNull::new(owner.0.as_mut_ptr()).unwrap(), LARGE, owner) };
        let source = Bytes::from_owner(Tracked(vec![1; MULTIPART], Arc::clone(&alive)));
        tokio::select! {
            _ = client.get(OBJECT).control(&control).fill(buffer) => panic!("the download ended"),
            _ = client.put("s3://bucket/other", source).control(&control).into_future() => panic!("the upload ended"),
            () = eventually("all parts are under way", || bucket.count(Call::Get) == 5 && bucket.count(Call::Part) == 2) => {}
        }
        control.cancel().await;
        assert_eq!(Arc::strong_count(&alive), 1);
        client.idle().await;
        assert_eq!(bucket.open_uploads(), 0);
    }
}

async fn close_cancels_everything_and_waits_for_the_aborts(driver: Driver) {
    let (bucket, folder) = (falling_silent(driver, 2), tempfile::tempdir().unwrap());
    let client = bucket.client();
    let neighbour = bucket.reached_by(Client::builder()).anonymous().share_with(&client).build().unwrap();
    let reader = client.get(OBJECT).reader().await.unwrap();
    let saving = tokio::spawn(client.get(OBJECT).to_file(folder.path().join("file")));
    let putting = tokio::spawn(client.put("s3://bucket/put", vec![1; MULTIPART]).into_future());
    let mut writer = client.upload("s3://bucket/written").writer().unwrap();
    writer.put(&vec![1; MULTIPART]).await.unwrap();
    let by_hand = client.upload("s3://bucket/joined").multipart().await.unwrap();
    eventually("all are under way", || bucket.count(Call::Part) == 3 && bucket.count(Call::Get) == 6).await;

    client.clone().close(30 * STALL).await.unwrap();
    assert_eq!((bucket.open_uploads(), entries(folder.path()), client.snapshot().calls_active), (0, 0, 0));
    failure(saving.await.unwrap(), ErrorKind::Cancelled);
    failure(putting.await.unwrap(), ErrorKind::Cancelled);
    failure(reader.try_collect::<Vec<_>>().await, ErrorKind::Cancelled);
    failure(writer.finish().await, ErrorKind::Cancelled);
    failure(by_hand.put_part(1, "x").await, ErrorKind::Cancelled);
    failure(client.head(OBJECT).await, ErrorKind::Cancelled);
    neighbour.head(OBJECT).await.unwrap();
    assert_eq!(bucket.keys(), [KEY]);
}

async fn close_waits_only_so_long(driver: Driver) {
    let bucket =
        Bucket::scripted(driver, |turn| if turn.call == Call::Abort { turn.peer.stay_silent() } else { turn.serve() });
    let client = bucket.client();
    let _open = client.upload(OBJECT).multipart().await.unwrap();
    failure(client.close(A_WHILE).await, ErrorKind::TimedOut);
    eventually("the abort was sent", || bucket.count(Call::Abort) == 1).await;
}

async fn a_cancel_ends_uploads_that_are_in_the_callers_hands(driver: Driver) {
    let (bucket, control) = (Bucket::start(driver), Control::new());
    let client = bucket.client();
    let _by_hand = client.upload(OBJECT).control(&control).multipart().await.unwrap();
    let mut writer = client.upload(OBJECT).control(&control).writer().unwrap();
    writer.put(&object(1, MIB)).await.unwrap();
    control.cancel().await;
    assert_eq!(client.snapshot().memory_used, 0);
    client.idle().await;
    assert_eq!(bucket.open_uploads(), 0);
    failure(writer.put(b"more").await, ErrorKind::Cancelled);
}

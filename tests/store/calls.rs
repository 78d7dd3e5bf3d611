//! What the integration suite leaves open: copies, request counts, error kinds and failures.

use crate::support::bucket::{Bucket, Call, KEY, PART, Quirks};
use crate::support::content::{assert_same, generate, object};
use crate::support::{MIB, on_both_drivers};
use crate::{builder, failure};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use object_store::{Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use objring::store::AmazonS3;
use objring::{Driver, ErrorKind};
use std::time::Duration;

on_both_drivers!(
    a_body_of_several_parts_is_one_piece_and_is_not_copied,
    a_body_that_is_large_for_the_memory_is_streamed,
    a_body_of_no_stated_length_gets_its_size,
    a_flipped_byte_fails_a_whole_and_a_streamed_body,
    near_ranges_share_a_request,
    a_range_may_end_far_past_the_object,
    a_read_that_meets_an_overwrite_starts_over,
    a_head_describes_a_range,
    refusals_have_the_kinds_of_the_trait,
    an_update_looks_first_only_where_the_server_would_not,
    a_create_whose_reply_is_lost_is_not_taken_for_a_clash,
    deletions_keep_their_order_and_their_own_errors,
    an_upload_with_a_part_missing_is_not_completed,
    only_an_upload_with_a_handle_is_aborted_by_a_drop,
    a_conditional_copy_that_would_be_ignored_is_not_supported,
    a_signature_cannot_be_overridden,
);

fn store(bucket: &Bucket) -> AmazonS3 {
    AmazonS3::new(bucket.builder().max_attempts(2).build().unwrap(), "bucket").unwrap()
}

fn small_store(bucket: &Bucket) -> AmazonS3 {
    AmazonS3::new(bucket.builder().memory_limit(MIB as u64).build().unwrap(), "bucket").unwrap()
}

fn path() -> Path {
    KEY.into()
}

fn our_kind(error: &Error) -> ErrorKind {
    std::error::Error::source(error).unwrap().downcast_ref::<objring::Error>().unwrap().kind()
}

async fn a_body_of_several_parts_is_one_piece_and_is_not_copied(driver: Driver) {
    let bucket = Bucket::start(driver).holding(4 * PART);
    let store = store(&bucket);
    let bytes = store.get(&path()).await.unwrap().bytes().await.unwrap();
    assert_same(&bytes, &object(1, 4 * PART));
    assert_eq!(bucket.count(Call::Get), 4);
    // A vector never starts on a page boundary, and a pooled buffer always does.
    assert_eq!(bytes.as_ptr().addr() % 4096, 0);
    assert!(store.client().snapshot().bytes_copied <= 4 * 8192, "more than what came with the heads");
}

async fn a_body_that_is_large_for_the_memory_is_streamed(driver: Driver) {
    let bucket = Bucket::start(driver).holding(3 * MIB);
    let result = small_store(&bucket).get_opts(&path(), GetOptions::new().with_range(Some(5..))).await.unwrap();
    assert_eq!((result.range.clone(), result.meta.size), (5..3 * MIB as u64, 3 * MIB as u64));
    let parts: Vec<_> = result.into_stream().try_collect().await.unwrap();
    assert!(parts.iter().all(|part| part.len() <= PART && part.as_ptr().addr() % 4096 == 0));
    assert_same(&parts.concat(), &generate(1, 5..3 * MIB as u64));
}

async fn a_body_of_no_stated_length_gets_its_size(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.send_chunked(turn.peer)).holding(3 * PART);
    let result = store(&bucket).get(&path()).await.unwrap();
    assert_eq!(result.meta.size, 3 * PART as u64);
    assert_same(&result.bytes().await.unwrap(), &object(1, 3 * PART));
}

async fn a_flipped_byte_fails_a_whole_and_a_streamed_body(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.flip_byte(7).send(turn.peer)).holding(8 * PART);
    assert_eq!(our_kind(&failure(store(&bucket).get(&path()).await)), ErrorKind::ChecksumMismatch);
    let streamed = small_store(&bucket).get(&path()).await.unwrap();
    assert_eq!(our_kind(&failure(streamed.bytes().await)), ErrorKind::ChecksumMismatch);
}

async fn near_ranges_share_a_request(driver: Driver) {
    let bucket = Bucket::start(driver).holding(3 * MIB);
    let (store, far) = (store(&bucket), 2 * MIB as u64);
    let ranges = [far..far + 10, 100..200, 0..150, 7..7];
    let parts = store.get_ranges(&path(), &ranges).await.unwrap();
    assert_eq!(parts, ranges.map(|range| generate(1, range)));
    assert_eq!(parts[1].as_ptr().addr(), parts[2].as_ptr().addr() + 100, "they were copied apart");
    assert!(store.get_ranges(&path(), &[]).await.unwrap().is_empty());
    assert_eq!(bucket.server.requests().len(), 2);
}

async fn a_range_may_end_far_past_the_object(driver: Driver) {
    let bucket = Bucket::start(driver).holding(2 * MIB);
    let (store, size) = (small_store(&bucket), 2 * MIB as u64);
    let parts = store.get_ranges(&path(), &[0..1, size - 10..u64::MAX]).await.unwrap();
    assert_eq!(parts, [generate(1, 0..1), generate(1, size - 10..size)]);
    for (start, kind) in [(2, ErrorKind::LimitExceeded), (size, ErrorKind::InvalidRange)] {
        assert_eq!(our_kind(&failure(store.get_ranges(&path(), &[0..1, start..u64::MAX]).await)), kind);
    }
}

async fn a_read_that_meets_an_overwrite_starts_over(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        turn.store.generate(KEY, 2, 4 * PART as u64);
        response.send(turn.peer)
    });
    let bucket = bucket.holding(4 * PART);
    assert_same(&store(&bucket).get(&path()).await.unwrap().bytes().await.unwrap(), &object(2, 4 * PART));
}

async fn a_head_describes_a_range(driver: Driver) {
    let bucket = Bucket::start(driver).holding(100);
    let head = |range| GetOptions::new().with_head(true).with_range(Some(range));
    assert_eq!(store(&bucket).get_opts(&path(), head(90..200)).await.unwrap().range, 90..100);
    assert!(matches!(failure(store(&bucket).get_opts(&path(), head(5..5)).await), Error::Generic { .. }));
    assert_eq!((bucket.count(Call::Head), bucket.count(Call::Get)), (1, 0));
}

async fn refusals_have_the_kinds_of_the_trait(driver: Driver) {
    let update = || PutMode::Update(UpdateVersion { e_tag: Some("tag".into()), version: None });
    for (status, code, mode, expected) in [
        (401, "Unauthorized", PutMode::Overwrite, "Unauthenticated { path: \"object\""),
        (403, "AccessDenied", PutMode::Create, "PermissionDenied { path: \"object\""),
        (412, "PreconditionFailed", PutMode::Create, "AlreadyExists { path: \"object\""),
        (409, "ConditionalRequestConflict", PutMode::Create, "Generic"),
        (412, "PreconditionFailed", update(), "Precondition {"),
        (404, "NoSuchKey", update(), "Precondition {"),
        (404, "NoSuchBucket", update(), "NotFound {"),
    ] {
        let bucket = Bucket::scripted(driver, move |turn| match turn.call {
            Call::Put => turn.refuse(status, code),
            _ => turn.serve(),
        });
        let bucket = bucket.holding(10);
        let error = failure(store(&bucket).put_opts(&path(), "bytes".into(), mode.into()).await);
        assert!(format!("{error:?}").starts_with(expected) && error.to_string().contains(code), "{error:?}");
    }
}

async fn an_update_looks_first_only_where_the_server_would_not(driver: Driver) {
    for (ignores_if_match_on_a_missing_key, heads) in [(true, 3), (false, 0)] {
        let bucket = Bucket::start(driver).with(Quirks { ignores_if_match_on_a_missing_key, ..Quirks::default() });
        let store = store(&bucket);
        let mut version = store.put(&path(), "0".into()).await.unwrap();
        for _ in 0..3 {
            version = store.put_opts(&path(), "1".into(), PutMode::Update(version.into()).into()).await.unwrap();
        }
        assert_eq!(bucket.count(Call::Head), heads);
    }
}

async fn a_create_whose_reply_is_lost_is_not_taken_for_a_clash(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| if turn.nth == 0 { turn.lose_reply() } else { turn.serve() });
    let error = failure(store(&bucket).put_opts(&path(), "mine".into(), PutMode::Create.into()).await);
    assert!(matches!(error, Error::Generic { .. }) && our_kind(&error) == ErrorKind::OutcomeUnknown, "{error:?}");
}

async fn deletions_keep_their_order_and_their_own_errors(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::DeleteMany => turn.refuse(501, "NotImplemented"),
        _ if turn.key() == "7" => turn.refuse(403, "AccessDenied"),
        _ => turn.serve(),
    });
    let paths = (0..40).rev().map(|number| match number {
        3 => Err(Error::NotSupported { source: "from the input".into() }),
        5 => Ok(Path::ROOT),
        _ => Ok(Path::from(number.to_string())),
    });
    let results: Vec<_> = store(&bucket).delete_stream(stream::iter(paths).boxed()).collect().await;
    assert_eq!(results.len(), 40);
    for (result, number) in results.into_iter().zip((0..40).rev()) {
        match number {
            3 => assert!(matches!(result, Err(Error::NotSupported { .. }))),
            5 => assert!(failure(result).to_string().contains("needs a key")),
            7 => assert!(matches!(result, Err(Error::PermissionDenied { path, .. }) if path == "7")),
            _ => assert_eq!(result.unwrap().as_ref(), number.to_string()),
        }
    }
}

async fn an_upload_with_a_part_missing_is_not_completed(driver: Driver) {
    let bucket = Bucket::start(driver);
    let mut upload = store(&bucket).put_multipart(&path()).await.unwrap();
    drop(upload.put_part("never sent".into()));
    upload.put_part("last".into()).await.unwrap();
    assert!(failure(upload.complete().await).to_string().contains("only 1 of the upload's 2 parts"));
    upload.abort().await.unwrap();
    assert_eq!((bucket.keys().len(), bucket.open_uploads()), (0, 0));
    assert!(failure(upload.put_part("late".into()).await).to_string().contains("aborted"));
}

async fn only_an_upload_with_a_handle_is_aborted_by_a_drop(driver: Driver) {
    let bucket = Bucket::start(driver).holding(10);
    let first = store(&bucket);
    drop(first.put_multipart(&path()).await.unwrap());
    let id = first.create_multipart(&path()).await.unwrap();
    first.client().idle().await;
    assert_eq!(bucket.open_uploads(), 1);

    let second = store(&bucket);
    assert!(failure(second.abort_multipart(&path(), &String::new()).await).to_string().contains("empty"));
    assert!(failure(second.put_part(&path(), &id, usize::MAX, "x".into()).await).to_string().contains("10,000"));
    second.abort_multipart(&path(), &id).await.unwrap();
    assert_eq!((bucket.keys().len(), bucket.open_uploads()), (1, 0));
}

async fn a_conditional_copy_that_would_be_ignored_is_not_supported(driver: Driver) {
    let quirks = Quirks { ignores_conditions_on: &[Call::Copy, Call::Complete], ..Quirks::default() };
    let bucket = Bucket::start(driver).with(quirks).holding(10);
    let store = builder(&bucket.server.url(), "bucket", driver).build().unwrap();
    assert!(matches!(failure(store.copy_if_not_exists(&path(), &"copy".into()).await), Error::NotSupported { .. }));
    assert_eq!(bucket.keys().len(), 1);
}

async fn a_signature_cannot_be_overridden(driver: Driver) {
    let (bucket, options) = (Bucket::start(driver), SignedUrlOptions::new().with_query([("X-Amz-Expires", "999999")]));
    let signed = store(&bucket).signed_url_opts(Method::GET, &path(), Duration::from_secs(9), &options).await;
    assert!(failure(signed).to_string().contains("X-Amz-Expires is set by objring"));
}

//! Uploads and copies that are refused, interrupted or dropped.

use crate::prelude::*;
use bytes::Bytes;
use objring::{Upload, Written};

on_both_drivers!(
    bodies_are_sent_plain_with_a_length,
    a_refusal_during_a_large_put_is_not_a_broken_pipe,
    a_lost_reply_at_any_step_is_made_good,
    a_failed_upload_is_aborted,
    a_dropped_upload_is_aborted_at_every_step,
    a_dropped_handle_aborts_its_upload,
    an_upload_is_aborted_after_its_client_is_gone,
    a_vanished_upload_is_not_taken_for_completed,
    a_file_that_changes_is_not_uploaded,
    a_source_over_5_gb_is_copied_in_parts,
    a_source_replaced_during_a_copy_is_never_mixed,
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Memory,
    File,
    Writer,
}

pub const ORIGINS: [Origin; 3] = [Origin::Memory, Origin::File, Origin::Writer];

impl Origin {
    pub async fn put(self, client: &Client, bytes: Bytes, headers: &[(&str, &str)]) -> Result<Written, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let put = match self {
            Origin::Memory => client.put(OBJECT, bytes),
            Origin::File => {
                std::fs::write(&file, bytes).unwrap();
                client.put_file(OBJECT, file.path())
            }
            Origin::Writer => {
                let upload =
                    headers.iter().fold(client.upload(OBJECT), |to: Upload, (name, value)| to.header(name, value));
                let mut writer = upload.writer()?;
                writer.put(&bytes).await?;
                return writer.finish().await;
            }
        };
        headers.iter().fold(put, |put, (name, value)| put.header(name, value)).await
    }
}

/// The bucket stores a body as it arrives, so any aws-chunked framing would end up in the object.
async fn bodies_are_sent_plain_with_a_length(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    for (len, parts) in [(0, 0), (SMALL, 0), (UPLOAD_PART, 0), (UPLOAD_PART + 1, 2), (2 * UPLOAD_PART, 2)] {
        let bytes = object(len as u64, len);
        for origin in ORIGINS {
            let before = bucket.count(Call::Part);
            bucket.remove(KEY);
            let written = origin.put(&client, bytes.clone(), &[]).await.unwrap();
            assert_same(&bucket.bytes(KEY), &bytes);
            assert_eq!((written.report().bytes(), bucket.count(Call::Part) - before), (len as u64, parts));
        }
    }
    for request in bucket.server.requests() {
        assert!(request.header("content-encoding").or(request.header("transfer-encoding")).is_none());
    }
    assert_at_rest(&client).await;
}

async fn a_refusal_during_a_large_put_is_not_a_broken_pipe(driver: Driver) {
    for closes in [true, false] {
        let (gate, held) = Gate::pair();
        let bucket = Bucket::scripted(driver, move |turn| {
            Response::error(403, "AccessDenied").send(turn.peer)?;
            if !closes {
                held.wait();
            }
            turn.peer.close()
        });
        let client = bucket.builder().part_size(32 * MIB as u64).build().unwrap();
        let error = failure(client.put(OBJECT, vec![0; 32 * MIB]).await, ErrorKind::AccessDenied);
        assert_eq!(
            (error.code(), bucket.count(Call::Put), client.snapshot().connections),
            (Some("AccessDenied"), 1, 0)
        );
        gate.open();
    }
}

async fn a_lost_reply_at_any_step_is_made_good(driver: Driver) {
    let bytes = object(1, MULTIPART);
    for step in [Call::Create, Call::Part, Call::Complete] {
        let bucket =
            Bucket::scripted(driver, move |turn| if turn.is(step, 0) { turn.lose_reply() } else { turn.serve() });
        let written = bucket.client().put(OBJECT, bytes.clone()).await.unwrap();
        assert_same(&bucket.bytes(KEY), &bytes);
        assert!(written.report().retries() == 1 && written.report().verified().is_some() && written.etag().is_some());
    }
}

async fn a_failed_upload_is_aborted(driver: Driver) {
    let bytes = object(1, MULTIPART);
    for (origin, step) in ORIGINS.into_iter().flat_map(|origin| [(origin, Call::Part), (origin, Call::Complete)]) {
        let bucket = Bucket::scripted(driver, move |turn| match turn.call {
            Call::Abort if turn.nth == 0 => turn.refuse(500, "InternalError"),
            call if call == step => turn.refuse(403, "AccessDenied"),
            _ => turn.serve(),
        });
        let client = bucket.client();
        failure(origin.put(&client, bytes.clone(), &[]).await, ErrorKind::AccessDenied);
        assert_eq!((bucket.open_uploads(), bucket.content(KEY)), (0, None));
        assert_at_rest(&client).await;
    }
}

async fn a_dropped_upload_is_aborted_at_every_step(driver: Driver) {
    let (bytes, steps) = (object(1, MULTIPART), [Call::Create, Call::Part, Call::Complete]);
    for (origin, step) in ORIGINS.into_iter().flat_map(|origin| steps.map(|step| (origin, step))) {
        let (gate, held) = Gate::pair();
        let bucket = Bucket::scripted(driver, move |turn| match turn.call {
            call if call != step => turn.serve(),
            Call::Create => {
                held.wait();
                turn.serve()
            }
            _ => turn.peer.stay_silent(),
        });
        let client = bucket.client();
        tokio::select! {
            written = origin.put(&client, bytes.clone(), &[]) => panic!("it ended: {written:?}"),
            () = eventually("the step is reached", || bucket.count(step) > 0) => gate.open(),
        }
        client.idle().await;
        assert_eq!((bucket.count(Call::Abort), bucket.open_uploads(), bucket.content(KEY)), (1, 0, None), "{step:?}");
        assert_at_rest(&client).await;
    }
}

async fn a_dropped_handle_aborts_its_upload(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    for round in 0..200 {
        let upload = client.upload(OBJECT).multipart().await.unwrap();
        match round % 2 {
            0 => drop(upload),
            // One poll hands the upload to a ring, which may find it cancelled before it has begun.
            _ => drop(futures_util::FutureExt::now_or_never(upload.complete([]))),
        }
        client.idle().await;
        assert_eq!(bucket.open_uploads(), 0);
    }
}

async fn an_upload_is_aborted_after_its_client_is_gone(driver: Driver) {
    let bucket = Bucket::start(driver);
    let upload = bucket.client().upload(OBJECT).multipart().await.unwrap();
    assert_eq!(bucket.open_uploads(), 1);
    drop(upload);
    eventually("the upload is aborted", || bucket.open_uploads() == 0).await;
}

async fn a_vanished_upload_is_not_taken_for_completed(driver: Driver) {
    for (lost_first, kind) in [(false, ErrorKind::NotFound), (true, ErrorKind::OutcomeUnknown)] {
        let bucket = Bucket::scripted(driver, move |turn| match turn.call {
            Call::Complete if lost_first && turn.nth == 0 => turn.peer.close(),
            Call::Complete => turn.refuse(404, "NoSuchUpload"),
            _ => turn.serve(),
        });
        // Someone else's object, of the same size.
        let bucket = bucket.holding(MULTIPART);
        failure(bucket.client().put(OBJECT, object(2, MULTIPART)).await, kind);
    }
}

async fn a_file_that_changes_is_not_uploaded(driver: Driver) {
    for new_len in [UPLOAD_PART as u64, 3 * UPLOAD_PART as u64] {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(2 * UPLOAD_PART as u64).unwrap();
        let changing = file.reopen().unwrap();
        let bucket = Bucket::scripted(driver, move |turn| changing.set_len(new_len).and_then(|()| turn.serve()));
        failure(bucket.client().put_file(OBJECT, file.path()).await, ErrorKind::ObjectChanged);
        assert_eq!((bucket.open_uploads(), bucket.content(KEY)), (0, None));
    }
}

async fn a_source_over_5_gb_is_copied_in_parts(driver: Driver) {
    for (size, in_parts) in [(5_000_000_000, false), ((5 << 30) + 1, true)] {
        let bucket = Bucket::start(driver);
        bucket.generate(KEY, 1, size);
        assert_eq!(bucket.client().copy(OBJECT, "s3://bucket/copy").await.unwrap().report().bytes(), size);
        assert_eq!(bucket.content("copy"), bucket.content(KEY));
        assert_eq!(bucket.count(Call::CopyPart) > 1, in_parts);
    }
}

async fn a_source_replaced_during_a_copy_is_never_mixed(driver: Driver) {
    for size in [SMALL as u64, 6 << 30] {
        let bucket = Bucket::scripted(driver, move |turn| {
            if turn.is(Call::Copy, 0) || turn.is(Call::CopyPart, 5) {
                turn.store.generate(KEY, 2, size);
            }
            turn.serve()
        });
        bucket.generate(KEY, 1, size);
        failure(bucket.client().copy(OBJECT, "s3://bucket/copy").await, ErrorKind::ObjectChanged);
        assert_eq!((bucket.open_uploads(), bucket.content("copy")), (0, None));
    }
}

//! The client's side of the chaos: one random transfer, and the check of how it ended.

use crate::support::bucket::{Bucket, Quirks, UPLOAD_PART};
use crate::support::content::{assert_same, generate, object};
use crate::support::destination::{ALL, Destination};
use crate::weather::RESTLESS;
use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use objring::{Client, Error, ErrorKind, ObjectInfo};
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

/// The object at each index has that index as its version.
const SIZES: [u64; 8] = [1, 700, 4096, 9000, 16_384, 16_385, 50_000, 150_001];
/// What the weather can do to a call. Anything else is a fault of the client.
const EXPECTED: [ErrorKind; 9] = [
    ErrorKind::AccessDenied,
    ErrorKind::ChecksumMismatch,
    ErrorKind::Disconnected,
    ErrorKind::ObjectChanged,
    ErrorKind::OutcomeUnknown,
    ErrorKind::Protocol,
    ErrorKind::Service,
    ErrorKind::Throttled,
    ErrorKind::TimedOut,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Right,
    Failed,
    Dropped,
}

pub struct Scene {
    pub client: Client,
    pub bucket: Bucket,
    folder: PathBuf,
    faulty: bool,
    quirks: Quirks,
    /// Uploads take slices of this.
    stock: Bytes,
    /// Writes that have not been seen to succeed, with what their key may hold.
    abandoned: Mutex<Vec<(String, Option<Bytes>)>>,
}

impl Scene {
    pub fn new(client: Client, bucket: Bucket, folder: &Path, faulty: bool, quirks: Quirks) -> Scene {
        for (version, size) in SIZES.into_iter().enumerate() {
            bucket.generate(&format!("steady/{version}"), version as u64, size);
            bucket.generate(&format!("{RESTLESS}{version}"), version as u64, size);
        }
        let stock = object(99, UPLOAD_PART + 200_000);
        Scene { client, bucket, folder: folder.to_owned(), faulty, quirks, stock, abandoned: Mutex::default() }
    }

    pub async fn play(&self, round: u64, mut rng: Rng, dropped: bool) -> Ending {
        let (polls, delay) = (rng.choice([1, 1, 1, 1, 2, 2, 3, 5]).unwrap(), Duration::from_micros(1 << rng.u8(..16)));
        let transfer = self.transfer(round, &mut rng);
        let outcome = if dropped { cut_short(transfer, polls, delay).await } else { Some(transfer.await) };
        match outcome {
            None => Ending::Dropped,
            Some(Ok(())) => Ending::Right,
            Some(Err(error)) if error.kind() == ErrorKind::Unsupported => {
                assert!(self.quirks.takes_keys_for_paths || !self.quirks.ignores_conditions_on.is_empty(), "{error}");
                Ending::Failed
            }
            Some(Err(error)) => {
                assert!(self.faulty && EXPECTED.contains(&error.kind()), "round {round}: {error:?}");
                Ending::Failed
            }
        }
    }

    async fn transfer(&self, round: u64, rng: &mut Rng) -> Result<(), Error> {
        match rng.u8(..100) {
            0..40 => self.download(rng).await,
            40..52 => self.download_restless(rng).await,
            52..60 => self.download_ranges(rng).await,
            60..68 => self.save(round, rng).await,
            68..72 => self.download_many().await,
            72..76 => self.list().await,
            76..82 => self.threaten(round, rng).await,
            82..84 => self.delete_many(round).await,
            _ => self.write(round, rng).await,
        }
    }

    async fn download(&self, rng: &mut Rng) -> Result<(), Error> {
        // Files have a transfer of their own, in a folder that outlives it.
        let destination = rng.choice(ALL).filter(|choice| *choice != Destination::File).unwrap_or(Destination::Buffer);
        let (version, whole) = (rng.usize(..SIZES.len()), rng.bool());
        let (get, size) = (self.client.get(("bucket", format!("steady/{version}"))), SIZES[version]);
        let start = if whole { 0 } else { rng.u64(..size) };
        let span = start..if whole { size } else { rng.u64(start + 1..=size) };
        let outcome = match whole {
            true => destination.whole(get, size as usize).await,
            false => destination.range(get, span.clone()).await,
        };
        let expected = generate(version as u64, span);
        assert_same(&outcome.bytes, if outcome.result.is_ok() { &expected } else { &expected[..outcome.bytes.len()] });
        outcome.result.map(drop)
    }

    async fn download_restless(&self, rng: &mut Rng) -> Result<(), Error> {
        let index = rng.usize(..SIZES.len());
        // A range that leaves out a byte has no checksum to catch a mixture.
        let span = rng.u64(..SIZES[index].min(2))..SIZES[index];
        let got = self.client.get(("bucket", format!("{RESTLESS}{index}"))).range(span.start..).await?;
        assert_same(got.bytes(), &generate(version_of(got.info()), span));
        Ok(())
    }

    async fn download_ranges(&self, rng: &mut Rng) -> Result<(), Error> {
        let index = rng.usize(..SIZES.len());
        let range = |_| {
            let start = rng.u64(..SIZES[index]);
            start..SIZES[index].min(start + rng.u64(..20_000))
        };
        let ranges: Vec<_> = (0..4).map(range).collect();
        let get = self.client.get(("bucket", format!("{RESTLESS}{index}"))).merge_gap(1000);
        let got = get.ranges(ranges.clone()).await?;
        for (part, range) in got.parts().iter().zip(ranges) {
            assert_same(part, &generate(version_of(got.info()), range));
        }
        Ok(())
    }

    async fn save(&self, round: u64, rng: &mut Rng) -> Result<(), Error> {
        let version = rng.usize(..SIZES.len());
        let path = self.folder.join(format!("{version}.{round}"));
        let saved = self.client.get(("bucket", format!("steady/{version}"))).to_file(&path).await;
        assert_eq!(path.exists(), saved.is_ok());
        saved.map(drop)
    }

    /// A download that was dropped just as it ended may have left its file too, but only whole.
    pub fn check_saved_files(&self) {
        for entry in std::fs::read_dir(&self.folder).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            let version: usize = name[..1].parse().unwrap_or_else(|_| panic!("the temporary file {name} is left"));
            assert_same(&std::fs::read(entry.path()).unwrap(), &generate(version as u64, 0..SIZES[version]));
        }
    }

    async fn download_many(&self) -> Result<(), Error> {
        let results: Vec<_> = self.client.get_many((0..5).map(|n| ("bucket", format!("steady/{n}")))).collect().await;
        assert_eq!(results.len(), 5);
        for got in results.iter().flatten() {
            let version = version_of(got.info());
            assert_eq!(got.info().location().key(), format!("steady/{version}"));
            assert_same(got.bytes(), &generate(version, 0..SIZES[version as usize]));
        }
        results.into_iter().try_for_each(|result| result.map(drop))
    }

    async fn list(&self) -> Result<(), Error> {
        let listing = self.client.list("s3://bucket/steady/").page_size(3).stream();
        assert_eq!(listing.map_ok(|entry| entry.size()).try_collect::<Vec<_>>().await?, SIZES);
        Ok(())
    }

    async fn write(&self, round: u64, rng: &mut Rng) -> Result<(), Error> {
        let (key, kind, conditional) = (format!("written/{round}"), rng.u8(..5), rng.bool());
        let len = if rng.u8(..25) == 0 { UPLOAD_PART + rng.usize(1..100_000) } else { rng.usize(..100_000) };
        let bytes = if kind == 0 {
            object(6, SIZES[6] as usize)
        } else {
            self.stock.slice(rng.usize(..100_000)..).slice(..len)
        };
        self.abandoned.lock().unwrap().push((key.clone(), Some(bytes.clone())));
        let (at, (name, value)) = (("bucket", &key), if conditional { ("if-none-match", "*") } else { ("x-note", "") });
        let upload = self.client.upload(at).header(name, value);
        let outcome = match kind {
            0 => self.client.copy("s3://bucket/steady/6", at).header(name, value).await.map(drop),
            1 => self.client.put(at, bytes.clone()).header(name, value).await.map(drop),
            2 => {
                let file = tempfile::NamedTempFile::new().unwrap();
                std::fs::write(&file, &bytes).unwrap();
                self.client.put_file(at, file.path()).header(name, value).await.map(drop)
            }
            3 => through_a_writer(upload, &bytes).await,
            _ => as_one_part(upload, bytes.clone()).await,
        };
        let mut abandoned = self.abandoned.lock().unwrap();
        abandoned.retain(|(other, _)| *other != key);
        match &outcome {
            Ok(()) => {
                assert_same(&self.bucket.bytes(&key), &bytes);
                self.bucket.remove(&key);
            }
            Err(error) if conditional && error.kind() != ErrorKind::OutcomeUnknown => abandoned.push((key, None)),
            Err(_) => abandoned.push((key, Some(bytes))),
        }
        outcome
    }

    /// A call that must leave an object alone, and must not make the one that is missing beside it.
    async fn threaten(&self, round: u64, rng: &mut Rng) -> Result<(), Error> {
        let (key, missing, kept) = (format!("kept/{round}"), format!("missing/{round}"), object(round, 100));
        self.bucket.generate(&key, round, 100);
        self.abandoned.lock().unwrap().extend([(key.clone(), Some(kept)), (missing.clone(), None)]);
        let (client, at, odd) = (&self.client, ("bucket", &key), ("bucket", key.replace('/', "//")));
        let bytes = self.stock.slice(..if rng.u8(..10) == 0 { UPLOAD_PART + 1 } else { 2000 });
        let refused = match rng.u8(..7) {
            0 => client.put(at, bytes).if_none_match("*").await,
            1 => client.put(at, bytes).if_match("other").await,
            2 => client.put(("bucket", &missing), bytes).if_match("other").await,
            3 => client.copy("s3://bucket/steady/1", at).if_none_match("*").await,
            4 => return client.put(odd, bytes).await.map(drop),
            5 => return client.delete(odd).await.inspect(|()| assert!(self.bucket.content(&key).is_some())),
            _ => client.get(odd).await.map(|got| panic!("another key's object was read: {got:?}")),
        };
        match refused.expect_err("a condition was ignored") {
            error if matches!(error.kind(), ErrorKind::PreconditionFailed | ErrorKind::NotFound) => Ok(()),
            error => Err(error),
        }
    }

    async fn delete_many(&self, round: u64) -> Result<(), Error> {
        let keys = ["a", "b", "c"].map(|name| format!("doomed/{round}{name}"));
        keys.iter().for_each(|key| self.bucket.generate(key, 1, 1));
        let results: Vec<_> = self.client.delete_many(keys.iter().map(|key| ("bucket", key))).collect().await;
        assert_eq!(results.len(), keys.len());
        assert!(results.iter().flatten().all(|deleted| self.bucket.content(deleted.key()).is_none()));
        results.into_iter().try_for_each(|result| result.map(drop))
    }

    /// A write that failed or was dropped leaves all of its bytes or none, and a refused one leaves none.
    pub fn check_abandoned_writes(&self) {
        for (key, allowed) in self.abandoned.lock().unwrap().iter() {
            if let Some(content) = self.bucket.content(key) {
                assert_same(&content.bytes(), allowed.as_ref().expect("a write was called refused, but was made"));
            }
        }
    }

    /// Uses every pooled connection. Half a reply on one would spoil the next.
    pub async fn check_pooled_connections(&self, calls: usize) {
        let gets = (0..calls).map(|call| self.client.get(("bucket", format!("steady/{}", call % 4))).into_future());
        for (call, got) in join_all(gets).await.into_iter().enumerate() {
            assert_same(got.unwrap().bytes(), &generate(call as u64 % 4, 0..SIZES[call % 4]));
        }
    }
}

async fn through_a_writer(upload: objring::Upload, bytes: &[u8]) -> Result<(), Error> {
    let mut writer = upload.writer()?;
    for piece in bytes.chunks(bytes.len() / 3 + 1) {
        writer.put(piece).await?;
    }
    writer.finish().await.map(drop)
}

async fn as_one_part(upload: objring::Upload, bytes: Bytes) -> Result<(), Error> {
    let upload = upload.multipart().await?;
    let part = upload.put_part(1, bytes).await?;
    upload.complete([part]).await.map(drop)
}

fn version_of(info: &ObjectInfo) -> u64 {
    info.etag().unwrap().trim_matches(['"', 'v']).parse().unwrap()
}

/// Drops `transfer` some `delay` after its last of `polls` polls, unless it has ended by then.
async fn cut_short<T>(transfer: impl Future<Output = T>, mut polls: u32, delay: Duration) -> Option<T> {
    let mut transfer = pin!(transfer);
    let early = poll_fn(|cx| {
        polls -= 1;
        match transfer.as_mut().poll(cx) {
            Poll::Pending if polls > 0 => Poll::Pending,
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(output) => Poll::Ready(Some(output)),
        }
    });
    let output = early.await;
    match output {
        None if delay < Duration::from_millis(1) => std::thread::sleep(delay),
        None => tokio::time::sleep(delay).await,
        Some(_) => {}
    }
    output
}

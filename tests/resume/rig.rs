//! A bucket that can hold a transfer at a chosen part, and a folder for its files.

use crate::support::bucket::{Bucket, Call, OBJECT, PART, Turn};
use crate::support::eventually;
use crate::support::scripted::Request;
use objring::{Client, Driver, Put, Result, Saved};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{fs, io};
use tempfile::TempDir;

pub struct Rig {
    pub bucket: Bucket,
    pub client: Client,
    pub folder: TempDir,
    /// The part, from 0, with which the server falls silent.
    held_from: Arc<AtomicUsize>,
}

impl Rig {
    pub fn new(driver: Driver) -> Rig {
        Rig::scripted(driver, |turn| turn.serve())
    }

    pub fn scripted(driver: Driver, script: impl Fn(&mut Turn) -> io::Result<()> + Send + Sync + 'static) -> Rig {
        let held_from = Arc::new(AtomicUsize::new(usize::MAX));
        let limit = Arc::clone(&held_from);
        let bucket = Bucket::scripted(driver, move |turn| match part_of(turn.request) {
            Some(part) if part >= limit.load(SeqCst) => turn.peer.stay_silent(),
            _ => script(turn),
        });
        let client = bucket.builder().hedging(false).build().unwrap();
        Rig { bucket, client, folder: tempfile::tempdir().unwrap(), held_from }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("file")
    }

    pub fn download(&self) -> impl Future<Output = Result<Saved>> + use<> {
        self.client.get(OBJECT).resume().to_file(self.path())
    }

    pub fn upload(&self) -> Put {
        self.client.put_file(OBJECT, self.path()).resume_in(self.folder.path())
    }

    /// Lets `transfer` record `parts` parts, runs `meanwhile`, and drops it.
    pub async fn hold(&self, parts: usize, transfer: impl IntoFuture, meanwhile: impl Future<Output = ()>) {
        self.held_from.store(parts, SeqCst);
        let lines =
            || kept(self.folder.path(), "state").map_or(0, |path| fs::read_to_string(path).unwrap().lines().count());
        tokio::select! {
            _ = transfer => panic!("it was to be held"),
            () = async {
                eventually("the parts are recorded", || lines() >= 2 + parts).await;
                meanwhile.await;
            } => {}
        }
        self.client.idle().await;
        self.held_from.store(usize::MAX, SeqCst);
    }

    pub async fn interrupt(&self, parts: usize, transfer: impl IntoFuture) {
        self.hold(parts, transfer, async {}).await;
    }

    pub fn kept(&self, extension: &str) -> PathBuf {
        kept(self.folder.path(), extension).unwrap()
    }

    /// How often the server has been asked for any of the first `parts` parts.
    pub fn requests_for(&self, call: Call, parts: usize) -> usize {
        self.bucket.requests(call).iter().filter(|request| part_of(request) < Some(parts)).count()
    }

    #[track_caller]
    pub fn assert_tidy(&self) {
        assert_eq!(names(self.folder.path()), ["file"]);
        assert_eq!(self.bucket.open_uploads(), 0);
    }
}

fn part_of(request: &Request) -> Option<usize> {
    let start = |range: &str| range["bytes=".len()..].split('-').next().unwrap().parse::<usize>().unwrap();
    match Call::of(request) {
        Call::Get => Some(request.header("range").map_or(0, start) / PART),
        Call::Part => Some(request.query("partNumber")?.parse::<usize>().unwrap() - 1),
        _ => None,
    }
}

pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn kept(folder: &Path, extension: &str) -> Option<PathBuf> {
    names(folder).into_iter().find(|name| name.ends_with(extension)).map(|name| folder.join(name))
}

//! `objring sync` beside `aws s3 sync` on MinIO, with seeded random trees, filters and changes.
//!
//! `OBJRING_SEED` gives other cases, and `OBJRING_ROUNDS` another number of them.

use crate::harness::{World, run};
use crate::program::isolated;
use crate::support;
use fastrand::Rng;
use objring::Driver;
use std::collections::BTreeMap;

/// Their order as keys is not their order as folders. No file has a folder's name.
const FOLDERS: [&str; 5] = ["a/", "a-b/", "a.d/", "d e/", "é/"];
const FILES: [&str; 9] = ["a.txt", "a0", "a-b.html", "a b", "a!", "Z", "ü.json", "x.png", "a+%20"];
const PATTERNS: [&str; 11] = ["*", "*.txt", "a/*", "a*", "*/a0", "a?b*", "[!a]*", "*[0-9]", "d e/*", "*/*/*", "é/Z"];
const PROGRAMS: [&str; 2] = ["aws", "objring"];

/// The bytes, and an object's Content-Type or a file's time.
type Contents = BTreeMap<String, (Vec<u8>, String)>;

struct Trial {
    world: World,
    random: Rng,
}

#[test]
#[ignore = "needs scripts/with-servers and scripts/fetch-botocore"]
fn both_leave_the_same_in_each_direction() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let first = number("OBJRING_SEED", 1);
    for seed in first..first + number("OBJRING_ROUNDS", 1) {
        for (from_bucket, to_bucket) in [(false, true), (true, false), (true, true)] {
            support::run(compare(seed, from_bucket, to_bucket));
        }
    }
}

async fn compare(seed: u64, from_bucket: bool, to_bucket: bool) {
    let endpoint = std::env::var("OBJRING_MINIO").expect("run this under scripts/with-servers");
    let client = support::builder(&endpoint, Driver::Auto).build().unwrap();
    let mut trial =
        Trial { world: World { endpoint, client, ..World::new(Driver::Auto) }, random: Rng::with_seed(seed) };
    let prefix = format!("s3://test/{:x}/", fastrand::u64(..));
    let place = |is_bucket, name| format!("{}{name}", if is_bucket { &prefix[..] } else { "" });
    let (source, copies) = (place(from_bucket, "source"), PROGRAMS.map(|program| place(to_bucket, program)));
    for round in 0..3 {
        let options = trial.options();
        // The AWS CLI passes over an object that was replaced by one of its size, where objring downloads it.
        let keeps_sizes = to_bucket;
        trial.change(std::slice::from_ref(&source), if round == 0 { 40 } else { 12 }, keeps_sizes, false).await;
        trial.change(&copies, 6, true, true).await;

        let mut aws = isolated(concat!(env!("CARGO_MANIFEST_DIR"), "/target/botocore/bin/aws"));
        aws.env("PYTHONUTF8", "1").current_dir(trial.world.path("")).args(["--endpoint-url", &trial.world.endpoint]);
        let output = aws.args(["s3", "sync", &source, &copies[0]]).args(&options).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let ran = run(trial.world.command("sync").args([&source, &copies[1]]).args(&options)).await.succeeded();

        let (theirs, ours) = (trial.contents(&copies[0]).await, trial.contents(&copies[1]).await);
        let names: Vec<_> =
            theirs.keys().chain(ours.keys()).filter(|name| theirs.get(*name) != ours.get(*name)).collect();
        let pairs: Vec<_> = names
            .into_iter()
            .map(|name| (name, [&theirs, &ours].map(|side| side.get(name).map(|(bytes, note)| (bytes.len(), note)))))
            .collect();
        assert!(pairs.is_empty(), "seed {seed}, round {round}, {source} {options:?}: {pairs:?}\n{}", ran.text());
        println!("seed {seed}, {source} to {}, {options:?}: {} lines", copies[1], ran.text().lines().count());
    }
}

impl Trial {
    fn options(&mut self) -> Vec<&'static str> {
        let mut options = Vec::new();
        for _ in 0..self.random.usize(..4) {
            options.push(if self.random.u8(..3) == 0 { "--include" } else { "--exclude" });
            options.extend(self.random.choice(PATTERNS));
        }
        options.extend((self.random.u8(..3) > 0).then_some("--delete"));
        options.extend((self.random.u8(..4) == 0).then_some("--size-only"));
        options
    }

    /// Makes the same changes in each place. A copy's file is never made older than its object.
    async fn change(&mut self, places: &[String], changes: usize, keeps_sizes: bool, is_copy: bool) {
        let mut present = self.contents(&places[0]).await;
        for _ in 0..changes {
            let known = self.random.choice(present.keys().cloned().collect::<Vec<_>>());
            let (name, old_len) = match known.filter(|_| self.random.u8(..3) > 0 && changes < 40) {
                Some(name) => (name.clone(), present.remove(&name).map(|(bytes, _)| bytes.len())),
                None => {
                    let folders: String =
                        (0..self.random.usize(..3)).filter_map(|_| self.random.choice(FOLDERS)).collect();
                    (folders + self.random.choice(FILES).unwrap(), None)
                }
            };
            let len = match (old_len, self.random.u8(..3)) {
                (Some(_), 0) => None,
                (Some(len), 1) if keeps_sizes => Some(len),
                _ => Some(self.random.usize(..50) * self.random.usize(1..2000)),
            };
            let bytes = len.map(|len| std::iter::repeat_with(|| self.random.u8(..)).take(len).collect::<Vec<u8>>());
            let is_later = is_copy || self.random.bool();
            for place in places {
                let path = format!("{place}/{name}");
                match (place.starts_with("s3://"), &bytes) {
                    (true, Some(bytes)) => drop(self.world.client.put(path, bytes.clone()).await.unwrap()),
                    (true, None) => self.world.client.delete(path).await.unwrap(),
                    (false, Some(bytes)) => self.world.write_dated(&path, bytes, if is_later { 1000 } else { -1000 }),
                    (false, None) => std::fs::remove_file(self.world.path(path)).unwrap(),
                }
            }
        }
    }

    async fn contents(&self, place: &str) -> Contents {
        let (mut contents, folder) = (Contents::new(), format!("{place}/"));
        if place.starts_with("s3://") {
            let mut objects = self.world.client.get_stream(self.world.client.list(&folder).stream());
            while let Some(object) = objects.next().await.transpose().unwrap() {
                let name = object.info().location().to_string()[folder.len()..].to_owned();
                contents.insert(name, (object.bytes().to_vec(), object.info().content_type().unwrap().to_owned()));
            }
        }
        for file in self.world.files().iter().filter(|file| file.starts_with(&folder)) {
            let time = self.world.path(file).metadata().unwrap().modified().unwrap();
            // What the test itself has dated differs by the moment between two writes.
            let time = if time.elapsed().is_ok() { format!("{time:?}") } else { String::new() };
            contents.insert(file[folder.len()..].to_owned(), (self.world.read(file).to_vec(), time));
        }
        contents
    }
}

//! Kills `objring cp --resume` with SIGKILL at seeded moments, which are counted in bytes and not by the clock.

use crate::gauge::Gauge;
use crate::program::objring;
use crate::rig::names;
use crate::support::bucket::{PART, UPLOAD_PART};
use crate::support::content::{assert_same, object};
use crate::support::{builder, credentials, run};
use objring::server::Server;
use objring::{Client, Driver};
use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

const KILLS_OF_EACH_TRANSFER: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Direction {
    Down,
    Up,
}

struct Transfer<'a> {
    client: &'a Client,
    direction: Direction,
    seed: u64,
    object: String,
    folder: TempDir,
    states: TempDir,
    gauge: Gauge,
    len: usize,
    part_size: usize,
    concurrency: usize,
}

#[test]
fn a_download_survives_100_kills() {
    on_the_built_in_server(Direction::Down);
}

#[test]
fn an_upload_survives_100_kills() {
    on_the_built_in_server(Direction::Up);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn transfers_survive_kills_on_real_servers() {
    let names = ["MINIO", "MINIO_2024", "SEAWEEDFS", "GARAGE", "CEPH", "RCLONE"];
    let endpoints: Vec<String> =
        names.iter().filter_map(|name| std::env::var(format!("OBJRING_{name}")).ok()).collect();
    assert!(!endpoints.is_empty(), "run this under scripts/with-servers");
    for endpoint in endpoints {
        println!("on {endpoint}");
        [Direction::Down, Direction::Up].into_iter().for_each(|direction| survive(&endpoint, direction, 20));
    }
}

fn on_the_built_in_server(direction: Direction) {
    let server = Server::builder().credentials(credentials()).start().unwrap();
    survive(&server.endpoint_url(), direction, 100);
}

fn survive(endpoint: &str, direction: Direction, kills: usize) {
    let client = builder(endpoint, Driver::Auto).build().unwrap();
    for seed in 0..(kills / KILLS_OF_EACH_TRANSFER) as u64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (part_size, parts, concurrency) = match direction {
            Direction::Down => (PART, 40, random.usize(1..=4)),
            Direction::Up => (UPLOAD_PART, 6, random.usize(1..=2)),
        };
        let transfer = Transfer {
            client: &client,
            direction,
            seed,
            object: format!("s3://test/resume-{:016x}", fastrand::u64(..)),
            folder: tempfile::tempdir().unwrap(),
            states: tempfile::tempdir().unwrap(),
            gauge: Gauge::start(endpoint, part_size, parts),
            len: (parts - 1) * part_size + random.usize(1..part_size),
            part_size,
            concurrency,
        };
        transfer.survive(&mut random);
    }
}

impl Transfer<'_> {
    fn survive(&self, random: &mut fastrand::Rng) {
        let mut moments: Vec<usize> = (0..KILLS_OF_EACH_TRANSFER).map(|_| random.usize(..self.len)).collect();
        moments.sort();
        // After the last kill the report must tell of it, and after an earlier one the new version must be resumed.
        let changed_after = [None, Some(KILLS_OF_EACH_TRANSFER - 1), None, Some(3), None][self.seed as usize % 5];
        let mut source = self.set_source(1);
        for (kill, moment) in moments.into_iter().enumerate() {
            self.kill_at(moment);
            if changed_after == Some(kill) {
                source = self.set_source(2);
                self.gauge.forget();
            }
        }
        self.gauge.stop_at(usize::MAX);
        let output = self.command().output().unwrap();
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "seed {}: {told}", self.seed);
        self.end_run();

        let record = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().next();
        let (record, starts_over) = (record.unwrap().unwrap(), changed_after == Some(KILLS_OF_EACH_TRANSFER - 1));
        assert_eq!(record["restart_reason"].is_string(), starts_over, "seed {}: {record}", self.seed);
        assert_eq!(told.contains("started over"), starts_over, "seed {}: {told}", self.seed);
        assert_same(&self.result(), &source);
        assert_eq!(names(self.folder.path()), ["file"]);
        if self.direction == Direction::Up {
            assert_eq!(names(&self.states.path().join("objring")), [""; 0]);
        }
        run(self.client.delete(&*self.object).into_future()).unwrap();
    }

    fn kill_at(&self, moment: usize) {
        self.gauge.stop_at(moment);
        let mut child = self.command().stdout(Stdio::null()).spawn().unwrap();
        while !self.gauge.has_stopped() {
            assert!(child.try_wait().unwrap().is_none(), "seed {}: it ended before byte {moment}", self.seed);
            std::thread::sleep(Duration::from_micros(500));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        self.end_run();
    }

    /// In flight are a part for each request, and one more that is being read or written.
    fn end_run(&self) {
        let (again, in_flight) = (self.gauge.end_run(), (self.concurrency + 1) * self.part_size);
        assert!(again <= in_flight, "seed {}: {again} bytes moved again, of {in_flight} in flight", self.seed);
    }

    fn command(&self) -> Command {
        let Transfer { object, part_size, concurrency, gauge: Gauge { url, .. }, .. } = self;
        let paths = if self.direction == Direction::Down { format!("{object} file") } else { format!("file {object}") };
        let settings = format!("--endpoint-url {url} --part-size {part_size} --concurrency {concurrency} --no-hedging");
        let direct = if self.seed % 3 == 2 { " --direct-io" } else { "" };
        let driver = [Driver::Uring, Driver::Epoll][self.seed as usize % 2];
        let mut command = objring(driver, &format!("cp --resume --json {settings}{direct} {paths}"));
        command.current_dir(self.folder.path()).env("XDG_STATE_HOME", self.states.path());
        command
    }

    fn set_source(&self, version: u64) -> bytes::Bytes {
        let bytes = object(version, self.len);
        match self.direction {
            Direction::Down => drop(run(self.client.put(&*self.object, bytes.clone()).into_future()).unwrap()),
            Direction::Up => fs::write(self.folder.path().join("file"), &bytes).unwrap(),
        }
        bytes
    }

    fn result(&self) -> bytes::Bytes {
        match self.direction {
            Direction::Down => fs::read(self.folder.path().join("file")).unwrap().into(),
            Direction::Up => run(self.client.get(&*self.object).into_future()).unwrap().into_bytes(),
        }
    }
}

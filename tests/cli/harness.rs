//! A server, a working folder, and the means to run the binary in it.

use crate::program::{BINARY, isolated};
use crate::support;
use bytes::Bytes;
use objring::server::Server;
use objring::{Client, Driver};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;
use tokio::process::{Child, Command};

const PATIENCE: Duration = Duration::from_secs(300);

pub struct World {
    pub server: Server,
    /// For setting up objects and reading them back.
    pub client: Client,
    /// Where the binary is sent: the built-in server, unless a test has put another in its place.
    pub endpoint: String,
    pub driver: Driver,
    pub folder: TempDir,
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    /// Without the summary.
    pub stderr: String,
    pub summary: Option<String>,
}

impl World {
    pub fn new(driver: Driver) -> World {
        let server = Server::builder().credentials(support::credentials()).record_requests().start().unwrap();
        let endpoint = server.endpoint_url();
        let client = support::builder(&endpoint, Driver::Auto).threads(1).build().unwrap();
        World { server, client, endpoint, driver, folder: TempDir::new().unwrap() }
    }

    pub fn against(driver: Driver, server: &support::scripted::Scripted) -> World {
        World { endpoint: server.url(), ..World::new(driver) }
    }

    /// `line` is split at spaces. More arguments can be added to the result.
    pub fn command(&self, line: &str) -> Command {
        self.command_of(BINARY, line)
    }

    pub fn command_of(&self, program: &str, line: &str) -> Command {
        self.prepare(isolated(program), line)
    }

    fn prepare(&self, command: std::process::Command, line: &str) -> Command {
        let mut command = Command::from(command);
        command.env("HOME", self.path(""));
        command.args(["--endpoint-url", &self.endpoint, "--driver", &self.driver.to_string()]);
        command.args(line.split_whitespace()).current_dir(self.path("")).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// As [`World::command`], after the shell has run `setup`.
    pub fn command_after(&self, setup: &str, line: &str) -> Command {
        self.wrapped(&["/bin/sh", "-ec"], setup, line)
    }

    /// The same, among mounts of its own. It needs root.
    pub fn command_with_mounts(&self, setup: &str, line: &str) -> Command {
        self.wrapped(&["unshare", "--mount", "/bin/sh", "-ec"], setup, line)
    }

    fn wrapped(&self, shell: &[&str], setup: &str, line: &str) -> Command {
        let mut command = isolated(shell[0]);
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.args(&shell[1..]).args([&format!("{setup}; exec \"$0\" \"$@\""), BINARY]);
        self.prepare(command, line)
    }

    /// As [`World::command`], as another user. It needs root.
    pub fn command_as(&self, user: u32, line: &str) -> Command {
        // That user may not be allowed into the folders above the binary.
        static OPENED: LazyLock<fs::File> = LazyLock::new(|| fs::File::open(BINARY).unwrap());
        let mut command = self.command_of(&format!("/proc/self/fd/{}", OPENED.as_raw_fd()), line);
        command.uid(user).gid(user);
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        run(&mut self.command(line)).await
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Writes a file that was last modified this many seconds from now.
    pub fn write_dated(&self, name: &str, bytes: impl AsRef<[u8]>, seconds: i64) {
        self.write(name, bytes);
        let (now, span) = (SystemTime::now(), Duration::from_secs(seconds.unsigned_abs()));
        fs::File::open(self.path(name))
            .unwrap()
            .set_modified(if seconds < 0 { now - span } else { now + span })
            .unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Bytes {
        fs::read(self.path(name)).unwrap().into()
    }

    /// Every regular file in the working folder, hidden ones too, in order.
    pub fn files(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.path("")).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        let mut names: Vec<String> =
            files.map(|file| file.path().strip_prefix(self.path("")).unwrap().display().to_string()).collect();
        names.sort();
        names
    }

    pub async fn put(&self, key: &str, bytes: impl Into<Bytes>) {
        self.client.put(("test", key), bytes.into()).await.unwrap();
    }

    /// Each object holds its own key.
    pub async fn put_keys(&self, keys: impl IntoIterator<Item: ToString, IntoIter: Send>) {
        let objects = keys.into_iter().map(|key| (("test", key.to_string()), Bytes::from(key.to_string())));
        let mut results = self.client.put_many(objects);
        while let Some(result) = results.next().await {
            result.unwrap();
        }
    }

    pub async fn get(&self, key: &str) -> Bytes {
        self.client.get(("test", key)).await.unwrap().into_bytes()
    }

    pub async fn keys(&self) -> Vec<String> {
        let (mut entries, mut keys) = (self.client.list("s3://test").stream(), Vec::new());
        while let Some(entry) = entries.next().await {
            keys.push(entry.unwrap().key().to_owned());
        }
        keys
    }
}

pub async fn run(command: &mut Command) -> Ran {
    finish(command.spawn().unwrap()).await
}

pub async fn finish(child: Child) -> Ran {
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.expect("the command hangs").unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    let (summary, rest): (Vec<_>, Vec<_>) =
        stderr.split_inclusive('\n').partition(|line| line.starts_with("objring: summary"));
    assert!(summary.len() < 2, "{stderr}");
    Ran {
        status: output.status.code(),
        stdout: output.stdout,
        stderr: rest.concat(),
        summary: summary.first().map(|line| line.trim().into()),
    }
}

pub fn refusing(mut command: Command, refusal: support::filter::Refusal) -> Command {
    // SAFETY: applying a compiled filter makes two system calls and allocates nothing.
    unsafe { command.pre_exec(move || refusal.apply()) };
    command
}

pub fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
}

impl Ran {
    /// Status 0, and nothing on standard error.
    #[track_caller]
    pub fn succeeded(self) -> Ran {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
        self
    }

    /// That status, and one line on standard error for each of `complaints`, in any order.
    #[track_caller]
    pub fn failed(self, status: i32, complaints: &[&str]) -> Ran {
        assert_eq!((self.status, self.stderr.lines().count()), (Some(status), complaints.len()), "{}", self.stderr);
        assert!(self.stderr.lines().all(|line| line.starts_with("objring: ")), "{}", self.stderr);
        for complaint in complaints {
            assert!(self.stderr.contains(complaint), "no '{complaint}' in: {}", self.stderr);
        }
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<&str> = self.text().lines().collect();
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn json(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A listing's reply, for a scripted server.
pub fn listing(keys: impl IntoIterator<Item: std::fmt::Display>) -> String {
    let entries: String =
        keys.into_iter().map(|key| format!("<Contents><Key>{key}</Key><Size>4</Size></Contents>")).collect();
    format!("<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>")
}

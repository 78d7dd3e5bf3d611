//! The `objring` program, run with nothing from the environment but its keys.
#![allow(dead_code)]

use crate::support::{KEY_ID, SECRET};
use objring::Driver;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub const BINARY: &str = env!("CARGO_BIN_EXE_objring");

pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", "/nonexistent").env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", SECRET);
    command
}

pub fn example(name: &str) -> PathBuf {
    let program = Path::new(BINARY).with_file_name("examples").join(name);
    assert!(program.exists(), "run `cargo build --examples` first; a plain `cargo test` does so");
    program
}

/// The exit status, and all that was printed: standard output, then standard error.
pub fn outcome(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// `arguments` are split at spaces.
pub fn objring(driver: Driver, arguments: &str) -> Command {
    let mut command = isolated(BINARY);
    command.arg(format!("--driver={driver}")).args(arguments.split(' '));
    command
}

/// A process that prints its URL and then serves until it is dropped.
pub struct Listening {
    pub process: Child,
    pub url: String,
}

impl Listening {
    pub fn start(command: &mut Command) -> Listening {
        let mut listening = Listening { process: command.stdout(Stdio::piped()).spawn().unwrap(), url: String::new() };
        let output = BufReader::new(listening.process.stdout.as_mut().unwrap());
        listening.url = output.lines().next().expect("it ended before it listened").unwrap();
        listening
    }

    /// The built-in server, as another process.
    pub fn server(driver: Driver) -> Listening {
        Listening::start(&mut objring(driver, "serve --listen 127.0.0.1:0"))
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Runs a command that must succeed, and returns its lines of JSON.
pub fn json_lines(command: &mut Command) -> Vec<serde_json::Value> {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

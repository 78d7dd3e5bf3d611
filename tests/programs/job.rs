//! A server, and the means to run several ranks against it and read what they print.

use crate::program::objring;
use crate::support;
use objring::server::Server;
use objring::{Client, Driver};
use serde_json::Value;
use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

pub struct Site {
    pub client: Client,
    driver: Driver,
    server: Server,
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn start(driver: Driver) -> Site {
        let server = Server::builder().credentials(support::credentials()).start().unwrap();
        Site { client: support::builder(&server.endpoint_url(), driver).build().unwrap(), driver, server }
    }

    pub fn command(&self, arguments: &str) -> Command {
        at(&self.server.endpoint_url(), self.driver, arguments)
    }

    pub fn rank(&self, arguments: &str, rank: u64, ranks: u64) -> Command {
        self.command(&format!("{arguments} --shard {rank}/{ranks}"))
    }

    pub fn run_ranks(&self, arguments: &str, ranks: u64) -> Vec<Ended> {
        together((0..ranks).map(|rank| self.rank(arguments, rank, ranks)))
    }

    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let (mut entries, mut keys) = (self.client.list(("test", prefix)).stream(), Vec::new());
        while let Some(entry) = entries.next().await {
            keys.push(entry.unwrap().key().to_owned());
        }
        keys
    }
}

pub fn at(endpoint: &str, driver: Driver, arguments: &str) -> Command {
    objring(driver, &format!("{arguments} --endpoint-url {endpoint}"))
}

pub fn together(commands: impl IntoIterator<Item = Command>) -> Vec<Ended> {
    let threads: Vec<_> =
        commands.into_iter().map(|mut command| std::thread::spawn(move || run(&mut command))).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

pub fn run(command: &mut Command) -> Ended {
    run_with_input(command, "")
}

/// The input must fit a pipe.
pub fn run_with_input(command: &mut Command, input: &str) -> Ended {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { status: output.status.code(), stdout, stderr }
}

pub fn failure(command: &mut Command) -> (Option<i32>, String) {
    let Ended { status, stderr, .. } = run(command);
    (status, stderr)
}

impl Ended {
    #[track_caller]
    pub fn succeeded(&self) -> &Ended {
        assert_eq!((self.status, &*self.stderr), (Some(0), ""), "{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn failed(&self, status: i32, complaint: &str) -> &Ended {
        assert!(self.status == Some(status) && self.stderr.contains(complaint), "no '{complaint}' in {self:?}");
        self
    }

    #[track_caller]
    pub fn printed(&self, text: &str) -> &Ended {
        assert!(self.stdout.contains(text), "no '{text}' in:\n{}", self.stdout);
        self
    }

    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The rows of the first table, by the titles of their cells. A cell ends where its title does.
    pub fn table(&self) -> Vec<HashMap<String, String>> {
        const TITLES: &str = "size,requests,sockets,objects/s,GB/s,CPU µs/obj,CPU s/GB,p50,p99,RDMA %,wrong,errors,transport,GPU path,slowest";
        let mut lines = self.stdout.lines().take_while(|line| !line.is_empty()).filter(|line| !line.starts_with('#'));
        let heading = lines.next().expect("there is no table");
        let end_of =
            |title: &str| Some(heading[..heading.find(&format!(" {title}"))? + 1 + title.len()].chars().count());
        let row = |line: &str| {
            let (mut start, chars) = (0, Vec::from_iter(line.chars()));
            let cells = TITLES.split(',').filter_map(|title| {
                let end = end_of(title)?;
                let text = String::from_iter(&chars[std::mem::replace(&mut start, end)..end]);
                Some((title.to_owned(), text.trim().to_owned()))
            });
            cells.collect()
        };
        lines.map(row).collect()
    }

    pub fn column(&self, title: &str) -> Vec<String> {
        self.table().iter().map(|row| row[title].clone()).collect()
    }
}

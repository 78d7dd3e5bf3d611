//! The server at the descriptor limit. That limit is the whole process's, so the test runs itself again alone.

use crate::harness::{Peer, on_both_drivers};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use std::fs::File;
use std::process::Command;
use std::time::Duration;

const ALONE: &str = "OBJRING_TEST_ALONE";

#[test]
fn accepting_pauses_while_descriptors_have_run_out() {
    if std::env::var_os(ALONE).is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1");
        let report = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    setrlimit(Resource::Nofile, Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) }).unwrap();
    on_both_drivers(|server, early| {
        early.put("key", "body");
        let mut hoard: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        let mut late = loop {
            hoard.pop();
            // An accept that is being tried holds a descriptor for a moment.
            if let Ok(stream) = std::net::TcpStream::connect(server.address()) {
                break Peer::over(stream);
            }
        };
        late.write_head("GET /test/key", &[], 0);

        let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
        let before = cpu();
        std::thread::sleep(Duration::from_millis(500));
        assert!(cpu() - before < Duration::from_millis(100), "the server spins");
        assert_eq!(early.get("key").text(), "body");
        drop(hoard);
        assert_eq!(late.read(true).text(), "body");
    });
}

//! A MinIO of a test's own, which dies when it is dropped.

use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// The script answers SIGTERM by sending its server SIGKILL.
pub struct Minio(Child);

impl Minio {
    pub fn start(port: u16, folder: &Path) -> Minio {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/s3-server"));
        let mut minio =
            Minio(script.args(["minio", &port.to_string()]).arg(folder).stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(minio.0.stdout.take().unwrap()).lines().next();
        assert_eq!(said.expect("MinIO did not start").unwrap(), "ready");
        minio
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

//! The built-in server as a process of its own, so that its CPU is not counted as the client's.

use super::workload::Workload;
use crate::failure::{Failure, Outcome};
use crate::options::{DialectName, Globals, TransportName};
use objring::{ClientBuilder, Credentials};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

const KEY_ID: &str = "bench";
/// The server's bookkeeping for one object, generously.
const OVERHEAD_BYTES: u64 = 8 << 10;

pub struct BuiltInServer {
    process: Child,
    url: String,
    secret: String,
}

impl BuiltInServer {
    pub fn start(globals: &Globals, workloads: &[Workload]) -> Outcome<BuiltInServer> {
        let secret = format!("{:032x}", fastrand::u128(..));
        let storage = workloads.iter().map(storage_needed).max().unwrap_or(0);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--listen=127.0.0.1:0", "--exit-with-parent", &format!("--storage-limit={storage}")]);
        command
            .arg(format!("--driver={}", globals.driver()))
            .args(globals.no_sign_request.then_some("--no-sign-request"));
        // A host's RDMA device is used only if that was asked for, since the server must then be able to open it.
        command.args(match (globals.transport, globals.rdma_dialect) {
            (TransportName::Tcp, _) => None,
            (_, DialectName::RcV3) => Some("--rdma=rc-v3"),
            (TransportName::Rdma, _) | (_, DialectName::RcV2) => Some("--rdma=rc-v2"),
            _ => None,
        });
        command.args(globals.rdma_device.as_ref().map(|name| format!("--rdma-device={name}")));
        for (name, value) in [
            ("gid-index", globals.rdma_gid_index),
            ("traffic-class", globals.rdma_traffic_class),
            ("service-level", globals.rdma_service_level),
        ] {
            command.args(value.map(|value| format!("--rdma-{name}={value}")));
        }
        command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", &secret).env_remove("AWS_SESSION_TOKEN");
        // In a group of its own, Ctrl-C leaves it up while the objects are removed.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let process =
            command.spawn().map_err(|error| Failure::failed(format!("the built-in server did not start: {error}")))?;

        let mut server = BuiltInServer { process, url: String::new(), secret };
        BufReader::new(server.process.stdout.as_mut().expect("it is piped")).read_line(&mut server.url)?;
        if server.url.is_empty() {
            let reason = std::io::read_to_string(server.process.stderr.as_mut().expect("it is piped"))?;
            let reason = reason.trim().trim_start_matches("objring: ");
            return Err(Failure::failed(format!("the built-in server did not start: {reason}")));
        }
        Ok(server)
    }

    /// Points a client at this server, and past any proxy of the environment.
    pub fn configure(&self, builder: ClientBuilder) -> ClientBuilder {
        builder.endpoint(&self.url).proxy(&self.url, "127.0.0.1").credentials(Credentials::new(KEY_ID, &self.secret))
    }
}

impl Drop for BuiltInServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Every upload under way is held beside the version that it replaces, and RDMA may stage a download.
fn storage_needed(workload: &Workload) -> u64 {
    let in_flight = workload.concurrency as u64;
    (workload.objects + in_flight + 16).saturating_mul(workload.mix.largest() / 4 * 5 + OVERHEAD_BYTES)
}

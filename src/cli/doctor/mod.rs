//! `doctor`: what this host and an endpoint can do, and the remedy for what they cannot.

mod endpoint;
mod finding;
mod gpus;
mod kernel;
mod libraries;
mod limits;
mod nics;
mod rdma;
mod settings;

use crate::failure::{Failure, Outcome};
use crate::options::{Globals, TransportName};
use crate::output;
use clap::Args;
use finding::{Finding, Need, Status};
use objring::{Driver, Location};
use objring_runtime::topology::{CpuSet, Topology};

#[derive(Args)]
#[command(next_help_heading = "Options")]
pub struct Doctor {
    /// An object, or a folder with one, to read the first bytes of [default: contact nothing]
    #[arg(value_name = "s3://BUCKET/KEY")]
    object: Option<Location>,
    /// Fail if any of these is lacking: uring, rdma, gpu
    #[arg(long, value_name = "LIST", value_parser = Need::parse_list)]
    require: Vec<Vec<Need>>,
}

impl Doctor {
    pub fn run(self, globals: &Globals) -> Outcome {
        let mut verdict = Verdict {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            json: globals.json,
            required: self.required(globals)?,
            failed: Vec::new(),
            warnings: 0,
        };
        verdict.print(check_host(globals, &verdict.required)?)?;
        if let Some(object) = self.object.as_ref().filter(|_| !verdict.failed.contains(&settings::CHECK)) {
            verdict.print(endpoint::check(globals, object)?)?;
        }
        verdict.conclude()
    }

    /// An option under which every other command would fail counts as a requirement.
    fn required(&self, globals: &Globals) -> Outcome<Vec<Need>> {
        let mut required = self.require.concat();
        if required.contains(&Need::Rdma) && globals.transport == TransportName::Tcp {
            return Err(Failure::usage("--require rdma cannot go with --transport tcp"));
        }
        required.extend((globals.driver() == Driver::Uring).then_some(Need::Uring));
        required.extend(rdma::is_demanded(globals).then_some(Need::Rdma));
        Ok(required)
    }
}

fn check_host(globals: &Globals, required: &[Need]) -> Outcome<Vec<Finding>> {
    let (topology, allowed) = (Topology::of_this_host(), CpuSet::allowed()?);
    let mut findings =
        vec![kernel::version(), kernel::uring(), kernel::zero_copy(globals.driver()), limits::descriptors(globals)];
    findings.extend([limits::locked_memory(globals), limits::cpus(globals, &topology, &allowed)]);
    findings.push(settings::check(globals));
    findings.extend(nics::check(globals, &topology, &allowed));
    findings.extend(libraries::check());
    findings.extend(rdma::check(globals, &topology));
    findings.extend(gpus::check(&topology, required.contains(&Need::Gpu)));
    Ok(findings)
}

struct Verdict {
    host: String,
    json: bool,
    required: Vec<Need>,
    failed: Vec<&'static str>,
    warnings: usize,
}

impl Verdict {
    /// In one write, since a launcher merges the output of many hosts.
    fn print(&mut self, findings: Vec<Finding>) -> Outcome {
        let mut lines = String::new();
        for finding in findings.into_iter().map(|finding| finding.given(&self.required)) {
            if finding.status == Status::Fail && !self.failed.contains(&finding.check) {
                self.failed.push(finding.check);
            }
            self.warnings += usize::from(finding.status == Status::Warn);
            lines += &if self.json { finding.json_line(&self.host) } else { finding.text_lines() };
        }
        output::print(&lines)
    }

    fn conclude(self) -> Outcome {
        let complaint = format!("{} is not ready: {}", self.host, self.failed.join(", "));
        match (self.failed.is_empty(), self.warnings) {
            (false, _) if self.failed.contains(&settings::CHECK) => Err(Failure::usage(complaint)),
            (false, _) => Err(Failure::failed(complaint)),
            (true, _) if self.json => Ok(()),
            (true, 0) => output::line(format_args!("{} is ready", self.host)),
            (true, 1) => output::line(format_args!("{} is ready, with 1 warning", self.host)),
            (true, count) => output::line(format_args!("{} is ready, with {count} warnings", self.host)),
        }
    }
}

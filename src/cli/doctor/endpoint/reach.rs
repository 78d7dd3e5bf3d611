//! The way to the server: its name, the connection and TLS, judged by how far a real request got.

use crate::doctor::finding::{Finding, listed};
use objring::{Error, ErrorKind};
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

const ADDRESSES_LISTED_MAX: usize = 8;

/// The names that a client looked up, with what came of each. Behind a proxy, that is the proxy's.
#[derive(Clone, Default)]
pub struct Lookups(Arc<Mutex<BTreeMap<String, Result<String, String>>>>);

impl Lookups {
    pub fn resolver(&self) -> impl Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + use<> {
        let lookups = self.clone();
        move |host, port| {
            lookups.lock().entry(host.to_owned()).or_insert_with(|| Err("no answer came in time".to_owned()));
            let start = Instant::now();
            let found = (host, port).to_socket_addrs().map(Vec::from_iter);
            let summary = found.as_ref().map_err(ToString::to_string).map(|addresses| {
                let shown = listed(addresses.iter().take(ADDRESSES_LISTED_MAX).map(SocketAddr::ip));
                format!("{shown}, found in {:.1?}", start.elapsed())
            });
            lookups.lock().insert(host.to_owned(), summary);
            found
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Result<String, String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `unanswered` is the error of a request to which the server gave no usable reply.
pub fn check(origin: &str, paths: usize, lookups: &Lookups, unanswered: Option<&Error>) -> Vec<Finding> {
    let lookups = lookups.lock();
    let mut findings: Vec<Finding> = lookups.iter().map(|(host, found)| judge_lookup(host, found)).collect();
    if lookups.is_empty() {
        findings.push(Finding::ok("dns", "not needed for a numeric address"));
    } else if unanswered.is_some() && lookups.values().any(Result::is_err) {
        return findings;
    }
    match unanswered {
        Some(error) => findings.push(judge_failure(error)),
        None => {
            let tls = if origin.starts_with("https:") { "the certificate is trusted" } else { "not used: plain HTTP" };
            let whom = if paths == 1 { origin.to_owned() } else { format!("at least one of {paths} paths") };
            findings.extend([Finding::ok("connection", format!("{whom} answers")), Finding::ok("tls", tls)]);
        }
    }
    findings
}

fn judge_lookup(host: &str, found: &Result<String, String>) -> Finding {
    match found {
        Ok(addresses) => Finding::ok("dns", format!("{host}: {addresses}")),
        Err(cause) => {
            let remedy = "check the name in --endpoint-url or the proxy variables, and /etc/resolv.conf";
            Finding::fail("dns", format!("{host}: {cause}"), remedy)
        }
    }
}

fn judge_failure(error: &Error) -> Finding {
    let (check, remedy) = match error.kind() {
        ErrorKind::Tls => (
            "tls",
            "give the server's authority with --ca-bundle, use a name that its certificate has, and check this \
            host's clock; for a server without TLS, use http://",
        ),
        ErrorKind::Proxy => ("connection", "check https_proxy and its password, or add the host to no_proxy"),
        ErrorKind::Protocol | ErrorKind::Disconnected => {
            ("connection", "check that the port is the S3 service's, and whether it takes http:// or https://")
        }
        _ => ("connection", "check the host and port in --endpoint-url, the route from these NICs, and the firewall"),
    };
    Finding::fail(check, error, remedy)
}

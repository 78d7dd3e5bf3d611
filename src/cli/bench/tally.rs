//! What the calls of a run add up to.

use super::content::Mismatch;
use hdrhistogram::Histogram;
use objring::{Location, Report, Transport};

pub struct Tally {
    pub requests: u64,
    pub bytes: u64,
    pub copied_bytes: u64,
    pub rdma_bytes: u64,
    pub staged_bytes: u64,
    pub wrong_bytes: u64,
    pub fallback_reason: Option<String>,
    pub attempts: u64,
    pub retries: u64,
    pub hedges: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    pub transport: Transport,
    pub tls: bool,
    /// Of single calls, in nanoseconds.
    pub latency: Histogram<u64>,
}

/// A call that failed, or brought the wrong bytes.
pub struct Fault {
    reason: String,
    wrong_bytes: u64,
}

impl Tally {
    pub fn new() -> Tally {
        Tally {
            requests: 0,
            bytes: 0,
            copied_bytes: 0,
            rdma_bytes: 0,
            staged_bytes: 0,
            wrong_bytes: 0,
            fallback_reason: None,
            attempts: 0,
            retries: 0,
            hedges: 0,
            errors: 0,
            first_error: None,
            transport: Transport::default(),
            tls: false,
            latency: Histogram::new(3).expect("three digits are allowed"),
        }
    }

    pub fn add(&mut self, report: &Report, ends_object: bool) {
        self.requests += u64::from(ends_object);
        self.bytes += report.bytes();
        self.copied_bytes += report.copied_bytes();
        self.attempts += u64::from(report.attempts());
        self.retries += u64::from(report.retries());
        self.hedges += u64::from(report.hedges());
        if self.rdma_bytes == 0 {
            self.transport = report.transport();
        }
        self.rdma_bytes += report.rdma_bytes();
        self.staged_bytes += report.staged_bytes();
        self.tls |= report.used_tls();
        if self.fallback_reason.is_none() {
            self.fallback_reason = report.fallback_reason().map(str::to_owned);
        }
        let _ = self.latency.record(report.timings().total.as_nanos() as u64);
    }

    pub fn fail(&mut self, fault: Fault) {
        self.errors += 1;
        self.wrong_bytes += fault.wrong_bytes;
        self.first_error.get_or_insert(fault.reason);
    }
}

impl Fault {
    pub fn new(reason: impl ToString) -> Fault {
        Fault { reason: reason.to_string(), wrong_bytes: 0 }
    }

    pub fn wrong_size(object: &Location, size: u64, expected: u64) -> Fault {
        Fault::new(format!("{object} has {size} bytes, not {expected}"))
    }

    pub fn wrong_bytes(object: &Location, Mismatch { wrong_bytes, first_offset }: Mismatch) -> Fault {
        Fault { reason: format!("{object} has wrong bytes, one of them at offset {first_offset}"), wrong_bytes }
    }
}

//! Prints what the library reports: a line for each object, failures, and the summary.

use crate::failure::{Failure, Outcome};
use crate::session::Session;
use crate::units::show_size;
use objring::bulk::{Operation, Place, Record, Run, Summary};
use objring::{Error, Report};
use serde_json::{Value, json};
use std::fmt::Display;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub session: &'a Session<'a>,
    pub quiet: bool,
    /// The client's counters, which move the progress bar, do not see such copies.
    pub copies_in_server: bool,
}

/// A transfer, of a file or of a stream.
pub struct Line<'a> {
    pub operation: Operation,
    pub source: &'a dyn Display,
    pub destination: &'a dyn Display,
    pub etag: Option<&'a str>,
    pub version_id: Option<&'a str>,
    pub report: Option<&'a Report>,
}

impl Records<'_> {
    /// Prints each record of a run, and gives its totals and how long it took.
    pub async fn follow(self, run: impl Future<Output = objring::Result<Run>>) -> Outcome<(Summary, Duration)> {
        let began = Instant::now();
        let mut run = run.await?;
        while let Some(outcome) = run.next().await {
            match outcome {
                Ok(record) => self.announce(&record).await?,
                Err(failure) => {
                    let fields =
                        || failure_fields(&failure.error, failure.source.as_ref(), failure.destination.as_ref());
                    self.print_if_json(fields).await?;
                    // Its record is out already.
                    let stop = |stop: Failure| Failure::Recorded(stop.message().unwrap_or_default());
                    self.session.carry_on_after(failure.error.into()).await.map_err(stop)?;
                }
            }
        }
        Ok((run.summary(), began.elapsed()))
    }

    pub async fn announce(self, record: &Record) -> Outcome {
        let Record { operation, destination, .. } = record;
        let Some(source) = &record.source else {
            let fields = || {
                let key = destination.location().map(|object| object.key());
                json!({ "operation": "delete", "deleted": destination.to_string(), "key": key, "dryrun": record.dry_run })
            };
            return self.session.print_unless(self.quiet, record, fields).await;
        };
        if *operation == Operation::LeaveOut {
            self.session.note(format_args!("left out {source}: it is an unfinished download"));
            return Ok(());
        }
        if let Some(reason) = record.report.as_ref().and_then(Report::restart_reason) {
            self.session.note(format_args!("started over with {source}: {reason}"));
        }
        if *operation == Operation::Copy && self.copies_in_server {
            self.session.progress.add_server_side(record.bytes);
        }
        let (etag, version_id, report) = (record.etag.as_deref(), record.version_id.as_deref(), record.report.as_ref());
        let fields = || {
            let mut fields =
                self.fields(&Line { operation: *operation, source, destination, etag, version_id, report });
            fields["bytes"] = record.bytes.into();
            (fields["moved"], fields["dryrun"]) = (record.moved.into(), record.dry_run.into());
            fields
        };
        self.session.print_unless(self.quiet, record, fields).await
    }

    pub async fn announce_stream(self, line: Line<'_>) -> Outcome {
        let text = format_args!("{}: {} to {}", line.operation, line.source, line.destination);
        self.session.print_unless(self.quiet, text, || self.fields(&line)).await
    }

    /// As the last record with `--json`, and otherwise as [`Records::mention_summary`].
    pub async fn print_summary(self, (summary, took): (Summary, Duration), dryrun: bool) -> Outcome {
        self.mention_summary((summary, took), dryrun);
        let Summary { transferred, bytes, unchanged, deleted, failed, .. } = summary;
        let fields = || {
            json!({
                "operation": "summary", "transferred": transferred, "bytes": bytes, "unchanged": unchanged,
                "deleted": deleted, "failed": failed, "seconds": took.as_secs_f64(), "dryrun": dryrun,
            })
        };
        self.print_if_json(fields).await
    }

    /// On standard error, so that standard output has one line for each object. Readers of JSON can count those.
    pub fn mention_summary(self, (summary, took): (Summary, Duration), dryrun: bool) {
        if self.quiet || self.session.globals.json {
            return;
        }
        let Summary { transferred, bytes, unchanged, deleted, failed, .. } = summary;
        self.session.note(format_args!(
            "summary{}: {transferred} transferred ({}), {unchanged} unchanged, {deleted} deleted, {failed} failed, in {:.1} s",
            if dryrun { " (dryrun)" } else { "" },
            show_size(bytes),
            took.as_secs_f64(),
        ));
    }

    /// Gives the failure that ends a command a record too, unless the call itself is wrong.
    pub async fn with_failure(self, outcome: Outcome) -> Outcome {
        let fields = match &outcome {
            Err(Failure::Call(error)) if error.kind() != objring::ErrorKind::InvalidInput => {
                failure_fields(error, None, None)
            }
            Err(Failure::Failed(message)) => json!({ "operation": "failure", "error": message }),
            _ => return outcome,
        };
        let _ = self.print_if_json(|| fields).await;
        outcome
    }

    async fn print_if_json(self, fields: impl FnOnce() -> Value) -> Outcome {
        self.session.print_unless(true, "", fields).await
    }

    fn fields(self, line: &Line) -> Value {
        let (client, report) = (self.session.client, line.report);
        json!({
            "operation": line.operation.to_string(),
            "source": line.source.to_string(),
            "destination": line.destination.to_string(),
            "moved": false,
            "dryrun": false,
            "bytes": report.map(Report::bytes),
            "transport": report.map(|report| report.transport().to_string()),
            "rdma_bytes": report.map(Report::rdma_bytes),
            "tcp_bytes": report.map(Report::tcp_bytes),
            "fallback_reason": report.and_then(Report::fallback_reason),
            "etag": line.etag,
            "version_id": line.version_id,
            "verified": report.and_then(Report::verified).map(|algorithm| algorithm.to_string()),
            "attempts": report.map(Report::attempts),
            "retries": report.map(Report::retries),
            "copied_bytes": report.map(Report::copied_bytes),
            "resumed_bytes": report.map(Report::resumed_bytes),
            "restart_reason": report.and_then(Report::restart_reason),
            "seconds": report.map(|report| report.timings().total.as_secs_f64()),
            "driver": client.driver().driver().to_string(),
            "threads": client.rings().len(),
            "part_size": client.part_size(),
        })
    }
}

/// It has no `source`, so that a script cannot take it for a transfer.
fn failure_fields(error: &Error, source: Option<&Place>, destination: Option<&Place>) -> Value {
    json!({
        "operation": "failure",
        "error": error.to_string(),
        "kind": format!("{:?}", error.kind()),
        "code": error.code(),
        "status": error.status(),
        "request_id": error.request_id(),
        "object": error.location().map(ToString::to_string),
        "from": source.map(ToString::to_string),
        "to": destination.map(ToString::to_string),
    })
}

//! Moves one object whose two ends are settled, and prints its line.

use super::attributes::Attributes;
use crate::failure::Outcome;
use crate::session::Session;
use crate::shard::Shard;
use objring::{CopyObject, Location, ObjectInfo, Put, Report, Written};
use serde_json::{Value, json};
use std::fmt::Display;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Copier<'a> {
    pub session: &'a Session<'a>,
    pub attributes: &'a Attributes,
    pub expected_size: Option<u64>,
    pub quiet: bool,
    pub shard: Shard,
}

/// An object that has arrived.
pub struct Copied {
    operation: &'static str,
    source: String,
    destination: String,
    etag: Option<String>,
    version_id: Option<String>,
    report: Report,
}

impl Copier<'_> {
    /// `shown` is `file` as the user would name it.
    pub async fn download(self, from: &Location, file: &Path, shown: &Path) -> Outcome<Copied> {
        let saved = self.session.client.get(from).to_file(file).await?;
        Ok(Copied::read(saved.info(), shown.display(), saved.report()))
    }

    pub async fn upload(self, file: &Path, to: &Location) -> Outcome<Copied> {
        let written = self.attributes.apply(self.session.client.put_file(to, file), Put::header).await?;
        Ok(Copied::written("upload", file.display(), &written))
    }

    pub async fn copy(self, from: &Location, to: &Location) -> Outcome<Copied> {
        let written = self.attributes.apply(self.session.client.copy(from, to), CopyObject::header).await?;
        self.session.progress.add_server_side(written.report().bytes());
        Ok(Copied::written("copy", from, &written))
    }

    pub async fn announce(self, copied: Copied) -> Outcome {
        let Copied { operation, source, destination, .. } = &copied;
        let text = format_args!("{operation}: {source} to {destination}");
        self.session.print_unless(self.quiet, text, || self.fields(&copied)).await
    }

    fn fields(self, copied: &Copied) -> Value {
        let (client, report) = (self.session.client, &copied.report);
        json!({
            "operation": copied.operation,
            "source": copied.source,
            "destination": copied.destination,
            "bytes": report.bytes(),
            "transport": report.transport().to_string(),
            "rdma_bytes": report.rdma_bytes(),
            "tcp_bytes": report.tcp_bytes(),
            "fallback_reason": report.fallback_reason(),
            "etag": copied.etag,
            "version_id": copied.version_id,
            "verified": report.verified().map(|algorithm| algorithm.to_string()),
            "attempts": report.attempts(),
            "retries": report.retries(),
            "copied_bytes": report.copied_bytes(),
            "seconds": report.timings().total.as_secs_f64(),
            "driver": client.driver().driver().to_string(),
            "threads": client.rings().len(),
            "part_size": client.part_size(),
        })
    }
}

impl Copied {
    pub fn read(info: &ObjectInfo, destination: impl Display, report: &Report) -> Copied {
        Copied {
            operation: "download",
            source: info.location().to_string(),
            destination: destination.to_string(),
            etag: info.etag().map(str::to_owned),
            version_id: info.version_id().map(str::to_owned),
            report: report.clone(),
        }
    }

    pub fn written(operation: &'static str, source: impl Display, written: &Written) -> Copied {
        Copied {
            operation,
            source: source.to_string(),
            destination: written.location().to_string(),
            etag: written.etag().map(str::to_owned),
            version_id: written.version_id().map(str::to_owned),
            report: written.report().clone(),
        }
    }
}

//! `ls`.

use crate::failure::{Failure, Outcome};
use crate::session::Session;
use crate::{pattern, prefix, units};
use clap::Args;
use objring::{ListEntry, Location, VersionEntry};
use serde_json::{Value, json};
use std::time::SystemTime;

#[derive(Args)]
pub struct Ls {
    /// s3://bucket, or s3://bucket/prefix for the keys that start so. Without it, the buckets are listed
    prefix: Option<Location>,
    /// List every key, and no folders
    #[arg(short, long, requires = "prefix")]
    recursive: bool,
    /// List old versions and delete markers too, each with its id
    #[arg(long, requires = "prefix")]
    versions: bool,
}

impl Ls {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let Some(prefix) = self.prefix else { return list_buckets(session).await };
        let (delimiter, folder_len) = match self.recursive {
            true => ("", 0),
            false => ("/", prefix.key().len() - prefix::last_name(&prefix).len()),
        };
        let mut found = false;
        if self.versions {
            let mut entries = session.client.list_versions(&prefix).delimiter(delimiter).stream();
            while let Some(entry) = entries.next().await.transpose()? {
                found = true;
                session.print(version_columns(&entry, &entry.key()[folder_len..]), || version_fields(&entry)).await?;
            }
        } else {
            let mut entries = session.client.list(&prefix).delimiter(delimiter).stream();
            while let Some(entry) = entries.next().await.transpose()? {
                found = true;
                session.print(columns(&entry, &entry.key()[folder_len..]), || fields(&entry)).await?;
            }
        }
        match found || prefix.key().is_empty() {
            true => Ok(()),
            false => Err(Failure::failed(format!("no key starts with {prefix}{}", pattern::hint(&prefix)))),
        }
    }
}

async fn list_buckets(session: &Session<'_>) -> Outcome {
    let mut buckets = session.client.list_buckets().stream();
    while let Some(bucket) = buckets.next().await.transpose()? {
        let (name, created) = (bucket.name(), bucket.created());
        let fields = || json!({ "bucket": name, "created": time_field(created), "region": bucket.region() });
        session.print(format_args!("{} {name}", time_column(created)), fields).await?;
    }
    Ok(())
}

/// In UTC, and blank if it is not known.
pub fn time_column(time: Option<SystemTime>) -> String {
    format!("{:19}", time.and_then(units::timestamp).map(|time| time.strftime("%F %T").to_string()).unwrap_or_default())
}

pub fn time_field(time: Option<SystemTime>) -> Option<String> {
    time.and_then(units::timestamp).map(|time| time.to_string())
}

fn folder_columns(name: &str) -> String {
    format!("{:>30} {name}", "PRE")
}

fn columns(entry: &ListEntry, name: &str) -> String {
    match entry.is_prefix() {
        true => folder_columns(name),
        false => format!("{} {:>10} {name}", time_column(entry.last_modified()), entry.size()),
    }
}

fn fields(entry: &ListEntry) -> Value {
    json!({
        "key": entry.key(),
        "size": entry.size(),
        "is_prefix": entry.is_prefix(),
        "etag": entry.etag(),
        "last_modified": time_field(entry.last_modified()),
        "storage_class": entry.storage_class(),
    })
}

fn version_columns(entry: &VersionEntry, name: &str) -> String {
    let Some(id) = entry.version_id() else { return folder_columns(name) };
    let size = if entry.is_delete_marker() { "DELETED".to_owned() } else { entry.size().to_string() };
    let age = if entry.is_latest() { "latest" } else { "old" };
    format!("{} {size:>10} {age:6} {id} {name}", time_column(entry.last_modified()))
}

fn version_fields(entry: &VersionEntry) -> Value {
    json!({
        "key": entry.key(),
        "size": entry.size(),
        "is_prefix": entry.is_prefix(),
        "etag": entry.etag(),
        "last_modified": time_field(entry.last_modified()),
        "storage_class": entry.storage_class(),
        "version_id": entry.version_id(),
        "is_latest": entry.is_latest(),
        "is_delete_marker": entry.is_delete_marker(),
    })
}

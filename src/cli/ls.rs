//! `ls`.

use crate::failure::{Failure, Outcome};
use crate::session::Session;
use crate::{pattern, prefix, units};
use clap::Args;
use objring::{ListEntry, Location};
use serde_json::{Value, json};

#[derive(Args)]
pub struct Ls {
    /// s3://bucket, or s3://bucket/prefix for the keys that start so
    prefix: Option<Location>,
    /// List every key, and no folders
    #[arg(short, long)]
    recursive: bool,
}

impl Ls {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let prefix = self.prefix.ok_or_else(|| Failure::usage("ls needs s3://bucket: it cannot list the buckets"))?;
        let (delimiter, folder_len) = match self.recursive {
            true => ("", 0),
            false => ("/", prefix.key().len() - prefix::last_name(&prefix).len()),
        };
        let mut entries = session.client.list(&prefix).delimiter(delimiter).stream();
        let mut found = false;
        while let Some(entry) = entries.next().await.transpose()? {
            found = true;
            session.print(columns(&entry, &entry.key()[folder_len..]), || fields(&entry)).await?;
        }
        match found || prefix.key().is_empty() {
            true => Ok(()),
            false => Err(Failure::failed(format!("no key starts with {prefix}{}", pattern::hint(&prefix)))),
        }
    }
}

fn columns(entry: &ListEntry, name: &str) -> String {
    if entry.is_prefix() {
        return format!("{:>30} {name}", "PRE");
    }
    let time = entry.last_modified().and_then(units::timestamp).map(|time| time.strftime("%F %T").to_string());
    format!("{:19} {:>10} {name}", time.unwrap_or_default(), entry.size())
}

fn fields(entry: &ListEntry) -> Value {
    json!({
        "key": entry.key(),
        "size": entry.size(),
        "is_prefix": entry.is_prefix(),
        "etag": entry.etag(),
        "last_modified": entry.last_modified().and_then(units::timestamp).map(|time| time.to_string()),
        "storage_class": entry.storage_class(),
    })
}

//! `tags`.

use crate::failure::Outcome;
use crate::session::Session;
use clap::Args;
use objring::Location;
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Args)]
pub struct Tags {
    /// s3://bucket/key
    object: Location,
    /// Replace all of its tags with these
    #[arg(long, value_name = "NAME=VALUE,...", value_delimiter = ',', value_parser = tag)]
    set: Vec<(String, String)>,
    /// Remove all of its tags
    #[arg(long, conflicts_with = "set")]
    clear: bool,
    /// A version other than the latest
    #[arg(long, value_name = "ID")]
    version_id: Option<String>,
}

impl Tags {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let (client, object) = (session.client, &self.object);
        let tags: BTreeMap<String, String> = if self.clear || !self.set.is_empty() {
            let change = client.set_tags(object, self.set.clone());
            self.version_id.iter().fold(change, |change, id| change.version(id)).await?;
            self.set.into_iter().collect()
        } else {
            self.version_id.iter().fold(client.tags(object), |read, id| read.version(id)).await?
        };
        if session.globals.json {
            let (bucket, key) = (object.bucket(), object.key());
            let fields = json!({ "bucket": bucket, "key": key, "version_id": self.version_id, "tags": tags });
            return session.print_json(&fields).await;
        }
        for (name, value) in tags {
            session.print_text(format_args!("{name}={value}")).await?;
        }
        Ok(())
    }
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("tags read like team=data,stage=raw")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

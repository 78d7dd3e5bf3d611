//! `stat`.

use crate::failure::Outcome;
use crate::session::Session;
use crate::units;
use clap::Args;
use objring::{Location, ObjectInfo};
use serde_json::{Value, json};

#[derive(Args)]
pub struct Stat {
    /// s3://bucket/key
    object: Location,
    /// A version other than the latest
    #[arg(long, value_name = "ID")]
    version_id: Option<String>,
}

impl Stat {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let info = self.version_id.iter().fold(session.client.head(&self.object), |head, id| head.version(id)).await?;
        let fields = fields(&info);
        if session.globals.json {
            let mut line: Value = fields.into_iter().collect();
            line["metadata"] = json!(info.metadata());
            return session.print_json(&line).await;
        }
        for (name, value) in fields {
            match value {
                Value::Null => {}
                Value::String(text) => session.print_text(format!("{name}: {text}")).await?,
                number => session.print_text(format!("{name}: {number}")).await?,
            }
        }
        for (name, value) in info.metadata() {
            session.print_text(format!("metadata.{name}: {value}")).await?;
        }
        Ok(())
    }
}

fn fields(info: &ObjectInfo) -> Vec<(&'static str, Value)> {
    vec![
        ("bucket", json!(info.location().bucket())),
        ("key", json!(info.location().key())),
        ("size", json!(info.size())),
        ("last_modified", json!(info.last_modified().and_then(units::timestamp).map(|time| time.to_string()))),
        ("etag", json!(info.etag())),
        ("version_id", json!(info.version_id())),
        ("content_type", json!(info.content_type())),
        ("content_encoding", json!(info.content_encoding())),
        ("storage_class", json!(info.storage_class().unwrap_or("STANDARD"))),
        ("encryption", json!(info.header("x-amz-server-side-encryption"))),
        ("checksum_algorithm", json!(info.checksum().map(|checksum| checksum.algorithm().to_string()))),
        ("checksum", json!(info.checksum().map(|checksum| checksum.to_string()))),
    ]
}

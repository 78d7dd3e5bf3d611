//! `du`.

use crate::failure::Outcome;
use crate::session::Session;
use crate::units;
use clap::Args;
use objring::Location;
use serde_json::json;

#[derive(Args)]
pub struct Du {
    /// s3://bucket, or s3://bucket/prefix for the keys that start so
    prefix: Location,
    /// Show the size in KiB, MiB and so on
    #[arg(long)]
    human_readable: bool,
}

impl Du {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let (prefix, usage) = (&self.prefix, session.client.usage(&self.prefix).await?);
        let (objects, bytes) = (usage.objects(), usage.bytes());
        let size = if self.human_readable { units::show_size(bytes) } else { format!("{bytes} bytes") };
        let noun = if objects == 1 { "object" } else { "objects" };
        let fields = || json!({ "prefix": prefix.to_string(), "objects": objects, "bytes": bytes });
        session.print(format_args!("{size} in {objects} {noun}: {prefix}"), fields).await
    }
}

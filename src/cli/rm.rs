//! `rm`.

use crate::failure::{Failure, Outcome};
use crate::prefix;
use crate::session::Session;
use clap::Args;
use objring::Location;
use serde_json::json;

#[derive(Args)]
pub struct Rm {
    /// s3://bucket/key, or with -r a folder
    target: Location,
    /// Delete everything under the folder
    #[arg(short, long)]
    recursive: bool,
    /// Do not print what was deleted
    #[arg(short, long)]
    quiet: bool,
}

impl Rm {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let client = session.client;
        if !self.recursive {
            if self.target.key().is_empty() {
                return Err(Failure::usage(format!("{} is a bucket: name a key, or empty it with -r", self.target)));
            }
            client.delete(&self.target).await?;
            return self.announce(session, &self.target).await;
        }
        let mut results = client.delete_stream(client.list(prefix::as_folder(&self.target)?).stream());
        while let Some(result) = results.next().await {
            match result {
                Ok(deleted) => self.announce(session, &deleted).await?,
                Err(error) => session.carry_on_after(error.into()).await,
            }
        }
        Ok(())
    }

    async fn announce(&self, session: &Session<'_>, deleted: &Location) -> Outcome {
        let fields = || json!({ "deleted": deleted.to_string(), "key": deleted.key() });
        session.print_unless(self.quiet, format_args!("delete: {deleted}"), fields).await
    }
}

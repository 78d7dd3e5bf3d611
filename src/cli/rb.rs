//! `rb`.

use crate::failure::Outcome;
use crate::session::Session;
use clap::Args;
use objring::Location;
use serde_json::json;

#[derive(Args)]
pub struct Rb {
    /// s3://bucket
    bucket: Location,
    /// Delete its objects first. Old versions are not deleted, and keep the bucket
    #[arg(long)]
    force: bool,
    /// Do not print what was deleted
    #[arg(short, long)]
    quiet: bool,
}

impl Rb {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let deletion = session.client.delete_bucket(&self.bucket);
        if !self.force {
            deletion.await?;
            return self.announce(session, &self.bucket).await;
        }
        let mut results = deletion.force();
        while let Some(result) = results.next().await {
            match result {
                Ok(deleted) => self.announce(session, &deleted).await?,
                Err(error) if error.location() == Some(&self.bucket) => return Err(error.into()),
                Err(error) => session.carry_on_after(error.into()).await?,
            }
        }
        Ok(())
    }

    async fn announce(&self, session: &Session<'_>, deleted: &Location) -> Outcome {
        let (bucket, key) = (deleted.bucket(), deleted.key());
        if key.is_empty() {
            let fields = || json!({ "bucket": bucket });
            return session.print_unless(self.quiet, format_args!("remove_bucket: {bucket}"), fields).await;
        }
        let fields = || json!({ "deleted": deleted.to_string(), "key": key });
        session.print_unless(self.quiet, format_args!("delete: {deleted}"), fields).await
    }
}

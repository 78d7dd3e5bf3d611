//! `mb`.

use crate::failure::Outcome;
use crate::session::Session;
use clap::Args;
use objring::Location;
use serde_json::json;

#[derive(Args)]
pub struct Mb {
    /// s3://bucket
    bucket: Location,
}

impl Mb {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        session.client.create_bucket(&self.bucket).await?;
        let name = self.bucket.bucket();
        session.print(format_args!("make_bucket: {name}"), || json!({ "bucket": name })).await
    }
}

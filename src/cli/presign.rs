//! `presign`.

use crate::failure::{Failure, Outcome};
use crate::session::Session;
use crate::units;
use clap::Args;
use objring::{ErrorKind, Location};
use serde_json::json;
use std::time::Duration;

#[derive(Args)]
pub struct Presign {
    /// s3://bucket/key
    object: Location,
    /// How long the URL works: seconds, or a duration such as 12h. At most 7 days
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds_or_duration)]
    expires_in: Duration,
}

impl Presign {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let url = match session.client.presign(&self.object).expires_in(self.expires_in).await {
            Err(error) if error.kind() == ErrorKind::LimitExceeded => return Err(Failure::usage(error.to_string())),
            signed => signed?,
        };
        let fields = || json!({ "url": url, "key": self.object.key(), "expires_in": self.expires_in.as_secs() });
        session.print(&url, fields).await
    }
}

fn seconds_or_duration(text: &str) -> objring::Result<Duration> {
    text.parse().map(Duration::from_secs).or_else(|_| units::duration(text))
}

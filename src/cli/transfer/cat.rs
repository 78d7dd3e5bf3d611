//! `cat`.

use super::options::Headers;
use super::selection::Selection;
use super::stream::Stream;
use crate::failure::Outcome;
use crate::session::Session;
use clap::Args;
use objring::{Get, Location};

#[derive(Args)]
pub struct Cat {
    /// s3://bucket/key. Several are written one after another, up to the first that fails
    #[arg(required = true)]
    objects: Vec<Location>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    headers: Headers,
}

impl Cat {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let output = Stream::standard_output(session)?;
        for object in &self.objects {
            let get = self.headers.apply(session.client.get(object), Get::header);
            output.download(session, self.selection.of_get(get)).await?;
        }
        Ok(())
    }
}

//! `uploads ls` and `uploads abort`.

use crate::failure::Outcome;
use crate::ls::{time_column, time_field};
use crate::session::Session;
use crate::units;
use clap::{Args, Subcommand};
use objring::{Client, ListUploads, Location, UploadEntry};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(Args)]
pub struct Uploads {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List multipart uploads that are neither completed nor aborted
    Ls(Selection),
    /// Abort them, and so free their parts. Without --older-than, that includes those still under way
    Abort {
        #[command(flatten)]
        selection: Selection,
        /// Print what would be aborted, and abort nothing
        #[arg(long, alias = "dry-run")]
        dryrun: bool,
    },
}

#[derive(Args)]
struct Selection {
    /// s3://bucket, or s3://bucket/prefix for the keys that start so
    prefix: Location,
    /// Only those that began at least this long ago, such as 12h or 7d
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    older_than: Option<Duration>,
}

impl Uploads {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        match self.action {
            Action::Ls(selection) => list(session, selection.of(session.client)).await,
            Action::Abort { selection, dryrun } => abort(session, selection.of(session.client), dryrun).await,
        }
    }
}

impl Selection {
    fn of(&self, client: &Client) -> ListUploads {
        self.older_than.into_iter().fold(client.list_uploads(&self.prefix), ListUploads::older_than)
    }
}

async fn list(session: &Session<'_>, selected: ListUploads) -> Outcome {
    let mut uploads = selected.stream();
    while let Some(upload) = uploads.next().await.transpose()? {
        let line = format!("{} {} {}", time_column(upload.started()), upload.id(), upload.key());
        session.print(line, || fields(&upload)).await?;
    }
    Ok(())
}

async fn abort(session: &Session<'_>, selected: ListUploads, dryrun: bool) -> Outcome {
    let (mut uploads, mark) = if dryrun { (selected.stream(), "(dryrun) ") } else { (selected.abort(), "") };
    while let Some(result) = uploads.next().await {
        match result {
            Ok(upload) => {
                let record = || {
                    let mut record = fields(&upload);
                    (record["aborted"], record["dryrun"]) = (json!(upload.location().to_string()), json!(dryrun));
                    record
                };
                let line = format!("{mark}abort: {} {}", upload.location(), upload.id());
                session.print_unless(false, line, record).await?;
            }
            Err(error) => session.carry_on_after(error.into()).await?,
        }
    }
    Ok(())
}

fn fields(upload: &UploadEntry) -> Value {
    json!({ "key": upload.key(), "upload_id": upload.id(), "started": time_field(upload.started()) })
}

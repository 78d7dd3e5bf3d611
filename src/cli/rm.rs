//! `rm`.

use crate::failure::{Failure, Outcome};
use crate::session::Session;
use crate::transfer::{Filters, Headers, Records};
use crate::{pattern, prefix};
use clap::Args;
use objring::bulk::DeleteFolder;
use objring::{Delete, ErrorKind, Location};
use serde_json::json;

#[derive(Args)]
pub struct Rm {
    /// s3://bucket/key, or with -r a folder
    target: Location,
    /// Delete everything under the folder
    #[arg(short, long)]
    recursive: bool,
    /// Print neither what was deleted nor the summary
    #[arg(short, long, alias = "only-show-errors")]
    quiet: bool,
    /// Only print what would be deleted
    #[arg(long, alias = "dry-run")]
    dryrun: bool,
    /// Delete this version for good
    #[arg(long, value_name = "ID", conflicts_with = "recursive")]
    version_id: Option<String>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    headers: Headers,
}

impl Rm {
    pub async fn run(self, session: &Session<'_>) -> Outcome {
        let records = Records { session, quiet: self.quiet, copies_in_server: false };
        let outcome = if self.recursive { self.delete_folder(records).await } else { self.delete_key(session).await };
        records.with_failure(outcome).await
    }

    async fn delete_key(&self, session: &Session<'_>) -> Outcome {
        let target = &self.target;
        if target.key().is_empty() {
            return Err(Failure::usage(format!("{target} is a bucket: name a key, or empty it with -r")));
        }
        if !self.filters.is_empty() {
            return Err(Failure::usage("--include and --exclude choose within a folder, and need -r"));
        }
        // A server says the same whether or not the key was there. So where more was probably meant, ask first.
        let is_pattern = pattern::looks_like_one(target);
        if (is_pattern || prefix::is_folder(target)) && self.version_id.is_none() {
            match session.client.head(target).await.map_err(|error| (error.kind(), error)) {
                Ok(_) => {}
                Err((ErrorKind::NotFound, _)) if is_pattern => {
                    return Err(Failure::failed(format!("no such key exists: {target}{}", pattern::hint(target))));
                }
                Err((ErrorKind::NotFound, _)) => {
                    session.note(format_args!("no such key exists: {target}, and only -r deletes what is under it"));
                }
                Err((_, error)) if error.status().is_none() => return Err(error.into()),
                // Whoever may delete need not be allowed to read.
                Err(_) if is_pattern => {
                    session.note(format_args!("cannot tell whether {target} exists{}", pattern::hint(target)));
                }
                Err(_) => {}
            }
        }
        if !self.dryrun {
            let delete = self.headers.apply(session.client.delete(target), Delete::header);
            self.version_id.iter().fold(delete, Delete::version).await?;
        }
        let text = format_args!("{}delete: {target}", if self.dryrun { "(dryrun) " } else { "" });
        let fields = || json!({ "operation": "delete", "deleted": target.to_string(), "key": target.key(), "dryrun": self.dryrun });
        session.print_unless(self.quiet, text, fields).await
    }

    async fn delete_folder(&self, records: Records<'_>) -> Outcome {
        let folder = prefix::as_folder(&self.target)?;
        let delete = self.headers.apply(records.session.client.delete_folder(&folder), DeleteFolder::header);
        let totals = records.follow(delete.filter(self.filters.filter()?).dry_run(self.dryrun).run()).await?;
        if totals.0.source_is_empty && pattern::looks_like_one(&folder) {
            return Err(Failure::failed(format!("there is nothing under {folder}{}", pattern::hint(&folder))));
        }
        records.mention_summary(totals, self.dryrun);
        Ok(())
    }
}

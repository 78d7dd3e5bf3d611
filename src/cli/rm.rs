//! `rm`.

use crate::failure::{Failure, Outcome};
use crate::session::Session;
use crate::{pattern, prefix};
use clap::Args;
use futures_util::{StreamExt, stream};
use objring::{ErrorKind, Location};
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
        if self.recursive { self.delete_folder(session).await } else { self.delete_key(session).await }
    }

    async fn delete_key(&self, session: &Session<'_>) -> Outcome {
        let target = &self.target;
        if target.key().is_empty() {
            return Err(Failure::usage(format!("{target} is a bucket: name a key, or empty it with -r")));
        }
        // A server says the same whether or not the key was there. So where more was probably meant, ask first.
        let is_pattern = pattern::looks_like_one(target);
        if is_pattern || prefix::is_folder(target) {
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
        session.client.delete(target).await?;
        self.announce(session, target).await
    }

    async fn delete_folder(&self, session: &Session<'_>) -> Outcome {
        let (client, folder) = (session.client, prefix::as_folder(&self.target)?);
        let mut entries = client.list(&folder).stream();
        let first = entries.next().await.transpose()?;
        if first.is_none() && pattern::looks_like_one(&folder) {
            return Err(Failure::failed(format!("there is nothing under {folder}{}", pattern::hint(&folder))));
        }
        let mut results = client.delete_stream(stream::iter(first.map(Ok)).chain(entries));
        while let Some(result) = results.next().await {
            match result {
                Ok(deleted) => self.announce(session, &deleted).await?,
                Err(error) => session.carry_on_after(error.into()).await?,
            }
        }
        Ok(())
    }

    async fn announce(&self, session: &Session<'_>, deleted: &Location) -> Outcome {
        let fields = || json!({ "deleted": deleted.to_string(), "key": deleted.key() });
        session.print_unless(self.quiet, format_args!("delete: {deleted}"), fields).await
    }
}

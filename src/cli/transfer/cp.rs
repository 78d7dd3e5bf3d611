//! `cp`.

use super::options::{Context, Options, folders};
use super::selection::Selection;
use super::single::Single;
use crate::failure::{Failure, Outcome};
use crate::options::Globals;
use crate::{pattern, prefix, units};
use clap::Args;
use objring::bulk::Summary;
use std::ffi::{OsStr, OsString};
use std::time::Duration;

#[derive(Args)]
pub struct Cp {
    /// s3://bucket/key, a path, or - for standard input
    source: OsString,
    /// s3://bucket/key, a path, or - for standard output. A folder gets the source's name added
    destination: OsString,
    /// Copy everything under a folder
    #[arg(short, long, conflicts_with_all = ["version_id", "range"])]
    recursive: bool,
    /// About how long a piped upload is; needed past 10,000 parts
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    expected_size: Option<u64>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    options: Options,
}

impl Cp {
    pub fn run(self, globals: &Globals) -> Outcome {
        let ends = (&*self.source, &*self.destination);
        self.options.run(globals, ends, async |context| {
            if self.recursive {
                context.records.mention_summary(transfer_folder(context, ends, false).await?, self.options.dryrun);
                return Ok(());
            }
            Single { context, selection: &self.selection, expected_size: self.expected_size, is_move: false }
                .run(ends)
                .await
        })
    }
}

pub async fn transfer_folder(
    context: &Context<'_>,
    ends: (&OsStr, &OsStr),
    is_move: bool,
) -> Outcome<(Summary, Duration)> {
    let (from, to) = folders(ends.0, ends.1, "-r")?;
    if from.location().is_none()
        && to.location().is_some()
        && std::fs::metadata(ends.0).is_ok_and(|found| !found.is_dir())
    {
        return Err(Failure::usage(format!("{from} is not a folder: name it without -r")));
    }
    let totals = context.records.follow(context.transfer_folder(&from, &to)?.remove_source(is_move).run()).await?;
    if let Some(folder) = from.location().filter(|_| totals.0.source_is_empty) {
        context.session.note(format_args!(
            "there is nothing under {}{}",
            prefix::as_folder(folder)?,
            pattern::hint(folder)
        ));
    }
    Ok(totals)
}

//! `sync`.

use super::options::{Options, folders};
use crate::failure::Outcome;
use crate::options::Globals;
use clap::Args;
use objring::bulk::Comparison;
use std::ffi::OsString;

#[derive(Args)]
pub struct Sync {
    /// s3://bucket/folder, or a local folder
    source: OsString,
    /// s3://bucket/folder, or a local folder
    destination: OsString,
    /// Also delete what the source lacks, at the end and only if nothing has failed
    #[arg(long)]
    delete: bool,
    /// Compare sizes alone, and no times
    #[arg(long, conflicts_with = "checksum")]
    size_only: bool,
    /// Compare checksums where the server has them, which reads every file
    #[arg(long)]
    checksum: bool,
    /// As the AWS CLI names what objring always does
    #[arg(long = "exact-timestamps", hide = true)]
    _exact_timestamps: bool,
    #[command(flatten)]
    options: Options,
}

impl Sync {
    pub fn run(self, globals: &Globals) -> Outcome {
        let comparison = match (self.size_only, self.checksum) {
            (true, _) => Comparison::Size,
            (_, true) => Comparison::Checksum,
            _ => Comparison::Time,
        };
        self.options.run(globals, (&self.source, &self.destination), async |context| {
            let (from, to) = folders(&self.source, &self.destination, "sync")?;
            let sync = context.sync(&from, &to)?.compare(comparison);
            let totals = context.records.follow(if self.delete { sync.delete() } else { sync }.run()).await?;
            context.records.print_summary(totals, self.options.dryrun).await
        })
    }
}

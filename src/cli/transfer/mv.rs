//! `mv`.

use super::cp::transfer_folder;
use super::options::Options;
use super::selection::Selection;
use super::single::Single;
use crate::failure::Outcome;
use crate::options::Globals;
use clap::Args;
use std::ffi::OsString;

#[derive(Args)]
pub struct Mv {
    /// s3://bucket/key, or a path
    source: OsString,
    /// s3://bucket/key, or a path. A folder gets the source's name added
    destination: OsString,
    /// Move everything under a folder
    #[arg(short, long)]
    recursive: bool,
    #[command(flatten)]
    options: Options,
}

impl Mv {
    pub fn run(self, globals: &Globals) -> Outcome {
        let ends = (&*self.source, &*self.destination);
        self.options.run(globals, ends, async |context| match self.recursive {
            true => {
                context.records.print_summary(transfer_folder(context, ends, true).await?, self.options.dryrun).await
            }
            false => {
                Single { context, selection: &Selection::default(), expected_size: None, is_move: true }.run(ends).await
            }
        })
    }
}

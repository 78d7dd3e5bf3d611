//! `cp`: its arguments, and which kind of copy they mean.

mod attributes;
mod copier;
mod folder;
mod markers;
mod place;
mod single;
mod stream;
mod tree;

pub use place::Place;
pub use stream::must_be_streamed;

use crate::failure::{Failure, Outcome};
use crate::options::Globals;
use crate::prefix::as_folder;
use crate::session::{self, Session};
use crate::shard::{Shard, ShardChoice};
use crate::units;
use attributes::Attributes;
use clap::Args;
use copier::Copier;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

#[derive(Args)]
pub struct Cp {
    /// s3://bucket/key, a path, or - for standard input
    source: OsString,
    /// s3://bucket/key, a path, or - for standard output. A folder gets the source's name added
    destination: OsString,
    /// Copy everything under a folder
    #[arg(short, long)]
    recursive: bool,
    /// Copy only one rank's share of the folder; `auto` asks the launcher
    #[arg(long, value_name = "I/N|auto", value_parser = ShardChoice::parse, requires = "recursive")]
    shard: Option<ShardChoice>,
    /// Print neither progress nor what was copied
    #[arg(short, long)]
    quiet: bool,
    /// About how long a piped upload is; needed past 10,000 parts
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    expected_size: Option<u64>,
    #[command(flatten)]
    attributes: Attributes,
}

impl Cp {
    pub fn run(self, globals: &Globals) -> Outcome {
        let shard = Shard::resolve(self.shard)?;
        session::run(&shard.take_nics(globals, None)?, async |session| self.copy(session, shard).await)
    }

    async fn copy(&self, session: &Session<'_>, shard: Shard) -> Outcome {
        let (source, destination) = (Place::parse(&self.source)?, Place::parse(&self.destination)?);
        if self.recursive && matches!(destination, Place::S3(_)) {
            self.attributes.check()?;
        }
        let data_on_screen = (matches!(source, Place::Standard) && io::stdin().is_terminal())
            || (matches!(destination, Place::Standard) && io::stdout().is_terminal());
        if !self.quiet && !session.globals.debug && !data_on_screen {
            session.progress.show();
        }
        let Cp { ref attributes, expected_size, quiet, .. } = *self;
        let copier = Copier { session, attributes, expected_size, quiet, shard };
        match (source, destination, self.recursive) {
            (Place::Standard, _, true) | (_, Place::Standard, true) => Err(Failure::usage("-r cannot be used with -")),
            (Place::S3(from), Place::Path(to), true) => tree::download(copier, &as_folder(&from)?, &to).await,
            (Place::Path(from), Place::S3(to), true) => tree::upload(copier, &from, &as_folder(&to)?).await,
            (Place::S3(from), Place::S3(to), true) => tree::copy(copier, &as_folder(&from)?, &as_folder(&to)?).await,
            (Place::S3(from), Place::Path(to), false) => single::download(copier, &from, to).await,
            (Place::Path(from), Place::S3(to), false) => single::upload(copier, &from, to).await,
            (Place::S3(from), Place::S3(to), false) => single::copy(copier, &from, to).await,
            (Place::S3(from), Place::Standard, false) => single::to_stdout(copier, &from).await,
            (Place::Standard, Place::S3(to), false) => single::from_stdin(copier, &to).await,
            _ => Err(Failure::usage("the source or the destination must be s3://bucket/key")),
        }
    }
}

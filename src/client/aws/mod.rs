//! The AWS config files and credential chain, through `aws-config`.

mod chain;
mod connector;
mod profile;

pub(super) use chain::Chain;
pub(super) use profile::Profile;

use aws_credential_types::provider::error::CredentialsError;
use std::error::Error;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::{NoSubscriber, with_default};

/// Runs library code with its logging off: it quotes lines of the files, and a line may hold a secret.
fn unlogged<T>(work: impl FnOnce() -> T) -> T {
    // Setting any subscriber would stop `tracing` from forwarding the program's events to `log`.
    if LevelFilter::current() == LevelFilter::OFF { work() } else { with_default(NoSubscriber::default(), work) }
}

/// An error and its causes on one line, less the wrappers that say only that something failed.
fn one_line(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let telling = causes.filter(|error| !error.is::<CredentialsError>() || error.source().is_none());
    let text = telling.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    format!("{:.600}", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

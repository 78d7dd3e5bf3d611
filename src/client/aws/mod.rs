//! The AWS config files and credential chain, as the AWS CLI has them.

mod chain;
mod connector;
mod files;
mod ini;
mod metadata;
mod plan;
mod process;
mod services;
mod words;

pub(super) use chain::Chain;
pub(super) use files::Files;

use aws_credential_types::provider::error::CredentialsError;
use std::error::Error;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::{NoSubscriber, with_default};

/// Runs library code with its logging off: it quotes requests and replies, which hold secrets.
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

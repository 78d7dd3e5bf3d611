//! How a command fails, and the exit status that follows.

use crate::output;
use objring::ErrorKind;
use std::io;
use std::process::ExitCode;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The call itself is wrong: status 2.
    Usage(String),
    /// Something failed: status 1.
    Failed(String),
    /// Status 1, with nothing more to say: the errors were printed as they came, or the reader has left.
    Silent,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Failure {
        Failure::Usage(message.into())
    }

    pub fn failed(message: impl Into<String>) -> Failure {
        Failure::Failed(message.into())
    }

    /// Prints the message as one line, and gives the exit status.
    pub fn report(self) -> ExitCode {
        if let Failure::Usage(message) | Failure::Failed(message) = &self {
            output::note(message);
        }
        ExitCode::from(if matches!(self, Failure::Usage(_)) { 2 } else { 1 })
    }
}

impl From<objring::Error> for Failure {
    fn from(error: objring::Error) -> Failure {
        match error.kind() {
            ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
            _ => Failure::Failed(error.to_string()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Failed(error.to_string())
    }
}

/// Prints help as it is, and folds the parser's complaint into one line.
pub fn from_arguments(error: &clap::Error) -> Outcome {
    if !error.use_stderr() {
        return error.print().map_err(output::cannot_write);
    }
    if error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return Err(Failure::usage("a command is needed"));
    }
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim).filter(|line| !line.is_empty());
    let complaint = lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    Err(Failure::usage(format!("{} (see --help)", complaint.collect::<Vec<_>>().join(" "))))
}

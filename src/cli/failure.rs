//! How a command fails, and the exit status that follows.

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
    /// A call failed: status 2 if its input was wrong, and otherwise 1.
    Call(objring::Error),
    /// Something failed whose JSON record has been printed: status 1.
    Recorded(String),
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

    pub fn message(&self) -> Option<String> {
        match self {
            Failure::Usage(message) | Failure::Failed(message) | Failure::Recorded(message) => Some(message.clone()),
            Failure::Call(error) => Some(error.to_string()),
            Failure::Silent => None,
        }
    }

    pub fn exit_status(&self) -> ExitCode {
        ExitCode::from(match self {
            Failure::Usage(_) => 2,
            Failure::Call(error) if error.kind() == ErrorKind::InvalidInput => 2,
            _ => 1,
        })
    }
}

impl From<objring::Error> for Failure {
    fn from(error: objring::Error) -> Failure {
        Failure::Call(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Failed(error.to_string())
    }
}

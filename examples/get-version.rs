//! Prints objring's version and, for each optional library, the version built for and the one found.
//!
//! It needs no GPU, NIC or server. It exits with 1 only if a library that it found lacks a required symbol.

use objring::LibraryState;
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let libraries = objring::libraries();
    let lines: String = libraries.iter().map(|library| format!("{library}\n")).collect();
    // A reader that has left, as `head` does, is no failure of a library.
    let _ = write!(std::io::stdout(), "objring {}\n{lines}", objring::VERSION);

    let any_incomplete = libraries.iter().any(|library| library.state() == LibraryState::Incomplete);
    if any_incomplete { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

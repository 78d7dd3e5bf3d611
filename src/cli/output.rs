//! Lines for the standard streams. None of these panics on a closed pipe, or lets an unprintable character through.

use crate::failure::{Failure, Outcome};
use crate::printable::is_printable;
use objring_runtime::stdio;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::process::ExitCode;

/// Prints a result on standard output.
pub fn line(text: impl Display) -> Outcome {
    print(&text_line(text))
}

/// Prints one line of `--json` on standard output.
pub fn json(value: &serde_json::Value) -> Outcome {
    print(&json_line(value))
}

/// Prints an error or a remark on standard error.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(text_line(format_args!("objring: {text}")).as_bytes());
}

/// Prints a failure's message as one line, and gives its exit status.
pub fn report(failure: Failure) -> ExitCode {
    failure.message().into_iter().for_each(note);
    failure.exit_status()
}

pub fn text_line(text: impl Display) -> String {
    printable(&text.to_string()) + "\n"
}

pub fn printable(text: &str) -> String {
    escape(text, char::escape_default)
}

pub fn json_line(value: &serde_json::Value) -> String {
    // JSON itself escapes only the first 32 controls.
    let units = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    escape(&value.to_string(), units) + "\n"
}

/// Writes lines that [`text_line`] or [`json_line`] made.
pub fn print(lines: &str) -> Outcome {
    check_open()?;
    io::stdout().write_all(lines.as_bytes()).map_err(cannot_write)
}

pub fn check_open() -> Outcome {
    match stdio::is_closed(&io::stdout()) {
        true => Err(Failure::failed("cannot write to standard output: it is closed")),
        false => Ok(()),
    }
}

/// A reader that has seen enough, as `head` does, needs no message.
pub fn cannot_write(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::Silent,
        _ => Failure::failed(format!("cannot write to standard output: {error}")),
    }
}

fn escape<E: Display>(text: &str, escaped: impl Fn(char) -> E) -> String {
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        match is_printable(c) {
            true => safe.push(c),
            false => write!(safe, "{}", escaped(c)).expect("a string takes any text"),
        }
    }
    safe
}

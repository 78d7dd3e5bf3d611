//! The `objring` command line. It uses only the library's public API.

#![forbid(unsafe_code)]

mod bench;
mod debug;
mod failure;
mod options;
mod output;
mod serve;
mod signals;
mod units;

use clap::{Parser, Subcommand};
use failure::{Failure, Outcome};
use options::Globals;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::process::ExitCode;

/// Moves S3 objects for little CPU, on io_uring
#[derive(Parser)]
#[command(name = "objring", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// Run the built-in in-memory S3 server, which has a bucket named `test`
    Serve(serve::Serve),
    /// Measure many transfers, against a prefix of yours or the built-in server
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => run(arguments),
        Err(error) => failure::from_arguments(&error),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Arguments { command, globals }: Arguments) -> Outcome {
    raise_descriptor_limit();
    if globals.debug {
        debug::log_calls();
    }
    match command {
        Command::Serve(serve) => serve.run(&globals),
        Command::Bench(bench) => bench.run(&globals),
    }
}

fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, the client fits its sockets to the limit as it is.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

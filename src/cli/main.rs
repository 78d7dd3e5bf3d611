//! The `objring` command line. Its transfers use only the library's public API.

#![forbid(unsafe_code)]

mod bench;
mod completions;
mod debug;
mod doctor;
mod du;
mod examples;
mod failure;
mod hopeless;
mod ls;
mod mb;
mod options;
mod output;
mod pattern;
mod prefix;
mod presign;
#[path = "../printable.rs"]
mod printable;
mod printer;
mod progress;
mod rb;
mod report;
mod rm;
mod serve;
mod session;
mod shard;
mod signals;
mod stat;
mod tags;
mod threads;
mod transfer;
mod units;
mod uploads;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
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
    /// Copy between s3://bucket/key, a path, and - for a standard stream
    Cp(transfer::Cp),
    /// Copy what is missing from a folder, or has changed
    Sync(transfer::Sync),
    /// Copy, and remove each source once its copy is whole
    Mv(transfer::Mv),
    /// Write objects to standard output
    Cat(transfer::Cat),
    /// List the buckets, or the objects, folders or versions under a prefix
    Ls(ls::Ls),
    /// Count the objects and bytes under a prefix
    Du(du::Du),
    /// Show an object's size, ETag and metadata
    Stat(stat::Stat),
    /// Show or set an object's tags
    Tags(tags::Tags),
    /// Delete an object, or all under a folder
    Rm(rm::Rm),
    /// Make a bucket
    Mb(mb::Mb),
    /// Remove a bucket
    Rb(rb::Rb),
    /// List or abort unfinished multipart uploads
    Uploads(uploads::Uploads),
    /// Print a URL with which anyone can download an object for a while
    Presign(presign::Presign),
    /// Say what this host and an endpoint can do, and the remedy for what they cannot
    Doctor(doctor::Doctor),
    /// Run the built-in in-memory S3 server, which has a bucket named `test`
    Serve(serve::Serve),
    /// Measure many transfers, against a prefix of yours or the built-in server
    Bench(bench::Bench),
    /// Merge the results of a benchmark's ranks, compare runs, and draw them
    Report(report::Report),
    /// Print a script that completes these commands and options in a shell
    Completions(completions::Completions),
}

fn program() -> clap::Command {
    examples::add_to(Arguments::command())
}

fn main() -> ExitCode {
    if let Err(error) = objring_runtime::stdio::seal_closed() {
        return output::report(error.into());
    }
    let outcome = match program().try_get_matches().and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => run(arguments),
        Err(error) => help_or_complain(&error),
    };
    outcome.map_err(pattern::explain).map_or_else(output::report, |()| ExitCode::SUCCESS)
}

fn run(Arguments { command, globals }: Arguments) -> Outcome {
    raise_descriptor_limit();
    debug::start_log(globals.debug);
    match command {
        Command::Cp(cp) => cp.run(&globals),
        Command::Sync(sync) => sync.run(&globals),
        Command::Mv(mv) => mv.run(&globals),
        Command::Cat(cat) => session::run(&globals, async |session| cat.run(session).await),
        Command::Du(du) => session::run(&globals, async |session| du.run(session).await),
        Command::Tags(tags) => session::run(&globals, async |session| tags.run(session).await),
        Command::Rb(rb) => session::run(&globals, async |session| rb.run(session).await),
        Command::Uploads(uploads) => session::run(&globals, async |session| uploads.run(session).await),
        Command::Ls(ls) => session::run(&globals, async |session| ls.run(session).await),
        Command::Stat(stat) => session::run(&globals, async |session| stat.run(session).await),
        Command::Rm(rm) => session::run(&globals, async |session| rm.run(session).await),
        Command::Mb(mb) => session::run(&globals, async |session| mb.run(session).await),
        Command::Presign(presign) => session::run(&globals, async |session| presign.run(session).await),
        Command::Doctor(doctor) => doctor.run(&globals),
        Command::Serve(serve) => serve.run(&globals),
        Command::Bench(bench) => bench.run(&globals),
        Command::Report(report) => report.run(&globals),
        Command::Completions(completions) => completions.run(program()),
    }
}

/// Prints help as it is, and folds the parser's complaint into one line.
fn help_or_complain(error: &clap::Error) -> Outcome {
    if !error.use_stderr() {
        output::check_open()?;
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

fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, the client fits its sockets to the limit as it is.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

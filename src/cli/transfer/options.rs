//! The options that `cp`, `mv` and `sync` share, and how they reach the library's builders.

use super::attributes::Attributes;
use super::filters::Filters;
use super::records::Records;
use crate::failure::{Failure, Outcome};
use crate::options::Globals;
use crate::session::{self, Session};
use crate::shard::{Shard, ShardChoice};
use clap::Args;
use objring::Client;
use objring::bulk::{FolderSync, FolderTransfer, IntoPlace, Place, Transfer};
use std::ffi::OsStr;

#[derive(Args)]
pub struct Options {
    /// Print neither progress, what was done, nor the summary
    #[arg(short, long, alias = "only-show-errors")]
    pub quiet: bool,
    /// Show no progress bar
    #[arg(long)]
    no_progress: bool,
    /// Only print what would be done
    #[arg(long, alias = "dry-run")]
    pub dryrun: bool,
    /// Keep what a failed or killed run has moved, and go on from it
    #[arg(long)]
    pub resume: bool,
    /// Leave a destination that exists as it is
    #[arg(long)]
    pub no_overwrite: bool,
    #[command(flatten)]
    filters: Filters,
    /// Do only one rank's share of the folder; `auto` asks the launcher
    #[arg(long, value_name = "I/N|auto", value_parser = ShardChoice::parse)]
    shard: Option<ShardChoice>,
    #[command(flatten)]
    pub attributes: Attributes,
    /// Give uploads no Content-Type from their extension
    #[arg(long)]
    no_guess_mime_type: bool,
    #[command(flatten)]
    pub headers: Headers,
    /// The server of the source, for a copy between two [default: --endpoint-url]
    #[arg(long, value_name = "URL")]
    source_endpoint_url: Option<String>,
    /// The profile of the source [default: --profile]
    #[arg(long, value_name = "PROFILE")]
    source_profile: Option<String>,
    /// The region of the source [default: --region]
    #[arg(long, value_name = "REGION")]
    source_region: Option<String>,
}

#[derive(Args)]
pub struct Headers {
    /// Add a header, such as 'Cache-Control: no-cache'. May be repeated
    #[arg(long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
}

/// A command that is under way.
pub struct Context<'a> {
    pub session: &'a Session<'a>,
    pub options: &'a Options,
    pub records: Records<'a>,
    source_client: Option<Client>,
    shard: Shard,
}

impl Options {
    /// `source` and `destination` are as typed.
    pub fn run(
        &self,
        globals: &Globals,
        (source, destination): (&OsStr, &OsStr),
        command: impl AsyncFnOnce(&Context<'_>) -> Outcome,
    ) -> Outcome {
        let shard = Shard::resolve(self.shard)?;
        let globals = shard.take_nics(globals, None)?;
        session::run(&globals, async |session| {
            let ends = [source, destination].map(|end| end.into_place().ok().and_then(|end| end.location().cloned()));
            let mut source_client = None;
            if let Some(of_source) = self.of_source(&globals) {
                if ends[0].is_none() {
                    return Err(Failure::usage("the --source options need a source in a bucket"));
                }
                source_client = Some(of_source.tenant_builder().share_with(session.client).build()?);
                let stores = [of_source, globals.clone()].into_iter().zip(ends);
                session.judge.ask_at(stores.filter_map(|(globals, end)| Some((globals, end?))).collect());
            }
            if !self.quiet && !self.no_progress && !self.dryrun && !globals.debug && !shows_data(source, destination) {
                session.progress.show();
            }
            let records = Records { session, quiet: self.quiet, copies_in_server: source_client.is_none() };
            records
                .with_failure(command(&Context { session, options: self, records, source_client, shard }).await)
                .await
        })
    }

    pub fn refuse_for_one_object(&self) -> Outcome {
        match (self.filters.is_empty(), self.shard) {
            (false, _) => Err(Failure::usage("--include and --exclude choose within a folder, and need -r")),
            (_, Some(_)) => Err(Failure::usage("--shard shares out a folder, and needs --recursive")),
            _ => Ok(()),
        }
    }

    fn of_source(&self, globals: &Globals) -> Option<Globals> {
        let given = [&self.source_endpoint_url, &self.source_profile, &self.source_region];
        let mut globals = globals.clone();
        for (option, given) in
            [&mut globals.endpoint_url, &mut globals.profile, &mut globals.region].into_iter().zip(given)
        {
            *option = given.clone().or(option.take());
        }
        given.iter().any(|option| option.is_some()).then_some(globals)
    }
}

macro_rules! with_options {
    ($context:expr, $builder:ident, $call:expr) => {{
        let options = $context.options;
        let call = $context.source_client.iter().fold($call, $builder::source_client);
        let call = options.headers.apply(options.attributes.apply(call, $builder::header), $builder::header);
        let call = call.dry_run(options.dryrun).resume(options.resume).no_overwrite(options.no_overwrite);
        call.guess_content_type(!options.no_guess_mime_type)
    }};
}

macro_rules! with_scope {
    ($context:expr, $call:expr) => {{
        let (shard, progress) = ($context.shard, $context.session.progress.clone());
        let call = $call.filter($context.options.filters.filter()?).share(move |name| shard.owns(name.as_bytes()));
        Ok(if progress.is_shown() { call.on_queued(move |bytes| progress.expect(bytes)) } else { call })
    }};
}

impl Context<'_> {
    pub fn source_client(&self) -> &Client {
        self.source_client.as_ref().unwrap_or(self.session.client)
    }

    pub fn transfer(&self, from: impl IntoPlace, to: impl IntoPlace) -> Transfer {
        with_options!(self, Transfer, self.session.client.transfer(from, to))
    }

    pub fn transfer_folder(&self, from: &Place, to: &Place) -> Outcome<FolderTransfer> {
        with_scope!(self, with_options!(self, FolderTransfer, self.session.client.transfer_folder(from, to)))
    }

    pub fn sync(&self, from: &Place, to: &Place) -> Outcome<FolderSync> {
        with_scope!(self, with_options!(self, FolderSync, self.session.client.sync(from, to)))
    }
}

impl Headers {
    /// Sets them on any of the library's builders, through its `header` method.
    pub fn apply<B>(&self, builder: B, header: impl Fn(B, String, String) -> B) -> B {
        self.header.iter().cloned().fold(builder, |builder, (name, value)| header(builder, name, value))
    }
}

/// The two ends of a command that takes folders.
pub fn folders(source: &OsStr, destination: &OsStr, command: &str) -> Outcome<(Place, Place)> {
    match source == "-" || destination == "-" {
        true => Err(Failure::usage(format!("{command} cannot be used with -"))),
        false => Ok((source.into_place()?, destination.into_place()?)),
    }
}

fn shows_data(source: &OsStr, destination: &OsStr) -> bool {
    use std::io::{IsTerminal, stdin, stdout};
    (source == "-" && stdin().is_terminal()) || (destination == "-" && stdout().is_terminal())
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("a header reads like 'Cache-Control: no-cache'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

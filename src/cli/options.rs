//! The options that every command takes.

use crate::failure::Outcome;
use crate::{output, units};
use clap::{Args, ValueEnum};
use objring::runtime::DriverInfo;
use objring::{Client, ClientBuilder, Driver};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The server, such as http://127.0.0.1:9000 [default: AWS_ENDPOINT_URL, or AWS]
    #[arg(long, global = true, value_name = "URL")]
    pub endpoint_url: Option<String>,
    /// The region to try first [default: AWS_REGION, the profile's, or us-east-1]
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The profile of the AWS config files
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// Send requests unsigned; for `serve`, accept them
    #[arg(long, global = true)]
    pub no_sign_request: bool,
    /// A PEM file of the certificates to trust, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    pub ca_bundle: Option<PathBuf>,
    /// Print results as JSON lines
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each call and where its time went, and the client's counters at the end
    #[arg(long, global = true)]
    pub debug: bool,
    /// Ring threads [default: half the CPUs, from 1 to 8]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Transfers or parts under way [default: 256]
    #[arg(long, global = true, value_name = "N")]
    pub concurrency: Option<NonZeroUsize>,
    /// The most sockets [default: the concurrency]
    #[arg(long, global = true, value_name = "N")]
    pub connections: Option<NonZeroUsize>,
    /// The size at which transfers are split [default: 8M]
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::size)]
    pub part_size: Option<u64>,
    /// The most object data to hold [default: a quarter of the memory]
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::size)]
    pub memory_limit: Option<u64>,
    /// The longest silence within one attempt [default: 20s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = units::duration)]
    pub stall_timeout: Option<Duration>,
    /// The kernel interface; `auto` takes epoll where io_uring is refused, and says so
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "auto")]
    driver: DriverChoice,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum DriverChoice {
    Auto,
    Uring,
    Epoll,
}

impl Globals {
    /// The environment's settings, with these options over them.
    pub fn client_builder(&self) -> ClientBuilder {
        let mut builder = ClientBuilder::from_env().driver(self.driver());
        builder = set(builder, self.endpoint_url.as_deref(), ClientBuilder::endpoint);
        builder = set(builder, self.region.as_deref(), ClientBuilder::region);
        builder = set(builder, self.profile.as_deref(), ClientBuilder::profile);
        builder = set(builder, self.ca_bundle.as_deref(), ClientBuilder::ca_bundle);
        builder = set(builder, self.threads.map(usize::from), ClientBuilder::threads);
        builder = set(builder, self.concurrency.map(usize::from), ClientBuilder::concurrency);
        builder = set(builder, self.connections.map(usize::from), ClientBuilder::connections);
        builder = set(builder, self.part_size, ClientBuilder::part_size);
        builder = set(builder, self.memory_limit, ClientBuilder::memory_limit);
        builder = set(builder, self.stall_timeout, ClientBuilder::stall_timeout);
        if self.no_sign_request { builder.anonymous() } else { builder }
    }

    pub fn driver(&self) -> Driver {
        match self.driver {
            DriverChoice::Auto => Driver::Auto,
            DriverChoice::Uring => Driver::Uring,
            DriverChoice::Epoll => Driver::Epoll,
        }
    }
}

/// Builds the client, and says so if it had to fall back to epoll.
pub fn start_client(builder: ClientBuilder) -> Outcome<Client> {
    let client = builder.build()?;
    mention_fallback(client.driver());
    Ok(client)
}

pub fn mention_fallback(driver: &DriverInfo) {
    if let Some(reason) = driver.fallback_reason() {
        output::note(format_args!("using {}: {reason}", driver.driver()));
    }
}

/// Calls `setter` if there is a value for it.
pub fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

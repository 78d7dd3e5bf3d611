//! `serve`: the built-in server.

use crate::failure::{Failure, Outcome};
use crate::options::{Globals, mention_fallback, set};
use crate::signals::Signals;
use crate::{output, units};
use clap::{Args, ValueEnum};
use objring::Credentials;
use objring::server::{RdmaMode, Server, ServerBuilder};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde_json::json;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

#[derive(Args)]
pub struct Serve {
    /// The address and port; port 0 picks a free one. The first line of output is the URL
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9000")]
    listen: SocketAddr,
    /// The most memory for objects; a write past it is refused [default: 2G]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    storage_limit: Option<u64>,
    /// Hold every reply back by this long; S3 takes about 30ms
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    first_byte: Option<Duration>,
    /// The most bytes a second on each connection; S3 gives about 90M
    #[arg(long, value_name = "SIZE", value_parser = rate)]
    connection_rate: Option<u64>,
    /// The share of replies that are slow, from 0 to 1; 0.005 is every 200th
    #[arg(long, value_name = "SHARE", value_parser = share)]
    slow_share: Option<f64>,
    /// How much later a slow reply comes
    #[arg(long, value_name = "DURATION", value_parser = units::duration, default_value = "1s", requires = "slow_share")]
    slow_delay: Duration,
    /// The most requests a second; others get 503 SlowDown
    #[arg(long, value_name = "N")]
    request_rate: Option<NonZeroU32>,
    /// The RDMA dialect to speak beside plain HTTP
    #[arg(long, value_name = "DIALECT", default_value = "off")]
    rdma: Dialect,
    /// For `bench`, whose server must not outlive it even if it is killed
    #[arg(long, hide = true)]
    exit_with_parent: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    Off,
    RcV2,
    RcV3,
}

impl Serve {
    pub fn run(self, globals: &Globals) -> Outcome {
        if self.exit_with_parent {
            set_parent_process_death_signal(Some(Signal::KILL)).map_err(std::io::Error::from)?;
        }
        let credentials = if globals.no_sign_request { None } else { Some(credentials_from_environment()?) };
        let rdma = match self.rdma {
            Dialect::Off => RdmaMode::Off,
            Dialect::RcV2 => RdmaMode::RcV2,
            Dialect::RcV3 => RdmaMode::RcV3,
        };
        let mut builder = Server::builder().listen(self.listen).driver(globals.driver()).rdma(rdma);
        builder = set(builder, credentials, ServerBuilder::credentials);
        builder = set(builder, globals.rdma_device.as_deref(), ServerBuilder::rdma_device);
        builder = set(builder, globals.rdma_gid_index, ServerBuilder::rdma_gid_index);
        builder = set(builder, globals.rdma_traffic_class, ServerBuilder::rdma_traffic_class);
        builder = set(builder, globals.rdma_service_level, ServerBuilder::rdma_service_level);
        builder = set(builder, self.storage_limit, ServerBuilder::storage_limit);
        builder = set(builder, self.first_byte, ServerBuilder::first_byte);
        builder = set(builder, self.connection_rate, ServerBuilder::connection_rate);
        builder = set(builder, self.slow_share, |builder, share| builder.slow_replies(share, self.slow_delay));
        builder = set(builder, self.request_rate.map(u32::from), ServerBuilder::request_rate);
        builder = set(builder, globals.threads.map(usize::from), ServerBuilder::threads);

        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            // Whoever has read the URL may send a signal at once.
            let mut signals = Signals::catch()?;
            let server = builder.start()?;
            mention_fallback(server.driver());
            let url = server.endpoint_url();
            match globals.json {
                true => output::json(&json!({ "url": url, "driver": server.driver().driver().to_string() }))?,
                false => output::line(url)?,
            }
            signals.next().await;
            Ok(())
        })
    }
}

fn credentials_from_environment() -> Outcome<Credentials> {
    let variable = |name: &str| {
        let value = std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            Failure::usage(format!(
                "{name} is not set: the server checks signatures against AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or lets anyone in with --no-sign-request"
            ))
        })
    };
    Ok(Credentials::new(variable("AWS_ACCESS_KEY_ID")?, variable("AWS_SECRET_ACCESS_KEY")?))
}

/// Reads `90M` or `90M/s`.
fn rate(text: &str) -> Result<u64, objring::BoxError> {
    let rate = units::size(text.trim().trim_end_matches("/s"))?;
    if rate > 0 { Ok(rate) } else { Err("a rate is above zero".into()) }
}

fn share(text: &str) -> Result<f64, String> {
    let share = text.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("a share is a number from 0 to 1, such as 0.005".into())
}

//! The options that every command takes.

use crate::failure::Outcome;
use crate::{output, units};
use clap::{Args, ValueEnum};
use objring::runtime::DriverInfo;
use objring::{Client, ClientBuilder, Driver, RdmaDialect, TransportChoice};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The server, such as http://127.0.0.1:9000, or several nodes with commas [default: AWS_ENDPOINT_URL, or AWS]
    #[arg(long, global = true, value_name = "URL")]
    pub endpoint_url: Option<String>,
    /// The region to try first [default: AWS_REGION, the profile's, the instance's, or us-east-1]
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The profile of the AWS config files
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// Send requests unsigned; for `serve`, accept them
    #[arg(long, global = true)]
    pub no_sign_request: bool,
    /// Agree to pay where a bucket's owner does not. Give the value, or put the option last
    #[arg(long, global = true, value_enum, ignore_case = true, num_args = 0..=1, default_missing_value = "requester")]
    request_payer: Option<Payer>,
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
    /// The most transfers or parts under way; the window tunes itself beneath it [default: 1024]
    #[arg(long, global = true, value_name = "N")]
    pub concurrency: Option<NonZeroUsize>,
    /// The most sockets, as a fixed window [default: the concurrency]
    #[arg(long, global = true, value_name = "N")]
    pub connections: Option<NonZeroUsize>,
    /// Fix the window at the concurrency, whose default is then 256
    #[arg(long, global = true)]
    pub no_tuning: bool,
    /// Never repeat a slow read on another connection
    #[arg(long, global = true)]
    pub no_hedging: bool,
    /// The size at which transfers are split [default: 8M]
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::size)]
    pub part_size: Option<u64>,
    /// The most object data to hold [default: a quarter of the memory]
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::size)]
    pub memory_limit: Option<u64>,
    /// The longest silence within one attempt [default: 20s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = units::duration)]
    pub stall_timeout: Option<Duration>,
    /// How long a server that has answered before may be away [default: 2m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = units::duration)]
    pub retry_for: Option<Duration>,
    /// Write no scratch object to learn what the server can do, and take it on trust that it keeps odd keys
    #[arg(long, global = true)]
    pub no_probe: bool,
    /// Read and write files past the page cache, where their file system can
    #[arg(long, global = true)]
    pub direct_io: bool,
    /// The NICs that carry data: eth1,eth2, or with CPUs for each: 'eth1:8-21,112-125;eth2:60-73'
    #[arg(long, global = true, value_name = "SPEC")]
    pub nic: Option<String>,
    /// Sockets for each ring thread, in place of --connections
    #[arg(long, global = true, value_name = "N")]
    pub sockets_per_thread: Option<NonZeroUsize>,
    /// The most bytes in one send or receive [default: no limit]
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::size)]
    pub chunk_size: Option<u64>,
    /// A limit on the bytes a second in each direction, such as 500M or 500MB/s
    #[arg(long, global = true, value_name = "RATE", value_parser = units::rate)]
    pub max_bandwidth: Option<u64>,
    /// The kernel interface; `auto` takes epoll where io_uring is refused, and says so
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "auto")]
    driver: DriverChoice,
    /// How bytes travel; `auto` takes RDMA where it can, and reports why where it cannot
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "auto")]
    pub transport: TransportName,
    /// The form of S3 over RDMA; `auto` tries dc and rc-v2
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "auto")]
    pub rdma_dialect: DialectName,
    /// The RDMA device, such as mlx5_0 or mlx5_0:2, or several with commas [default: HIPOBJ_NIC_HINT, or the one on the route]
    #[arg(long, global = true, value_name = "NAME")]
    pub rdma_device: Option<String>,
    /// The GID to send from [default: by its type]
    #[arg(long, global = true, value_name = "N")]
    pub rdma_gid_index: Option<u8>,
    /// The traffic class of RoCE packets [default: 0]
    #[arg(long, global = true, value_name = "N")]
    pub rdma_traffic_class: Option<u8>,
    /// The service level [default: 0]
    #[arg(long, global = true, value_name = "N")]
    pub rdma_service_level: Option<u8>,
    /// Send a small object by RDMA in one PUT, which a server that ignores tokens stores as empty
    #[arg(long, global = true)]
    rdma_single_put: bool,
    /// The DC key, in hexadecimal [default: 0xffeeddcc]
    #[arg(long, global = true, value_name = "KEY", value_parser = units::hexadecimal)]
    rdma_dc_key: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TransportName {
    Auto,
    Tcp,
    Rdma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DialectName {
    Auto,
    Dc,
    RcV2,
    RcV3,
    V1,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Payer {
    Requester,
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
        let mut builder = self.tenant_builder().driver(self.driver());
        builder = set(builder, self.threads.map(usize::from), ClientBuilder::threads);
        builder = set(builder, self.connections.map(usize::from), ClientBuilder::connections);
        builder = set(builder, self.memory_limit, ClientBuilder::memory_limit);
        builder = set(builder, self.nic.as_deref(), ClientBuilder::nics);
        builder = set(builder, self.sockets_per_thread.map(usize::from), ClientBuilder::sockets_per_thread);
        builder = set(builder, self.chunk_size, ClientBuilder::chunk_size);
        builder = set(builder, self.no_tuning.then_some(false), ClientBuilder::self_tuning);
        self.with_rdma(builder)
    }

    /// Those that a client can have of its own while it shares another's threads.
    pub fn tenant_builder(&self) -> ClientBuilder {
        let mut builder = ClientBuilder::from_env().direct_io(self.direct_io);
        builder = set(builder, self.endpoint_url.as_deref(), ClientBuilder::endpoint);
        builder = set(builder, self.region.as_deref(), ClientBuilder::region);
        builder = set(builder, self.profile.as_deref(), ClientBuilder::profile);
        builder = set(builder, self.ca_bundle.as_deref(), ClientBuilder::ca_bundle);
        builder = set(builder, self.concurrency.map(usize::from), ClientBuilder::concurrency);
        builder = set(builder, self.part_size, ClientBuilder::part_size);
        builder = set(builder, self.stall_timeout, ClientBuilder::stall_timeout);
        builder = set(builder, self.retry_for, ClientBuilder::retry_for);
        builder = set(builder, self.no_probe.then_some(false), ClientBuilder::probe_server);
        builder = set(builder, self.max_bandwidth, ClientBuilder::max_bandwidth);
        builder = set(builder, self.no_hedging.then_some(false), ClientBuilder::hedging);
        builder = set(builder, self.request_payer.map(|_| true), ClientBuilder::request_payer);
        builder = set(
            builder,
            (self.transport == TransportName::Tcp).then_some(TransportChoice::Tcp),
            ClientBuilder::transport,
        );
        if self.no_sign_request { builder.anonymous() } else { builder }
    }

    fn with_rdma(&self, mut builder: ClientBuilder) -> ClientBuilder {
        builder = set(builder, self.rdma_device.as_deref(), ClientBuilder::rdma_device);
        builder = set(builder, self.rdma_gid_index, ClientBuilder::rdma_gid_index);
        builder = set(builder, self.rdma_traffic_class, ClientBuilder::rdma_traffic_class);
        builder = set(builder, self.rdma_service_level, ClientBuilder::rdma_service_level);
        builder = set(builder, self.rdma_dc_key, ClientBuilder::rdma_dc_key);
        builder = builder.rdma_single_put(self.rdma_single_put).transport(match self.transport {
            TransportName::Auto => TransportChoice::Auto,
            TransportName::Tcp => TransportChoice::Tcp,
            TransportName::Rdma => TransportChoice::Rdma,
        });
        builder.rdma_dialect(match self.rdma_dialect {
            DialectName::Auto => RdmaDialect::Auto,
            DialectName::Dc => RdmaDialect::Dc,
            DialectName::RcV2 => RdmaDialect::RcV2,
            DialectName::RcV3 => RdmaDialect::RcV3,
            DialectName::V1 => RdmaDialect::V1,
        })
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

//! A small S3 server that keeps its objects in memory, for tests and benchmarks.
//!
//! It speaks plain HTTP with path-style addressing, and starts with an empty bucket named `test`. A bucket whose name
//! ends in `--x-s3` is a directory bucket. A test can [script faults](Server::inject), and
//! [read the requests](Server::requests) that its code has made.
//!
//! ```
//! let server = objring::server::Server::builder().start()?;
//! assert!(server.endpoint_url().starts_with("http://127.0.0.1:"));
//! # Ok::<(), std::io::Error>(())
//! ```

mod auth;
mod bucket;
mod calls;
mod conditions;
mod connection;
mod content;
mod digest;
mod fault;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod imitation;
mod listener;
mod log;
mod object;
mod quota;
mod rdma;
mod reply;
mod request;
mod route;
mod script;
mod service;
mod session;
mod state;
mod store;
mod tags;
#[cfg(test)]
mod tests;
mod version_id;
mod versions;

pub use log::LoggedRequest;
pub use rdma::RdmaMode;
pub use script::{InjectedFault, ScriptedFault};

use crate::protocol::s3::credentials::Credentials;
use host::Host;
use imitation::Imitation;
use log::Log;
use objring_runtime::rdma::DeviceSettings;
use objring_runtime::{Driver, DriverInfo, RingThread, TcpListener};
use rdma::Rdma;
use script::Script;
use service::Service;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

const DEFAULT_STORAGE_LIMIT_BYTES: u64 = 2 << 30;
const PATIENCE: Duration = Duration::from_secs(60);

/// A running server. Dropping it closes its connections and frees its objects.
pub struct Server {
    address: SocketAddr,
    host: Arc<Host>,
    rings: Vec<RingThread>,
}

/// The settings of a [`Server`].
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `start` is called"]
pub struct ServerBuilder {
    address: SocketAddr,
    credentials: Option<Credentials>,
    storage_limit: u64,
    threads: usize,
    driver: Driver,
    rdma: RdmaMode,
    rdma_device: DeviceSettings,
    imitation: imitation::Settings,
    records_requests: bool,
    session_lifetime: Duration,
    patience: Duration,
}

impl Server {
    /// Settings for a server on a free port of 127.0.0.1 that checks no signatures.
    pub fn builder() -> ServerBuilder {
        ServerBuilder {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            credentials: None,
            storage_limit: DEFAULT_STORAGE_LIMIT_BYTES,
            threads: 1,
            driver: Driver::Auto,
            rdma: RdmaMode::Off,
            rdma_device: DeviceSettings::default(),
            imitation: imitation::Settings::default(),
            records_requests: false,
            session_lifetime: session::DEFAULT_LIFETIME,
            patience: PATIENCE,
        }
    }

    /// The address listened on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL at which a client on this host reaches the server.
    pub fn endpoint_url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}")
    }

    /// The driver in use, and the reason if it is a fallback.
    pub fn driver(&self) -> &DriverInfo {
        self.rings[0].handle().driver()
    }

    /// The number of multipart uploads that are neither completed nor aborted.
    pub fn open_uploads(&self) -> usize {
        self.host.service.state.store.open_uploads()
    }

    /// The bytes that count against [`ServerBuilder::storage_limit`]. An empty, idle server has none.
    pub fn stored_bytes(&self) -> u64 {
        self.host.service.state.store.used_bytes()
    }

    /// Makes requests go wrong from now on. A request gets the earliest injected fault that is due, and no other.
    ///
    /// It fails if the fault's status, method or count is impossible, or if 1,024 faults are waiting already.
    pub fn inject(&self, fault: ScriptedFault) -> io::Result<InjectedFault> {
        self.host.script.add(fault)
    }

    /// Removes the faults that are still waiting.
    pub fn clear_faults(&self) {
        self.host.script.clear();
    }

    /// The requests in the order of their arrival. There are none without [`ServerBuilder::record_requests`].
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.host.log.as_ref().map(Log::requests).unwrap_or_default()
    }

    /// How many of the oldest requests the log has dropped, to stay within its limit.
    pub fn dropped_requests(&self) -> u64 {
        self.host.log.as_ref().map_or(0, Log::dropped)
    }

    /// Empties the log, and sets its count of dropped requests to 0.
    pub fn clear_requests(&self) {
        self.host.log.iter().for_each(Log::clear);
    }
}

impl ServerBuilder {
    /// Where to listen. Port 0 picks a free one. The default is `127.0.0.1:0`.
    pub fn listen(mut self, address: SocketAddr) -> ServerBuilder {
        self.address = address;
        self
    }

    /// The keys that every request must be signed with, for any region. Without them, anyone may do anything.
    pub fn credentials(mut self, credentials: Credentials) -> ServerBuilder {
        self.credentials = Some(credentials);
        self
    }

    /// The most memory for objects, parts, bodies in flight and their bookkeeping. The default is 2 GiB.
    ///
    /// A write that would pass it is refused with 507 `InsufficientStorage`.
    pub fn storage_limit(mut self, bytes: u64) -> ServerBuilder {
        self.storage_limit = bytes;
        self
    }

    /// The number of ring threads, which take new connections in turn. The default is 1.
    pub fn threads(mut self, count: usize) -> ServerBuilder {
        self.threads = count;
        self
    }

    /// The kernel interface. The default is [`Driver::Auto`].
    pub fn driver(mut self, driver: Driver) -> ServerBuilder {
        self.driver = driver;
        self
    }

    /// Keeps the heads of requests for [`Server::requests`]: the latest 64 MiB, which is about 70,000.
    pub fn record_requests(mut self) -> ServerBuilder {
        self.records_requests = true;
        self
    }

    /// How long a directory bucket's sessions last, up to a year. The default is 5 minutes, as on AWS.
    pub fn session_lifetime(mut self, lifetime: Duration) -> ServerBuilder {
        self.session_lifetime = lifetime;
        self
    }

    /// How long every reply is held back. S3 takes about 30 ms; the default is no delay.
    pub fn first_byte(mut self, delay: Duration) -> ServerBuilder {
        self.imitation.first_byte = delay;
        self
    }

    /// The most bytes a second on each connection, either way. S3 gives about 90 MB/s; by default there is no limit.
    pub fn connection_rate(mut self, bytes_per_second: u64) -> ServerBuilder {
        self.imitation.connection_rate = Some(bytes_per_second);
        self
    }

    /// Holds a `share` of the replies, from 0 to 1, back by a further `delay`. With 0.005, that is every 200th.
    pub fn slow_replies(mut self, share: f64, delay: Duration) -> ServerBuilder {
        (self.imitation.slow_share, self.imitation.slow_delay) = (share, delay);
        self
    }

    /// The most requests a second, over all connections. Others get 503 `SlowDown`. By default there is no limit.
    pub fn request_rate(mut self, per_second: u32) -> ServerBuilder {
        self.imitation.request_rate = Some(per_second);
        self
    }

    /// The RDMA dialect to speak. The default is [`RdmaMode::Off`]; with any other, starting fails without a device.
    pub fn rdma(mut self, mode: RdmaMode) -> ServerBuilder {
        self.rdma = mode;
        self
    }

    /// The RDMA device, such as `mlx5_0`. The default is `HIPOBJ_NIC_HINT`, or else the first active device.
    pub fn rdma_device(mut self, name: impl Into<String>) -> ServerBuilder {
        self.rdma_device.hint = Some(name.into());
        self
    }

    /// The GID to send from. By default it is chosen by its type.
    pub fn rdma_gid_index(mut self, index: u8) -> ServerBuilder {
        self.rdma_device.gid_index = Some(index);
        self
    }

    /// The traffic class of RoCE packets. The default is 0.
    pub fn rdma_traffic_class(mut self, class: u8) -> ServerBuilder {
        self.rdma_device.traffic_class = class;
        self
    }

    /// The service level. The default is 0.
    pub fn rdma_service_level(mut self, level: u8) -> ServerBuilder {
        self.rdma_device.service_level = level;
        self
    }

    /// Starts the server on threads of its own. Clients can connect as soon as this returns.
    pub fn start(self) -> io::Result<Server> {
        if self.threads == 0 {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the server needs at least one thread"));
        }
        if self.session_lifetime > session::LIFETIME_MAX {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a session can last at most a year"));
        }
        let imitation = Imitation::new(self.imitation)?;
        // Half, so that a client as patient as this server hears why a transfer failed.
        let rdma = Rdma::open(self.rdma, self.rdma_device, self.patience / 2)?;
        let socket = TcpListener::bind(self.address)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {}: {error}", self.address)))?;
        let address = socket.local_addr()?;
        let rings = (0..self.threads).map(|_| RingThread::start("objring-server", self.driver));
        let rings = rings.collect::<io::Result<Vec<_>>>()?;
        let service = Service::new(self.credentials, self.storage_limit, self.session_lifetime, rdma);
        let log = self.records_requests.then(Log::default);
        let host = Arc::new(Host { service, imitation, script: Script::default(), log, patience: self.patience });
        listener::start(socket, &rings, Arc::clone(&host));
        Ok(Server { address, host, rings })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

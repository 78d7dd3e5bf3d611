//! A client's settings.

use super::environment::{self, Environment};
use super::nics::NicSettings;
use super::rdma::RdmaSettings;
use super::{Client, defaults};
use crate::endpoint::{CredentialSource, Network, Paths, Proxies, Resolver, Roots, tls_config};
use crate::engine::connection::{Sender, SenderSettings};
use crate::engine::{Engine, EngineSettings, Tenant, Tuning};
use crate::protocol::s3::address::{Addressing, Endpoint, check_region};
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::protocol::s3::put::Integrity;
use crate::{BoxError, Credentials, Error, ErrorKind, Result};
use objring_runtime::Driver;
use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

const DEFAULT_PART_BYTES: u64 = 8 << 20;
/// Enough for 30,000 requests a second at 30 ms.
const TUNED_CONCURRENCY: usize = 1024;
const FIXED_CONCURRENCY: usize = 256;
const DURATIONS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);

/// The settings of a [`Client`]. Mistakes in them are reported by [`ClientBuilder::build`].
///
/// ```
/// let client = objring::Client::builder()
///     .endpoint("http://127.0.0.1:9000")
///     .credentials(objring::Credentials::new("key", "secret"))
///     .threads(2)
///     .memory_limit(1 << 30)
///     .build()?;
/// assert_eq!(client.rings().len(), 2);
/// # Ok::<(), objring::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "call `build`"]
pub struct ClientBuilder {
    read_environment: bool,
    /// The proxies and the identity of the host or its container are taken, and if `true` the checksum variables.
    host_defaults: Option<bool>,
    profile: Option<String>,
    endpoint: Option<String>,
    region: Option<String>,
    addressing: Option<Addressing>,
    credentials: Option<CredentialSource>,
    ca_bundle: Option<PathBuf>,
    proxy: Option<(String, String)>,
    resolver: Option<Resolver>,
    shared: Option<Arc<Engine>>,
    threads: Option<usize>,
    driver: Option<Driver>,
    concurrency: Option<usize>,
    connections: Option<usize>,
    self_tuning: Option<bool>,
    hedging: Option<bool>,
    memory_limit: Option<u64>,
    part_size: Option<u64>,
    max_attempts: Option<u32>,
    retry_for: Option<Duration>,
    connect_timeout: Option<Duration>,
    stall_timeout: Option<Duration>,
    call_timeout: Option<Duration>,
    dns_refresh: Option<Duration>,
    connection_max_age: Option<Duration>,
    upload_checksums: Option<bool>,
    verify_downloads: Option<bool>,
    sign_payloads: Option<bool>,
    gpu_staging: Option<bool>,
    probe_server: Option<bool>,
    pub(super) nics: NicSettings,
    pub(super) rdma: RdmaSettings,
}

/// Declares setters that store their argument in the field of the same name.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $argument:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $argument) -> ClientBuilder {
            self.$name = Some($name.into());
            self
        }
    )*};
}

impl ClientBuilder {
    /// Starts from the `AWS_` variables, the AWS config files and the proxy variables. Setters override them.
    pub fn from_env() -> ClientBuilder {
        ClientBuilder { read_environment: true, ..ClientBuilder::default() }
    }

    setters! {
        /// The profile of the AWS config files. It implies [`from_env`](Self::from_env), less the keys in variables.
        profile: impl Into<String>;
        /// The server's URL, such as `http://127.0.0.1:9000`. The default is AWS.
        ///
        /// With commas between the URLs of several nodes of one store, requests spread over those that work.
        endpoint: impl Into<String>;
        /// The region to try first; a bucket's own is discovered. The default is `us-east-1`, or with
        /// [`from_env`](Self::from_env) the EC2 instance's.
        region: impl Into<String>;
        /// Whether the bucket's name goes in the host or the path.
        addressing: Addressing;
        /// A PEM file of the certificates to trust, in place of the system's.
        ca_bundle: impl Into<PathBuf>;
        /// The number of ring threads. The default is half the CPUs, from 1 to 8. Each NIC gets at least one.
        threads: usize;
        /// The kernel interface. The default is io_uring, or epoll where that is refused.
        driver: Driver;
        /// The most requests under way; each part is one. The default is 1,024, or 256 if the window is fixed.
        concurrency: usize;
        /// The most sockets. The default is the concurrency. Both are lowered to fit the descriptor limit.
        connections: usize;
        /// Whether the window of requests tunes itself beneath the concurrency. On, unless `connections` is set.
        self_tuning: bool;
        /// Whether a slow read is tried on a second connection, for at most 5% more requests. On by default.
        hedging: bool;
        /// The most bytes that the client holds. The default is a quarter of the memory.
        memory_limit: u64;
        /// The size at which transfers are split, from 4 KiB to 5 GiB. The default is 8 MiB. Uploads use at least 5.
        part_size: u64;
        /// The most attempts at a request that makes no progress. If it is set, it holds in an outage too.
        max_attempts: u32;
        /// How long a server that has answered before may be away. The default is 2 minutes.
        retry_for: Duration;
        /// The longest that a lookup, a connect or a TLS handshake may each take. The default is 5 s.
        connect_timeout: Duration;
        /// The longest silence within an attempt. The default is 20 s.
        stall_timeout: Duration;
        /// A deadline for each whole call that sets none of its own. By default there is none.
        call_timeout: Duration;
        /// How often a host's addresses are looked up again. The default is 30 s.
        dns_refresh: Duration;
        /// How long a connection is reused, so that load follows the addresses. The default is 5 minutes.
        connection_max_age: Duration;
        /// Whether uploads carry a CRC64NVME, and an MD5 until the server is seen to verify the CRC. On by default.
        upload_checksums: bool;
        /// Whether downloads ask for the object's checksum and verify it. On by default.
        verify_downloads: bool;
        /// Whether the signature covers an upload's bytes. Off by default, as SHA-256 costs more than the sending.
        sign_payloads: bool;
        /// Whether a GPU's bytes may pass through host memory. On by default; without it, only direct RDMA moves them.
        gpu_staging: bool;
        /// Whether a scratch object is written to learn if the server honours conditions and keeps odd keys.
        ///
        /// On by default. Without it both are taken on trust, and every upload carries an MD5. AWS is never probed.
        probe_server: bool;
    }

    /// Signs with these keys.
    pub fn credentials(mut self, credentials: Credentials) -> ClientBuilder {
        self.credentials = Some(CredentialSource::Fixed(credentials));
        self
    }

    /// Gets keys from `provider`: at the first request, before they expire, and when the server calls them expired
    /// or does not know them.
    ///
    /// It runs on a helper thread, one call at a time, and may block.
    pub fn credentials_provider(
        mut self,
        provider: impl Fn() -> Result<Credentials, BoxError> + Send + Sync + 'static,
    ) -> ClientBuilder {
        self.credentials = Some(CredentialSource::Provider(Arc::new(provider)));
        self
    }

    /// Sends requests unsigned.
    pub fn anonymous(mut self) -> ClientBuilder {
        self.credentials = Some(CredentialSource::Anonymous);
        self
    }

    /// Goes through the proxy at `url`, except to the hosts in `no_proxy`, a list in the form of `NO_PROXY`.
    pub fn proxy(mut self, url: impl Into<String>, no_proxy: impl Into<String>) -> ClientBuilder {
        self.proxy = Some((url.into(), no_proxy.into()));
        self
    }

    /// Looks up a host and port with `resolver`, not the system. It runs on a helper thread, and may block.
    pub fn resolver(
        mut self,
        resolver: impl Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
    ) -> ClientBuilder {
        self.resolver = Some(Arc::new(resolver));
        self
    }

    /// Uses the ring threads of `other`, and shares its limits on requests, sockets, memory and retries.
    pub fn share_with(mut self, other: &Client) -> ClientBuilder {
        self.shared = Some(Arc::clone(&other.tenant.engine));
        self
    }

    #[cfg(feature = "object_store")]
    pub(crate) fn host_defaults(self, with_variables: bool) -> ClientBuilder {
        ClientBuilder { host_defaults: Some(with_variables), ..self }
    }

    /// Reads the config files and certificates, and starts the ring threads. It makes no request.
    pub fn build(self) -> Result<Client> {
        let environment = match self.host_defaults {
            _ if self.reads_environment() => Environment::load(self.profile.as_deref())?,
            #[cfg(feature = "object_store")]
            Some(with_variables) => Environment::of_host(with_variables)?,
            _ => Environment::default(),
        };
        let settings = self.sender_settings(&environment)?;
        let engine = self.engine(settings.endpoints.len())?;
        let max_attempts = self.max_attempts.or(environment.max_attempts.filter(|_| self.retry_for.is_none()));
        let retry_for = |time| within("the time to retry for", time, Duration::ZERO..=*DURATIONS.end());
        let tuning = Tuning {
            part_size: self.checked_part_size(engine.memory.limit())?,
            max_attempts: max_attempts.map(|count| within("max_attempts", count, 1..=1000)).transpose()?,
            retry_for: self.retry_for.map(retry_for).transpose()?,
            stall_timeout: settings.stall_timeout,
            call_timeout: self.call_timeout,
            integrity: Integrity {
                checksum: self.upload_checksums.or(environment.upload_checksums).unwrap_or(true),
                signed_payload: self.sign_payloads.unwrap_or(false),
            },
            // The AWS setting is about its checksum headers, and must not leave an upload with no digest at all.
            upload_digests: self.upload_checksums.unwrap_or(true),
            verify_downloads: self.verify_downloads.or(environment.verify_downloads).unwrap_or(true),
            // Under a limit on bandwidth, slowness is our own doing.
            hedging: self.hedging.unwrap_or(true) && engine.rate_limit.is_none(),
            gpu_staging: self.gpu_staging.unwrap_or(true),
            probe_server: self.probe_server.unwrap_or(true),
        };
        let endpoint = settings.endpoints[0].clone();
        let (nics, rings) = (Arc::clone(&engine.nics), engine.rings.iter().map(|ring| ring.handle().clone()).collect());
        let paths = Paths::new(nics, rings, &settings.endpoints, engine.rate_limit.clone(), self.nics.chunk_size()?);
        let sender = Arc::new(Sender::new(settings, Arc::clone(&engine.pool), paths)?);
        let rdma = self.rdma.open(&endpoint, &sender, &engine.nics, self.reads_environment())?;
        Ok(Client { tenant: Arc::new(Tenant::new(sender, rdma, tuning, engine)) })
    }

    fn reads_environment(&self) -> bool {
        self.read_environment || self.profile.is_some()
    }

    fn sender_settings(&self, environment: &Environment) -> Result<SenderSettings> {
        let stated_region = self.region.as_ref().or(environment.region.as_ref());
        let (mut region, fips_region) = plain_region(&check_region(stated_region.map_or("us-east-1", |name| name))?)?;
        let fips = environment.fips || fips_region;
        let endpoints = match self.endpoint.clone().map(Ok).or_else(|| environment.endpoint.clone()) {
            Some(urls) => Endpoint::parse_list(&urls?)?,
            None => {
                region.make_ascii_lowercase();
                if fips && region.starts_with("cn-") {
                    return Err(Error::invalid(format!("{region} has no FIPS endpoint: unset use_fips_endpoint")));
                }
                vec![Endpoint::Aws { fips, dual_stack: environment.dual_stack }]
            }
        };
        let roots =
            self.ca_bundle.clone().or_else(|| environment.ca_bundle.clone()).map_or(Roots::System, Roots::Bundle);
        let proxies = match &self.proxy {
            Some((url, bypass)) => Proxies::all(url, bypass)?,
            None => environment.proxies.clone(),
        };
        let credentials = self.stated_credentials()?;
        #[cfg(not(feature = "aws-config"))]
        let region = crate::endpoint::FirstRegion::stated(region);
        #[cfg(feature = "aws-config")]
        let (region, credentials) = {
            let asks_instance = stated_region.is_none() && self.reads_environment();
            let signs = credentials.is_none() && (self.reads_environment() || self.host_defaults.is_some());
            let chain = Arc::new(super::aws::Chain {
                reads_files: self.reads_environment(),
                profile: self.profile.clone(),
                region,
                instance_region: if asks_instance { Default::default() } else { None.into() },
                is_aws: matches!(endpoints[0], Endpoint::Aws { .. }),
                signs,
                fips,
                roots: roots.clone(),
                proxies: proxies.clone(),
            });
            (chain.first_region(), if signs { Some(chain.source()) } else { credentials })
        };
        let remedy = "no credentials: give keys or a provider, or make the client anonymous";
        let credentials = credentials.ok_or_else(|| Error::new(ErrorKind::Credentials, remedy))?;
        let duration = |name: &str, given: Option<Duration>, default_seconds: u64| {
            within(name, given.unwrap_or(Duration::from_secs(default_seconds)), DURATIONS)
        };
        let network = Network {
            proxies,
            resolver: self
                .resolver
                .clone()
                .unwrap_or_else(|| Arc::new(|host, port| Ok((host, port).to_socket_addrs()?.collect()))),
            tls: endpoints[0].is_encrypted().then(|| tls_config(&roots)).transpose()?,
            connect_timeout: duration("the connect timeout", self.connect_timeout, 5)?,
            dns_refresh: duration("the DNS refresh", self.dns_refresh, 30)?,
            connection_max_age: duration("a connection's maximum age", self.connection_max_age, 300)?,
        };
        let stall_timeout = duration("the stall timeout", self.stall_timeout, 20)?;
        let addressing = self.addressing.or(environment.addressing).unwrap_or_default();
        Ok(SenderSettings { endpoints, addressing, region, credentials, network, stall_timeout })
    }

    /// The credentials given in code, or else in variables.
    fn stated_credentials(&self) -> Result<Option<CredentialSource>> {
        if self.credentials.is_none() && self.read_environment && self.profile.is_none() {
            return Ok(environment::keys()?.map(CredentialSource::Fixed));
        }
        Ok(self.credentials.clone())
    }

    fn engine(&self, endpoints: usize) -> Result<Arc<Engine>> {
        if let Some(shared) = &self.shared {
            let counts = self.threads.or(self.concurrency).or(self.connections);
            let limits = self.memory_limit.is_some() || self.self_tuning.is_some() || self.nics.concerns_threads();
            if counts.is_some() || self.driver.is_some() || limits {
                return Err(Error::invalid(
                    "a client that shares threads cannot set its own threads, driver, NICs or limits",
                ));
            }
            return Ok(Arc::clone(shared));
        }
        let (nics, rate_limit) = (self.nics.find()?, self.nics.rate_limit()?);
        let ranks = if self.reads_environment() { environment::ranks_on_this_node() } else { 1 };
        let threads = self.threads.unwrap_or_else(|| defaults::threads(ranks).next_multiple_of(nics.len().max(1)));
        let threads = within("the number of threads", threads, 1..=1024)?.max(nics.len());
        let connections = self.nics.connections(threads, self.connections)?;
        let connections = connections.map(|count| within("connections", count, 1..=1_000_000)).transpose()?;
        let self_tuning = self.self_tuning.unwrap_or(connections.is_none());
        let usual = if self_tuning { TUNED_CONCURRENCY } else { FIXED_CONCURRENCY };
        let concurrency = self.concurrency.unwrap_or(connections.unwrap_or(0).max(usual));
        let concurrency = within("the concurrency", concurrency, 1..=1_000_000)?;
        // As load shifts between paths, spare sockets save closing one here to open one there.
        let wanted = if nics.len() > 1 || endpoints > 1 { 2 * concurrency } else { concurrency };
        let (connections, open_files) = defaults::descriptors(threads, wanted, connections);
        let memory_limit = self.memory_limit.unwrap_or_else(|| defaults::memory_limit(ranks));
        let memory_limit = within("the memory limit", memory_limit, 1 << 20..=1 << 60)?;
        let driver = self.driver.unwrap_or_default();
        Engine::start(&EngineSettings {
            threads,
            driver,
            concurrency,
            connections,
            self_tuning,
            open_files,
            memory_limit,
            nics,
            rate_limit,
        })
    }

    fn checked_part_size(&self, memory_limit: u64) -> Result<u64> {
        let size = self.part_size.unwrap_or(DEFAULT_PART_BYTES.min(memory_limit / 2));
        if size > memory_limit {
            return Err(Error::invalid(format!("the part size of {size} is over the memory limit of {memory_limit}")));
        }
        within("the part size", size, 4096..=PART_MAX_BYTES)
    }
}

/// The region behind a name such as `aws-global` or `fips-us-east-1`, and whether the name asks for FIPS.
fn plain_region(name: &str) -> Result<(String, bool)> {
    let plain = name.strip_prefix("fips-").or(name.strip_suffix("-fips"));
    let region = plain.unwrap_or(name);
    Ok((check_region(if region.eq_ignore_ascii_case("aws-global") { "us-east-1" } else { region })?, plain.is_some()))
}

pub(super) fn within<T: PartialOrd + fmt::Debug>(name: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(format!("{name} must be from {:?} to {:?}, not {value:?}", range.start(), range.end())))
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("profile", &self.profile)
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}

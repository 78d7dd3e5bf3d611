//! A client's settings.

use super::Client;
use super::nics::NicSettings;
use super::rdma::RdmaSettings;
use crate::endpoint::{CredentialSource, Resolver};
use crate::engine::job::Engine;
use crate::protocol::s3::address::Addressing;
use crate::{BoxError, Credentials, Result};
use objring_runtime::Driver;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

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
    pub(super) read_environment: bool,
    /// The proxies and the identity of the host or its container are taken, and if `true` the checksum variables.
    pub(super) host_defaults: Option<bool>,
    pub(super) profile: Option<String>,
    pub(super) endpoint: Option<String>,
    pub(super) region: Option<String>,
    pub(super) addressing: Option<Addressing>,
    pub(super) dual_stack: bool,
    pub(super) credentials: Option<CredentialSource>,
    pub(super) ca_bundle: Option<PathBuf>,
    pub(super) proxy: Option<(String, String)>,
    pub(super) resolver: Option<Resolver>,
    pub(super) shared: Option<Arc<Engine>>,
    pub(super) threads: Option<usize>,
    pub(super) driver: Option<Driver>,
    pub(super) concurrency: Option<usize>,
    pub(super) connections: Option<usize>,
    pub(super) weight: Option<u32>,
    pub(super) self_tuning: Option<bool>,
    pub(super) hedging: Option<bool>,
    pub(super) memory_limit: Option<u64>,
    pub(super) part_size: Option<u64>,
    pub(super) max_attempts: Option<u32>,
    pub(super) retry_for: Option<Duration>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) stall_timeout: Option<Duration>,
    pub(super) call_timeout: Option<Duration>,
    pub(super) dns_refresh: Option<Duration>,
    pub(super) connection_max_age: Option<Duration>,
    pub(super) upload_checksums: Option<bool>,
    pub(super) verify_downloads: Option<bool>,
    pub(super) sign_payloads: Option<bool>,
    pub(super) gpu_staging: Option<bool>,
    pub(super) probe_server: Option<bool>,
    pub(super) direct_io: Option<bool>,
    pub(super) request_payer: Option<bool>,
    pub(super) express_sessions: Option<bool>,
    pub(super) nics: NicSettings,
    pub(super) rdma: RdmaSettings,
}

impl Client {
    /// A client set up as the AWS CLI would be: from the `AWS_` variables, the config files and the proxy variables.
    pub fn from_env() -> Result<Client> {
        ClientBuilder::from_env().build()
    }

    /// Starts a client that takes no setting from the environment.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }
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
        /// The most requests under way; each part is one. The default is 1,024, or 256 without self-tuning.
        ///
        /// With [`share_with`](Self::share_with), it is this client's own limit within the shared one.
        concurrency: usize;
        /// The most sockets. The default is the concurrency. Both are lowered to fit the descriptor limit.
        connections: usize;
        /// This client's share of the requests while those that share threads queue: from the default of 1 to 1,000.
        weight: u32;
        /// Whether the limit on requests tunes itself beneath the concurrency. On, unless `connections` is set.
        self_tuning: bool;
        /// Whether a slow read is tried on a second connection, for at most 5% more requests. On by default.
        hedging: bool;
        /// The limit on the object bytes that the client holds. The default is a quarter of the memory.
        ///
        /// On top of it come about a quarter more for the chunk that each stream is sure of, and 8 MiB of small results.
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
        /// Whether files are read and written past the page cache, where their file system can. Off by default.
        ///
        /// It saves CPU and memory on large files that are not read again soon, and makes each call wait for the disk.
        /// The part size must be a multiple of 4 KiB, or the page cache is used after all.
        direct_io: bool;
        /// Whether every request and presigned URL accepts the charges of a requester-pays bucket. Off by default.
        request_payer: bool;
        /// Whether requests to a directory bucket are signed with the keys of a session with it. On by default.
        ///
        /// Without sessions they are signed with the client's own keys, which AWS takes longer to check.
        express_sessions: bool;
    }

    /// Signs with these keys.
    pub fn credentials(mut self, credentials: Credentials) -> ClientBuilder {
        self.credentials = Some(CredentialSource::Fixed(credentials));
        self
    }

    /// Gets keys from `provider`: at the first request, before they expire, and when the server calls them expired
    /// or does not know them.
    ///
    /// It runs on a thread of its own, one call at a time, and may block. It holds up no other client.
    pub fn credentials_provider(
        mut self,
        provider: impl Fn() -> Result<Credentials, BoxError> + Send + Sync + 'static,
    ) -> ClientBuilder {
        self.credentials = Some(CredentialSource::Provider(Arc::new(provider)));
        self
    }

    /// As [`credentials_provider`](Self::credentials_provider), for a provider that is async.
    ///
    /// Its future can use the tokio runtime in which this method is called, if there is one.
    pub fn async_credentials_provider<F>(self, provider: impl Fn() -> F + Send + Sync + 'static) -> ClientBuilder
    where
        F: Future<Output = Result<Credentials, BoxError>>,
    {
        let runtime = tokio::runtime::Handle::try_current().ok();
        self.credentials_provider(move || match &runtime {
            Some(runtime) => runtime.block_on(async { provider().await }),
            None => {
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async { provider().await })
            }
        })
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

    /// Makes this a tenant of the ring threads, sockets and memory of `other`, which is cheap.
    ///
    /// Tenants of one endpoint also share its connections, TLS set-up, limit on requests and budget of retries, if they
    /// have the same proxy, CA bundle, resolver and settings for connecting. [`weight`](Self::weight),
    /// [`concurrency`](Self::concurrency) and [`max_bandwidth`](Self::max_bandwidth) are each tenant's own. Nothing
    /// else is inherited, not even the endpoint or the keys. The threads, driver, NICs, connections, self-tuning and
    /// memory limit cannot be set.
    pub fn share_with(mut self, other: &Client) -> ClientBuilder {
        self.shared = Some(Arc::clone(&other.tenant.engine));
        self
    }

    #[cfg(feature = "object_store")]
    pub(crate) fn dual_stack(self, dual_stack: bool) -> ClientBuilder {
        ClientBuilder { dual_stack, ..self }
    }

    #[cfg(feature = "object_store")]
    pub(crate) fn host_defaults(self, with_variables: bool) -> ClientBuilder {
        ClientBuilder { host_defaults: Some(with_variables), ..self }
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("profile", &self.profile)
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}

//! Makes a client of its settings.

use super::Client;
use super::builder::ClientBuilder;
use super::defaults::{self, within};
use super::environment::{self, Environment, Lookup};
use crate::endpoint::{CredentialSource, NetworkSettings, Paths, Proxies, Roots};
use crate::engine::Tenant;
use crate::engine::connection::{Sender, SenderSettings};
use crate::engine::job::{Engine, EngineSettings, TenantSettings, Tuning};
use crate::protocol::s3::address::{Endpoint, check_region};
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::protocol::s3::placement::Rules;
use crate::protocol::s3::put::Integrity;
use crate::{Error, ErrorKind, Result};
use objring_runtime::TaskError;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_PART_BYTES: u64 = 8 << 20;
/// Enough for 30,000 requests a second at 30 ms.
const TUNED_CONCURRENCY: usize = 1024;
const FIXED_CONCURRENCY: usize = 256;
const DURATIONS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);

impl ClientBuilder {
    /// Reads the config files and certificates, and starts the ring threads. It makes no request.
    pub fn build(self) -> Result<Client> {
        let environment = match self.host_defaults {
            _ if self.reads_environment() => load_environment(self.profile.as_deref())?,
            #[cfg(feature = "object_store")]
            Some(with_variables) => Environment::of_host(with_variables)?,
            _ => Environment::default(),
        };
        let (settings, network) = self.sender_settings(&environment)?;
        let engine = self.engine(settings.endpoints.len())?;
        let endpoint = engine.endpoint(&settings.endpoints, settings.region.name(), network)?;
        let is_tenant = self.shared.is_some();
        let own_rate_limit = if is_tenant { self.nics.rate_limit(engine.rate_limit.as_deref())? } else { None };
        let rate_limit = own_rate_limit.or(engine.rate_limit.clone());
        let max_attempts = self.max_attempts.or(environment.max_attempts.filter(|_| self.retry_for.is_none()));
        let retry_for = |time| within("the time to retry for", time, Duration::ZERO..=*DURATIONS.end());
        let tuning = Tuning {
            part_size: self.checked_part_size(engine.scheduler.memory_limit())?,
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
            hedging: self.hedging.unwrap_or(true) && rate_limit.is_none(),
            gpu_staging: self.gpu_staging.unwrap_or(true),
            probe_server: self.probe_server.unwrap_or(true),
            direct_io: self.direct_io.unwrap_or(false),
        };
        let requests_max = self.concurrency.filter(|_| is_tenant);
        let requests_max = requests_max.map(|count| within("the concurrency", count, 1..=1_000_000)).transpose()?;
        let weight = within("the weight", self.weight.unwrap_or(1), 1..=1000)?;
        let paths = Paths::new(
            Arc::clone(&engine.nics),
            engine.handles(),
            &settings.endpoints,
            rate_limit,
            self.nics.chunk_size()?,
        );
        let sender = Arc::new(Sender::new(settings, Arc::clone(&endpoint.network), Arc::clone(&engine.pool), paths)?);
        let rdma = self.rdma.open(sender.endpoint(), &sender, &engine.nics, self.reads_environment())?;
        let tenant = Tenant::new(engine, endpoint, sender, rdma, TenantSettings { tuning, weight, requests_max });
        Ok(Client { tenant: Arc::new(tenant) })
    }

    /// Sizes the client for one of `count` processes that work side by side, such as a data loader's workers.
    ///
    /// It gets that share of the default memory limit, and one thread. Setting either, before or after, wins.
    ///
    /// ```
    /// let whole = objring::Client::builder().anonymous().build()?.snapshot();
    /// let share = objring::Client::builder().anonymous().one_of_workers(2).build()?.snapshot();
    /// assert_eq!((share.rings.len(), share.memory_limit), (1, whole.memory_limit / 2));
    /// # Ok::<(), objring::Error>(())
    /// ```
    pub fn one_of_workers(mut self, count: usize) -> ClientBuilder {
        self.memory_limit.get_or_insert(defaults::memory_limit(self.ranks().saturating_mul(count.max(1))));
        self.threads.get_or_insert(1);
        self
    }

    fn ranks(&self) -> usize {
        if self.reads_environment() { environment::ranks_on_this_node() } else { 1 }
    }

    fn reads_environment(&self) -> bool {
        self.read_environment || self.profile.is_some()
    }

    fn sender_settings(&self, environment: &Environment) -> Result<(SenderSettings, NetworkSettings)> {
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
                vec![Endpoint::Aws { fips, dual_stack: environment.dual_stack || self.dual_stack }]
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
        let network = NetworkSettings {
            proxies,
            resolver: self.resolver.clone(),
            roots: endpoints[0].is_encrypted().then(|| (roots.clone(), roots.changed_at())),
            connect_timeout: duration("the connect timeout", self.connect_timeout, 5)?,
            dns_refresh: duration("the DNS refresh", self.dns_refresh, 30)?,
            connection_max_age: duration("a connection's maximum age", self.connection_max_age, 300)?,
        };
        let stall_timeout = duration("the stall timeout", self.stall_timeout, 20)?;
        let rules = Rules {
            addressing: self.addressing.or(environment.addressing).unwrap_or_default(),
            refuses_other_regions: environment.use_arn_region == Some(false),
            refuses_multi_region: environment.disable_multi_region,
            requester_pays: self.request_payer.unwrap_or(false),
        };
        let uses_sessions = self.express_sessions.unwrap_or(!environment.disable_express_sessions);
        Ok((SenderSettings { endpoints, rules, uses_sessions, region, credentials, stall_timeout }, network))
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
            let counts = self.threads.or(self.connections);
            let limits = self.memory_limit.is_some() || self.self_tuning.is_some() || self.nics.concerns_threads();
            if counts.is_some() || self.driver.is_some() || limits {
                return Err(Error::invalid(
                    "a client that shares threads cannot set its own threads, driver, NICs, connections, tuning or memory limit",
                ));
            }
            return if shared.process.has_forked() { Err(TaskError::Forked.into()) } else { Ok(Arc::clone(shared)) };
        }
        let (nics, rate_limit) = (self.nics.find()?, self.nics.rate_limit(None)?);
        let ranks = self.ranks();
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

#[cfg(feature = "aws-config")]
fn load_environment(profile: Option<&str>) -> Result<Environment> {
    Environment::read(Lookup(&super::aws::Files::read()?.select(profile)?))
}

#[cfg(not(feature = "aws-config"))]
fn load_environment(profile: Option<&str>) -> Result<Environment> {
    match profile {
        Some(_) => Err(Error::invalid("a profile needs objring's aws-config feature")),
        None => Environment::read(Lookup::VARIABLES),
    }
}

//! The credential chain after the keys in variables: it reads the files, and carries out the plan that they give.
//!
//! All of it runs on a helper thread. It keeps no keys or files between loads, so rewritten ones are seen.

use super::connector::http_client;
use super::files::{Files, Profile};
use super::metadata::Metadata;
use super::plan::{Plan, Scope, Source};
use super::services::Services;
use super::{one_line, process, unlogged};
use crate::client::environment::Lookup;
use crate::endpoint::{CredentialSource, FirstRegion, Proxies, Roots};
use crate::protocol::s3::address::check_region;
use crate::{BoxError, Credentials};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// One load runs at a time, so one that never ended would block all later ones.
const CHAIN_TIMEOUT: Duration = Duration::from_secs(55);

pub(crate) struct Chain {
    pub(crate) reads_files: bool,
    /// As named in code.
    pub(crate) profile: Option<String>,
    /// The region of STS, unless the instance names one.
    pub(crate) region: String,
    /// Holds `None` from the start if the instance is not to be asked.
    pub(crate) instance_region: OnceLock<Option<String>>,
    pub(crate) is_aws: bool,
    /// Whether the client takes its keys from here.
    pub(crate) signs: bool,
    pub(crate) fips: bool,
    pub(crate) roots: Roots,
    pub(crate) proxies: Proxies,
}

impl Chain {
    pub(crate) fn source(self: Arc<Self>) -> CredentialSource {
        CredentialSource::Provider(Arc::new(move || self.with_profile(async |profile| self.keys(profile).await)))
    }

    pub(crate) fn first_region(self: &Arc<Self>) -> FirstRegion {
        if self.instance_region.get().is_some() {
            return FirstRegion::stated(self.region.clone());
        }
        let chain = Arc::clone(self);
        let lookup = move || chain.with_profile(async |profile| Ok(chain.instance_region(profile).await)).ok()?;
        FirstRegion::looked_up(self.region.clone(), lookup)
    }

    fn with_profile<T>(&self, work: impl AsyncFnOnce(Profile<'_>) -> Result<T, BoxError>) -> Result<T, BoxError> {
        let files = if self.reads_files { Files::read()? } else { Files::default() };
        let profile = if self.reads_files { files.select(self.profile.as_deref())? } else { files.default_profile() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = unlogged(|| runtime.block_on(async { tokio::time::timeout(CHAIN_TIMEOUT, work(profile)).await }));
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        outcome.map_err(|_| format!("the AWS credential chain gave no answer within {CHAIN_TIMEOUT:?}"))?
    }

    fn plan(&self, profile: Profile<'_>) -> Result<Plan, BoxError> {
        let with_files = if self.profile.is_some() { Scope::Files } else { Scope::Everything };
        Plan::make(profile, if self.reads_files { with_files } else { Scope::Variables })
    }

    async fn keys(&self, profile: Profile<'_>) -> Result<Credentials, BoxError> {
        let Plan { origin, source, roles } = self.plan(profile)?;
        let follow = async {
            let mut keys = match source {
                Source::Keys(keys) => keys,
                Source::Process(line) => process::run(&line).await?,
                Source::WebIdentity { token_file, role } => {
                    self.services(&profile).await?.web_identity(&role, &token_file).await?
                }
                Source::SingleSignOn(sign_on) => self.services(&profile).await?.single_sign_on(&sign_on).await?,
                Source::Container => self.metadata(&profile)?.container_keys().await?,
                Source::InstanceMetadata => self.metadata(&profile)?.instance_keys().await?,
            };
            for role in &roles {
                keys = self.services(&profile).await?.assume(role, keys.checked()?).await?;
            }
            // Later, nothing knows where the keys came from.
            Ok::<_, BoxError>(keys.checked()?)
        };
        follow.await.map_err(|error| format!("{origin}: {}", one_line(&*error)).into())
    }

    async fn services<'a>(&self, profile: &'a Profile<'_>) -> Result<Services<'a>, BoxError> {
        Ok(Services {
            settings: Lookup(profile),
            shared_endpoint: self.reads_files,
            region: self.instance_region(*profile).await.unwrap_or_else(|| self.region.clone()),
            fips: self.fips,
            http: http_client(&self.roots, self.proxies.clone())?,
        })
    }

    fn metadata<'a>(&self, profile: &'a Profile<'_>) -> Result<Metadata<'a>, BoxError> {
        Ok(Metadata { settings: Lookup(profile), http: http_client(&self.roots, Proxies::default())? })
    }

    /// Off EC2 the question costs a second, so a client of another store needs a reason to expect an answer.
    async fn instance_region(&self, profile: Profile<'_>) -> Option<String> {
        if let Some(known) = self.instance_region.get() {
            return known.clone();
        }
        let metadata = self.metadata(&profile).ok()?;
        let gives_keys =
            || self.signs && matches!(self.plan(profile), Ok(Plan { source: Source::InstanceMetadata, .. }));
        let found = match self.is_aws || metadata.has_address() || gives_keys() {
            true => metadata.region().await.ok().and_then(|region| check_region(&region).ok()),
            false => None,
        };
        self.instance_region.get_or_init(|| found).clone()
    }
}

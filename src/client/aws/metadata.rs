//! What the container or the instance says of itself: its keys, and the instance's region.

use super::plan::CONTAINER_URIS;
use crate::client::environment::{Lookup, variable};
use crate::{BoxError, Credentials};
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use std::time::Duration;

const ADDRESS: &str = "ec2_metadata_service_endpoint";
const IPV4: &str = "http://169.254.169.254";
const IPV6: &str = "http://[fd00:ec2::254]";

pub(super) struct Metadata<'a> {
    pub(super) settings: Lookup<'a>,
    /// One with no proxy.
    pub(super) http: SharedHttpClient,
}

impl Metadata<'_> {
    pub(super) async fn container_keys(&self) -> Result<Credentials, BoxError> {
        // The library reads these variables itself, and would use an empty one as a value.
        let is_empty = |name: &&str| std::env::var_os(name).is_some() && variable(name).is_none();
        if let Some(name) = [CONTAINER_URIS[0], "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"].into_iter().find(is_empty) {
            return Err(format!("{name} is empty: unset it").into());
        }
        ask(EcsCredentialsProvider::builder().configure(&self.config()).build()).await
    }

    pub(super) async fn instance_keys(&self) -> Result<Credentials, BoxError> {
        let provider = imds::credentials::ImdsCredentialsProvider::builder().configure(&self.config());
        ask(provider.imds_client(self.instance(4)?).build()).await
    }

    pub(super) async fn region(&self) -> Result<String, BoxError> {
        let zone = self.instance(1)?.get("/latest/meta-data/placement/availability-zone/").await?;
        // A region ends with its number, in `eu-west-1a` and in the local zone `us-west-2-lax-1a`.
        let zone = zone.as_ref();
        let suffix =
            zone.trim_start_matches(|c: char| !c.is_ascii_digit()).trim_start_matches(|c: char| c.is_ascii_digit());
        Ok(zone[..zone.len() - suffix.len()].to_owned())
    }

    pub(super) fn has_address(&self) -> bool {
        matches!(self.settings.text(ADDRESS), Ok(Some(_)))
    }

    fn instance(&self, usual_attempts: u32) -> Result<imds::Client, BoxError> {
        if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err("it is turned off by AWS_EC2_METADATA_DISABLED".into());
        }
        let settings = self.settings;
        let by_mode = |mode: &str| (mode == "ipv4").then_some(IPV4).or((mode == "ipv6").then_some(IPV6));
        let usual = if settings.switch("imds_use_ipv6")? { IPV6 } else { IPV4 };
        let usual = settings.parsed("ec2_metadata_service_endpoint_mode", "IPv4 or IPv6", by_mode)?.unwrap_or(usual);
        let count =
            |key| settings.parsed(key, "from 1 to 65535", |text| text.parse::<u16>().ok().filter(|count| *count > 0));
        let patience = Duration::from_secs(count("metadata_service_timeout")?.unwrap_or(1).into());
        let client = imds::Client::builder().configure(&self.config());
        let client = client.endpoint(settings.text(ADDRESS)?.as_deref().unwrap_or(usual))?;
        let client = client.max_attempts(count("metadata_service_num_attempts")?.map_or(usual_attempts, u32::from));
        Ok(client.connect_timeout(patience).read_timeout(patience).operation_attempt_timeout(4 * patience).build())
    }

    fn config(&self) -> ProviderConfig {
        ProviderConfig::without_region().with_http_client(self.http.clone())
    }
}

async fn ask(provider: impl ProvideCredentials) -> Result<Credentials, BoxError> {
    let found = provider.provide_credentials().await?;
    let keys = Credentials::new(found.access_key_id(), found.secret_access_key());
    Ok(found
        .expiry()
        .into_iter()
        .fold(keys.session_token(found.session_token().unwrap_or_default()), Credentials::expires_at))
}

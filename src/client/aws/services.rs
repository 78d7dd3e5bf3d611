//! Keys from STS and from single sign-on.

use super::ini;
use super::plan::{Role, SignOn};
use crate::client::environment::Lookup;
use crate::{BoxError, Credentials};
use aws_config::sso::SsoTokenProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::token::ProvideToken;
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use aws_types::sdk_config::{RetryConfig, SharedTimeSource};
use std::time::{Duration, UNIX_EPOCH};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);

/// The library's own providers cannot be told to ignore the endpoints in variables, so the clients are made here.
pub(super) struct Services<'a> {
    pub(super) settings: Lookup<'a>,
    /// Whether `AWS_ENDPOINT_URL` is for every service. To object_store's users it is the S3 server alone.
    pub(super) shared_endpoint: bool,
    pub(super) region: String,
    /// Whether STS is asked at its FIPS host, which the region's name may ask for too.
    pub(super) fips: bool,
    pub(super) http: SharedHttpClient,
}

impl Services<'_> {
    pub(super) async fn assume(&self, role: &Role, keys: Credentials) -> Result<Credentials, BoxError> {
        let Credentials { access_key_id, secret_access_key, session_token, .. } = keys;
        let keys =
            aws_credential_types::Credentials::new(access_key_id, secret_access_key, session_token, None, "source");
        let config = aws_sdk_sts::config::Builder::from(&self.config("sts", &self.region)?).credentials_provider(keys);
        let request = aws_sdk_sts::Client::from_conf(config.build()).assume_role();
        let request = request.role_arn(&role.arn).role_session_name(session_name(role));
        let reply = request.set_external_id(role.external_id.clone()).set_duration_seconds(role.seconds).send().await;
        match reply {
            Ok(reply) => temporary(reply.credentials),
            Err(error) if role.wants_mfa => Err(format!("mfa_serial is not supported: {}", super::one_line(&error)))?,
            Err(error) => Err(error)?,
        }
    }

    pub(super) async fn web_identity(&self, role: &Role, token_file: &str) -> Result<Credentials, BoxError> {
        let request = aws_sdk_sts::Client::new(&self.config("sts", &self.region)?).assume_role_with_web_identity();
        let request = request.role_arn(&role.arn).role_session_name(session_name(role));
        temporary(request.web_identity_token(ini::read_text(token_file.as_ref())?).send().await?.credentials)
    }

    pub(super) async fn single_sign_on(&self, sign_on: &SignOn) -> Result<Credentials, BoxError> {
        let SignOn { session, start_url, region, account, role } = sign_on;
        let tokens = SsoTokenProvider::builder().configure(&self.config("sso_oidc", region)?);
        // With no session, `aws sso login` files the token under the URL.
        let tokens = tokens.session_name(session.as_ref().unwrap_or(start_url)).start_url(start_url);
        let token = tokens.region(Region::new(region.clone())).build().await.provide_token().await;
        let token = token.map_err(|error| format!("run `aws sso login`: {}", super::one_line(&error)))?;
        let request = aws_sdk_sso::Client::new(&self.config("sso", region)?).get_role_credentials();
        let reply = request.account_id(account).role_name(role).access_token(token.token()).send().await?;
        let keys = reply.role_credentials.ok_or("single sign-on gave no keys")?;
        let (id, secret) = keys.access_key_id.zip(keys.secret_access_key).ok_or("single sign-on gave no keys")?;
        let expiry = u64::try_from(keys.expiration).ok().filter(|milliseconds| *milliseconds > 0);
        let expiry = expiry.and_then(|milliseconds| UNIX_EPOCH.checked_add(Duration::from_millis(milliseconds)));
        let keys = Credentials::new(id, secret).session_token(keys.session_token.unwrap_or_default());
        Ok(expiry.into_iter().fold(keys, Credentials::expires_at))
    }

    fn config(&self, service: &str, region: &str) -> Result<SdkConfig, BoxError> {
        let config = SdkConfig::builder().behavior_version(BehaviorVersion::latest()).http_client(self.http.clone());
        let config = config.region(Region::new(region.to_owned())).time_source(SharedTimeSource::default());
        let config = config.timeout_config(TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build());
        let config = config.retry_config(RetryConfig::standard());
        let fips = if service == "sts" { self.fips } else { self.settings.switch("use_fips_endpoint")? };
        // The library refuses either switch beside a URL, where the AWS CLI ignores it.
        let config = match self.settings.endpoint(service, self.shared_endpoint)? {
            Some(url) => config.endpoint_url(url),
            None => config.use_fips(fips).use_dual_stack(self.settings.switch("use_dualstack_endpoint")?),
        };
        Ok(config.build())
    }
}

fn session_name(role: &Role) -> String {
    role.session_name.clone().unwrap_or_else(|| format!("objring-{}", std::process::id()))
}

fn temporary(keys: Option<aws_sdk_sts::types::Credentials>) -> Result<Credentials, BoxError> {
    let keys = keys.ok_or("STS gave no keys")?;
    let credentials = Credentials::new(keys.access_key_id, keys.secret_access_key).session_token(keys.session_token);
    Ok(credentials.expires_at(keys.expiration.try_into()?))
}

//! The builder, with the methods and option names of object_store's own.

use super::error::generic;
use super::options::{Options, name_of};
use super::policy::Policy;
use super::{AmazonS3, client_options, connect, url};
use crate::{ClientBuilder, Location};
use object_store::aws::{AmazonS3ConfigKey, AwsCredentialProvider, Checksum, S3ConditionalPut, S3CopyIfNotExists};
use object_store::{ClientOptions, Result, RetryConfig};
use std::fmt;
use std::sync::Arc;

/// The settings of an [`AmazonS3`], under the names that `object_store::aws::AmazonS3Builder` has for them.
///
/// [`build`](Self::build) refuses an option that objring cannot honour, as `NotSupported` and by its name.
/// With no keys, it signs as the web identity, the container or the instance. It reads no config file.
#[derive(Clone, Default)]
#[must_use = "call `build`"]
pub struct AmazonS3Builder {
    options: Options,
    url: Option<String>,
    provider: Option<AwsCredentialProvider>,
    retry: Option<RetryConfig>,
    client_options: ClientOptions,
    client: ClientBuilder,
    reads_variables: bool,
}

/// Declares a method for each option, which stores its argument as text.
macro_rules! option_setters {
    ($($method:ident: $argument:ty => $name:literal, $to_text:path;)*) => {$(
        #[doc = concat!("Sets the option `", $name, "`.")]
        pub fn $method(self, value: $argument) -> AmazonS3Builder {
            self.with($name, $to_text(value))
        }
    )*};
}

impl AmazonS3Builder {
    /// Starts with no option set.
    pub fn new() -> AmazonS3Builder {
        AmazonS3Builder::default()
    }

    /// Starts from the `AWS_` variables that name an option, such as `AWS_ENDPOINT` and `AWS_ALLOW_HTTP`.
    ///
    /// `AWS_REQUEST_CHECKSUM_CALCULATION` and `AWS_RESPONSE_CHECKSUM_VALIDATION` apply too.
    pub fn from_env() -> AmazonS3Builder {
        let mut builder = AmazonS3Builder { reads_variables: true, ..AmazonS3Builder::new() };
        for (name, value) in std::env::vars_os() {
            let key = name.to_str().filter(|name| name.starts_with("AWS_")).map(str::to_ascii_lowercase);
            let value = value.to_str().filter(|value| !value.trim().is_empty());
            if let Some((Ok(key), value)) = key.map(|key| key.parse()).zip(value) {
                builder = builder.with_config(key, value);
            }
        }
        builder
    }

    /// Sets any option. A key parses from each of its names: `"aws_region".parse()?`.
    pub fn with_config(self, key: AmazonS3ConfigKey, value: impl Into<String>) -> AmazonS3Builder {
        self.with(name_of(&key), value.into())
    }

    /// The text that an option was set to.
    pub fn get_config_value(&self, key: &AmazonS3ConfigKey) -> Option<String> {
        match name_of(key) {
            "region" | "default_region" => self.options.get("region").or(self.options.get("default_region")),
            name => self.options.get(name),
        }
        .map(str::to_owned)
    }

    /// Takes the bucket from `s3://bucket`, or that and the region from an `https` URL of AWS or R2.
    pub fn with_url(mut self, url: impl Into<String>) -> AmazonS3Builder {
        self.url = Some(url.into());
        self
    }

    /// Gets keys from `provider`: every 30 s while they are in use, and when the server calls them expired.
    pub fn with_credentials(mut self, provider: AwsCredentialProvider) -> AmazonS3Builder {
        self.provider = Some(provider);
        self
    }

    /// Takes what can be read back of `options`: its named settings, default headers and content types.
    ///
    /// A setting that has its default leaves the same option of this builder alone. Hints for the pool of connections
    /// and for HTTP/2 are ignored, and whatever else cannot be honoured is refused by [`build`](Self::build).
    pub fn with_client_options(mut self, options: ClientOptions) -> AmazonS3Builder {
        client_options::copy_into(&mut self.options, &options);
        self.client_options = options;
        self
    }

    /// Gives up on a request after `max_retries` or `retry_timeout`, whichever comes first.
    ///
    /// `backoff` is ignored: objring times its own pauses.
    pub fn with_retry(mut self, retry: RetryConfig) -> AmazonS3Builder {
        self.retry = Some(retry);
        self
    }

    /// Starts from objring's own settings, such as its threads and limits. The options override them.
    ///
    /// With its own threads, driver, NICs, connections, concurrency, tuning, bandwidth or memory limit, the store
    /// shares nothing with the process's other stores.
    pub fn with_client(mut self, client: ClientBuilder) -> AmazonS3Builder {
        self.client = client;
        self
    }

    option_setters! {
        with_bucket_name: impl Into<String> => "bucket", Into::into;
        with_region: impl Into<String> => "region", Into::into;
        with_endpoint: impl Into<String> => "endpoint", Into::into;
        with_access_key_id: impl Into<String> => "access_key_id", Into::into;
        with_secret_access_key: impl Into<String> => "secret_access_key", Into::into;
        with_token: impl Into<String> => "session_token", Into::into;
        with_proxy_url: impl Into<String> => "proxy_url", Into::into;
        with_proxy_excludes: impl Into<String> => "proxy_excludes", Into::into;
        with_allow_http: bool => "allow_http", shown;
        with_virtual_hosted_style_request: bool => "virtual_hosted_style_request", shown;
        with_use_dualstack_endpoint: bool => "use_dualstack_endpoint", shown;
        with_unsigned_payload: bool => "unsigned_payload", shown;
        with_skip_signature: bool => "skip_signature", shown;
        with_disable_tagging: bool => "disable_tagging", shown;
        with_disable_bulk_delete: bool => "disable_bulk_delete", shown;
        with_request_payer: bool => "request_payer", shown;
        with_s3_express: bool => "s3_express", shown;
        with_bucket_key: bool => "sse_bucket_key_enabled", shown;
        with_checksum_algorithm: Checksum => "checksum_algorithm", shown;
        with_conditional_put: S3ConditionalPut => "conditional_put", shown;
        with_copy_if_not_exists: S3CopyIfNotExists => "copy_if_not_exists", shown;
    }

    /// Encrypts new objects with this KMS key.
    pub fn with_sse_kms_encryption(self, key_id: impl Into<String>) -> AmazonS3Builder {
        self.with("server_side_encryption", shown("aws:kms")).with("sse_kms_key_id", key_id.into())
    }

    /// Encrypts new objects twice with this KMS key.
    pub fn with_dsse_kms_encryption(self, key_id: impl Into<String>) -> AmazonS3Builder {
        self.with("server_side_encryption", shown("aws:kms:dsse")).with("sse_kms_key_id", key_id.into())
    }

    /// Has the server encrypt and decrypt with this key of yours: 32 bytes, in base64.
    pub fn with_ssec_encryption(self, key: impl Into<String>) -> AmazonS3Builder {
        self.with("server_side_encryption", shown("sse-c")).with("sse_customer_key_base64", key.into())
    }

    /// Checks the options. It makes no request.
    ///
    /// A process's stores share ring threads and one memory limit, which start with the first and end with the last.
    pub fn build(self) -> Result<AmazonS3> {
        let AmazonS3Builder { mut options, url, provider, retry, client_options, client, reads_variables } = self;
        url.map_or(Ok(()), |url| url::apply(url.trim(), &mut options))?;
        let bucket = options.text("bucket").ok_or_else(|| generic("no bucket: give its name or its URL"))?;
        let bucket = Location::new(&bucket, "").map_err(generic)?;
        client_options::refuse_what_has_no_name(&client_options)?;
        let policy = Arc::new(Policy::take(&mut options, client_options)?);
        let client = connect::with_address(client.host_defaults(reads_variables), &mut options, &bucket)?;
        let client = connect::with_network(connect::with_retry(client, retry), &mut options)?;
        let client = connect::with_identity(connect::with_payer(client, &mut options)?, &mut options, provider)?;
        options.refuse_the_rest()?;
        Ok(AmazonS3 { client: client.build_on_shared_threads().map_err(generic)?, bucket, policy })
    }

    fn with(mut self, name: &str, value: String) -> AmazonS3Builder {
        self.options.set(name, value);
        self
    }
}

fn shown(value: impl fmt::Display) -> String {
    value.to_string()
}

/// Shows no value, since some are secrets.
impl fmt::Debug for AmazonS3Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&String> = self.options.names().collect();
        f.debug_struct("AmazonS3Builder").field("options", &names).finish_non_exhaustive()
    }
}

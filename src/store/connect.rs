//! The options that shape the client: where it connects, how long it waits, and whom it signs as.

use super::error::generic;
use super::options::{Options, refusal};
use crate::{Addressing, BoxError, ClientBuilder, Credentials, Location};
use object_store::aws::AwsCredentialProvider;
use object_store::{Result, RetryConfig};
use std::time::{Duration, SystemTime};

/// A provider does not say when its keys expire, so it is asked again after half of this.
const PROVIDED_LIFE: Duration = Duration::from_secs(60);

/// The most that a client takes. More means "for ever".
const RETRIES_MAX: usize = 999;
const RETRY_TIME_MAX: Duration = Duration::from_secs(365 * 24 * 3600);

/// Options that the credential chain takes only from a variable, and that variable.
const CHAIN_VARIABLES: &[(&str, &str)] = &[
    ("container_authorization_token_file", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("container_credentials_full_uri", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    ("container_credentials_relative_uri", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
    ("endpoint_url_sts", "AWS_ENDPOINT_URL_STS"),
    ("metadata_endpoint", "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
    ("role_arn", "AWS_ROLE_ARN"),
    ("role_session_name", "AWS_ROLE_SESSION_NAME"),
    ("web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE"),
];

pub(super) fn with_address(client: ClientBuilder, options: &mut Options, bucket: &Location) -> Result<ClientBuilder> {
    // The client knows a directory bucket by its name, so the switch only has to agree with that.
    if options.is_on("s3_express")? && !bucket.is_directory_bucket() {
        return Err(generic("the option s3_express needs a directory bucket, whose name ends in --ZONE--x-s3"));
    }
    let region = options.text("region").or(options.text("default_region"));
    let mut client = client.dual_stack(options.is_on("use_dualstack_endpoint")?);
    let (hosted, allow_http) = (options.switch("virtual_hosted_style_request")?, options.is_on("allow_http")?);
    match options.text("endpoint_url_s3").or(options.text("endpoint")) {
        Some(url) if url.to_ascii_lowercase().contains("http://") && !allow_http => {
            return Err(generic("the endpoint is not encrypted: set the option allow_http (AWS_ALLOW_HTTP) to use it"));
        }
        Some(url) if hosted == Some(true) => client = client.endpoint(without_bucket(&url, bucket.bucket())?),
        Some(url) => client = client.endpoint(url).addressing(Addressing::Path),
        // On AWS, a directory bucket is always in the host.
        None if bucket.is_directory_bucket() => return Ok(set(client, region, ClientBuilder::region)),
        None => {}
    }
    let addressing = hosted.map(|hosted| if hosted { Addressing::VirtualHost } else { Addressing::Path });
    Ok(set(set(client, addressing, ClientBuilder::addressing), region, ClientBuilder::region))
}

/// object_store wants the bucket in such an endpoint, and the client puts it there by itself.
fn without_bucket(url: &str, bucket: &str) -> Result<String> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let parent = rest.split_at_checked(bucket.len()).filter(|(label, _)| label.eq_ignore_ascii_case(bucket));
    match parent.and_then(|(_, parent)| parent.strip_prefix('.')) {
        Some(parent) => Ok(format!("{scheme}://{parent}")),
        None => Err(refusal("virtual_hosted_style_request", "the endpoint's host must start with the bucket's name")),
    }
}

pub(super) fn with_network(mut client: ClientBuilder, options: &mut Options) -> Result<ClientBuilder> {
    if let (Some(url), excluded) = (options.text("proxy_url"), options.text("proxy_excludes")) {
        client = client.proxy(url, excluded.unwrap_or_default());
    }
    client = set(client, options.duration("connect_timeout")?, ClientBuilder::connect_timeout);
    // object_store's `timeout` ends one request, which is then retried or resumed. It is no deadline for the call.
    let silence = [options.duration("read_timeout")?, options.duration("timeout")?].into_iter().flatten().min();
    client = set(client, silence, ClientBuilder::stall_timeout);
    client = set(client, options.switch("unsigned_payload")?.map(|unsigned| !unsigned), ClientBuilder::sign_payloads);
    Ok(set(
        client,
        options.choice("checksum_algorithm", &["crc64nvme"])?.map(|_| true),
        ClientBuilder::upload_checksums,
    ))
}

pub(super) fn with_retry(client: ClientBuilder, retry: Option<RetryConfig>) -> ClientBuilder {
    let Some(RetryConfig { max_retries, retry_timeout, .. }) = retry else { return client };
    client.max_attempts(max_retries.min(RETRIES_MAX) as u32 + 1).retry_for(retry_timeout.min(RETRY_TIME_MAX))
}

pub(super) fn with_payer(client: ClientBuilder, options: &mut Options) -> Result<ClientBuilder> {
    // The AWS CLI's word for it is `requester`.
    if options.get("request_payer").is_some_and(|text| text.trim().eq_ignore_ascii_case("requester")) {
        options.set("request_payer", true.to_string());
    }
    Ok(set(client, options.switch("request_payer")?, ClientBuilder::request_payer))
}

pub(super) fn with_identity(
    client: ClientBuilder,
    options: &mut Options,
    provider: Option<AwsCredentialProvider>,
) -> Result<ClientBuilder> {
    let (id, secret) = (options.text("access_key_id"), options.text("secret_access_key"));
    let token = options.text("session_token").unwrap_or_default();
    let mut unheeded = None;
    for (name, variable) in CHAIN_VARIABLES {
        if options.text(name).is_some_and(|value| value != std::env::var(variable).unwrap_or_default().trim()) {
            unheeded = Some(refusal(name, &format!("set the variable {variable} instead")));
        }
    }
    if options.is_on("imdsv1_fallback")? {
        unheeded = Some(refusal("imdsv1_fallback", "it can only be false"));
    }
    match (options.is_on("skip_signature")?, provider, id, secret) {
        (true, ..) => Ok(client.anonymous()),
        (_, Some(provider), ..) => Ok(client.credentials_provider(move || ask(&provider))),
        (.., Some(id), Some(secret)) => Ok(client.credentials(Credentials::new(id, secret).session_token(token))),
        // The chain's options matter only where the chain is used.
        (.., None, None) => unheeded.map_or(Ok(client), Err),
        _ => Err(generic("only one of the options access_key_id and secret_access_key is set")),
    }
}

/// Runs on a helper thread, which is outside the caller's runtime.
fn ask(provider: &AwsCredentialProvider) -> Result<Credentials, BoxError> {
    let keys =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(provider.get_credential())?;
    let credentials = Credentials::new(&keys.key_id, &keys.secret_key).expires_at(SystemTime::now() + PROVIDED_LIFE);
    Ok(credentials.session_token(keys.token.as_deref().unwrap_or_default()))
}

fn set<T>(
    client: ClientBuilder,
    value: Option<T>,
    setter: impl Fn(ClientBuilder, T) -> ClientBuilder,
) -> ClientBuilder {
    value.into_iter().fold(client, setter)
}

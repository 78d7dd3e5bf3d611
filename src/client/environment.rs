//! The settings that come from outside the program.

use crate::s3::address::Addressing;
use crate::transport::CredentialSource;
use crate::{Credentials, Error, Result};
use std::path::PathBuf;

/// What the variables and config files say. Settings made in code come first.
#[derive(Default)]
pub(super) struct Environment {
    pub(super) endpoint: Option<String>,
    pub(super) region: Option<String>,
    pub(super) ca_bundle: Option<PathBuf>,
    pub(super) addressing: Option<Addressing>,
    pub(super) max_attempts: Option<u32>,
    pub(super) fips: bool,
    pub(super) dual_stack: bool,
    pub(super) credentials: Option<CredentialSource>,
}

#[cfg(feature = "aws-config")]
pub(super) use super::aws::load;

/// Without the `aws-config` feature, only variables are read.
#[cfg(not(feature = "aws-config"))]
pub(super) fn load(profile: Option<&str>) -> Result<Environment> {
    if profile.is_some() {
        return Err(Error::invalid("a profile needs objring's aws-config feature"));
    }
    from_variables()
}

pub(super) fn from_variables() -> Result<Environment> {
    let keys = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
    let token = variable("AWS_SESSION_TOKEN").unwrap_or_default();
    Ok(Environment {
        endpoint: variable("AWS_ENDPOINT_URL_S3")
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .filter(|_| !is_true(variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"))),
        region: variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")),
        ca_bundle: variable("AWS_CA_BUNDLE").map(PathBuf::from),
        addressing: None,
        max_attempts: variable("AWS_MAX_ATTEMPTS").map(|text| parse_max_attempts(&text)).transpose()?,
        fips: is_true(variable("AWS_USE_FIPS_ENDPOINT")),
        dual_stack: is_true(variable("AWS_USE_DUALSTACK_ENDPOINT")),
        credentials: keys
            .map(|(id, secret)| CredentialSource::Fixed(Credentials::new(id, secret).session_token(token))),
    })
}

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn is_true(value: Option<impl AsRef<str>>) -> bool {
    value.is_some_and(|value| value.as_ref().eq_ignore_ascii_case("true"))
}

pub(super) fn parse_max_attempts(text: &str) -> Result<u32> {
    text.parse().map_err(|_| Error::invalid(format!("AWS_MAX_ATTEMPTS or max_attempts is '{text}', not a number")))
}

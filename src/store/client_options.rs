//! Reads object_store's `ClientOptions` back into options.

use super::error::not_supported;
use super::options::Options;
use object_store::ClientConfigKey::{self, *};
use object_store::{ClientOptions, Result};

/// The rest tune a pool of connections or HTTP/2, and change no result.
const HEEDED: &[ClientConfigKey] = &[
    AllowHttp,
    AllowInvalidCertificates,
    ConnectTimeout,
    DefaultContentType,
    Http2Only,
    NoSystemCertificates,
    ProxyCaCertificate,
    ProxyExcludes,
    ProxyUrl,
    RandomizeAddresses,
    ReadTimeout,
    Timeout,
    UserAgent,
];

/// A value that is the default cannot be told from one that was never set, and so sets nothing.
pub(super) fn copy_into(options: &mut Options, given: &ClientOptions) {
    let defaults = ClientOptions::default();
    for key in HEEDED {
        if let Some(value) =
            given.get_config_value(key).filter(|it| Some(it) != defaults.get_config_value(key).as_ref())
        {
            options.set(key.as_ref(), value);
        }
    }
}

pub(super) fn refuse_what_has_no_name(given: &ClientOptions) -> Result<()> {
    // Only `Debug` shows them, and only if another crate has switched on object_store's `reqwest` feature.
    let shown = format!("{given:?}");
    let has_roots = shown.split_once("root_certificates: [").is_some_and(|(_, rest)| !rest.starts_with(']'));
    let (what, instead) = match (has_roots, given.dns_resolver()) {
        (true, _) => ("root certificates", "ca_bundle"),
        (_, Some(_)) => ("DNS resolver", "resolver"),
        _ => return Ok(()),
    };
    let remedy = format!("pass ClientBuilder::{instead} to with_client");
    Err(not_supported(format!("objring cannot honour the {what} of a ClientOptions: {remedy}")))
}

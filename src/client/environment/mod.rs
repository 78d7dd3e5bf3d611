//! The settings that come from outside the program.

mod lookup;

#[cfg(feature = "aws-config")]
pub(super) use lookup::Keys;
pub(super) use lookup::{Lookup, at_home, first_of, variable};

use crate::endpoint::Proxies;
use crate::protocol::s3::address::Addressing;
use crate::{Credentials, Error, ErrorKind, Result};
use std::path::PathBuf;

/// What the variables and, behind them, the config files say. Settings made in code come first.
#[derive(Default)]
pub(super) struct Environment {
    /// A fault here matters only to a client that is given no endpoint in code.
    pub(super) endpoint: Option<Result<String>>,
    pub(super) region: Option<String>,
    pub(super) ca_bundle: Option<PathBuf>,
    pub(super) addressing: Option<Addressing>,
    pub(super) max_attempts: Option<u32>,
    pub(super) fips: bool,
    pub(super) dual_stack: bool,
    pub(super) use_arn_region: Option<bool>,
    pub(super) disable_multi_region: bool,
    pub(super) disable_express_sessions: bool,
    pub(super) upload_checksums: Option<bool>,
    pub(super) verify_downloads: Option<bool>,
    pub(super) proxies: Proxies,
}

impl Environment {
    /// For object_store's builder, which has its own names for the rest.
    #[cfg(feature = "object_store")]
    pub(super) fn of_host(with_variables: bool) -> Result<Environment> {
        match with_variables {
            true => Environment::checksums_and_proxies(Lookup::VARIABLES),
            false => Ok(Environment { proxies: proxies(), ..Environment::default() }),
        }
    }

    pub(super) fn read(settings: Lookup<'_>) -> Result<Environment> {
        let Lookup(profile) = settings;
        let region = first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
        let ca_bundle = settings.text("ca_bundle")?.or_else(|| variable("REQUESTS_CA_BUNDLE"));
        let style = profile.under_s3("addressing_style")?;
        let is_on = |text: String| text.eq_ignore_ascii_case("true");
        let s3_dual_stack = profile.under_s3("use_dualstack_endpoint")?.is_some_and(is_on);
        let use_arn_region = settings.text("s3_use_arn_region")?.or(profile.under_s3("use_arn_region")?);
        let disable_multi_region = variable("AWS_S3_DISABLE_MULTIREGION_ACCESS_POINTS")
            .or(profile.under_s3("s3_disable_multiregion_access_points")?);
        let disable_express_sessions =
            settings.parsed("s3_disable_express_session_auth", "true or false", |text| text.parse().ok())?;
        Ok(Environment {
            endpoint: settings.endpoint("s3", true).transpose(),
            region: region.map_or_else(|| profile.get("region"), |region| Ok(Some(region)))?,
            ca_bundle: ca_bundle.as_deref().map(at_home),
            addressing: style.map(|style| addressing(&style, &profile.to_string())).transpose()?,
            max_attempts: settings.parsed("max_attempts", "a number", |text| text.parse().ok())?,
            fips: settings.switch("use_fips_endpoint")?,
            dual_stack: s3_dual_stack || settings.switch("use_dualstack_endpoint")?,
            use_arn_region: use_arn_region.map(is_on),
            disable_multi_region: disable_multi_region.is_some_and(is_on),
            disable_express_sessions: disable_express_sessions.unwrap_or(false),
            ..Environment::checksums_and_proxies(settings)?
        })
    }

    fn checksums_and_proxies(settings: Lookup<'_>) -> Result<Environment> {
        let wanted = |key: &str| {
            settings.parsed(key, "when_supported or when_required", |text| match text {
                "when_supported" => Some(true),
                "when_required" => Some(false),
                _ => None,
            })
        };
        Ok(Environment {
            upload_checksums: wanted("request_checksum_calculation")?,
            verify_downloads: wanted("response_checksum_validation")?,
            proxies: proxies(),
            ..Environment::default()
        })
    }
}

/// The keys in the variables. An id with no secret is an error, since going on would sign as somebody else.
pub(super) fn keys() -> Result<Option<Credentials>> {
    let Some(id) = variable("AWS_ACCESS_KEY_ID") else { return Ok(None) };
    let lack = || Error::new(ErrorKind::Credentials, "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set");
    let keys = Credentials::new(id, variable("AWS_SECRET_ACCESS_KEY").ok_or_else(lack)?);
    Ok(Some(keys.session_token(first_of(&["AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN"]).unwrap_or_default())))
}

/// How many ranks a launcher has started on this node. The inner launcher comes first, as Slurm may start the others.
pub(super) fn ranks_on_this_node() -> usize {
    let stated = first_of(&[
        "LOCAL_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "MPI_LOCALNRANKS",
        "MV2_COMM_WORLD_LOCAL_SIZE",
        "SLURM_STEP_TASKS_PER_NODE",
    ]);
    // Slurm lists all nodes, as in `4(x3),2`. A default is not worth an error, nor the finding of our own entry.
    let count = |entry: &str| entry.split('(').next()?.trim().parse::<u16>().ok();
    stated.and_then(|list| list.split(',').filter_map(count).max()).map_or(1, |ranks| ranks.max(1).into())
}

fn proxies() -> Proxies {
    // Under CGI, whoever sends the request can set HTTP_PROXY with a header.
    let http =
        variable("http_proxy").or_else(|| variable("HTTP_PROXY").filter(|_| variable("REQUEST_METHOD").is_none()));
    let https = first_of(&["https_proxy", "HTTPS_PROXY"]);
    // Whoever has a SOCKS proxy there, and an HTTP proxy beside it, means the latter for programs that lack SOCKS.
    let is_for_others =
        |url: &str| (http.is_some() || https.is_some()) && url.contains("://") && !Proxies::supports(url);
    let all = first_of(&["all_proxy", "ALL_PROXY"]).filter(|url| !is_for_others(url));
    Proxies::new(http.or(all.clone()), https.or(all), first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default())
}

fn addressing(style: &str, source: &str) -> Result<Addressing> {
    match style.to_ascii_lowercase().as_str() {
        "auto" => Ok(Addressing::Auto),
        "path" => Ok(Addressing::Path),
        "virtual" => Ok(Addressing::VirtualHost),
        _ => Err(Error::invalid(format!("in {source}, addressing_style is '{style:.40}', not auto, path or virtual"))),
    }
}

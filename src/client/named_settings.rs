//! Settings by name and text, for bindings and config files.

use super::{ClientBuilder, RdmaDialect, TransportChoice};
use crate::endpoint::CredentialSource;
use crate::error::{Error, Result};
use crate::protocol::s3::address::Addressing;
use crate::units::{duration, hexadecimal, rate, size};
use objring_runtime::Driver;
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroUsize};
use std::str::FromStr;

type Setter = fn(ClientBuilder, &str) -> Result<ClientBuilder>;

const SETTERS: &[(&str, Setter)] = &[
    ("addressing", |builder, text| Ok(builder.addressing(one_of(ADDRESSING, text)?))),
    ("ca-bundle", |builder, text| Ok(builder.ca_bundle(text))),
    ("call-timeout", |builder, text| Ok(builder.call_timeout(duration(text)?))),
    ("chunk-size", |builder, text| Ok(builder.chunk_size(size(text)?))),
    ("concurrency", |builder, text| Ok(builder.concurrency(count(text)?))),
    ("connect-timeout", |builder, text| Ok(builder.connect_timeout(duration(text)?))),
    ("connections", |builder, text| Ok(builder.connections(count(text)?))),
    ("direct-io", |builder, text| Ok(builder.direct_io(switch(text)?))),
    ("driver", |builder, text| Ok(builder.driver(one_of(DRIVERS, text)?))),
    ("endpoint-url", |builder, text| Ok(builder.endpoint(text))),
    ("max-attempts", |builder, text| Ok(builder.max_attempts(number::<NonZeroU32>(text)?.get()))),
    ("max-bandwidth", |builder, text| Ok(builder.max_bandwidth(rate(text)?))),
    ("memory-limit", |builder, text| Ok(builder.memory_limit(size(text)?))),
    ("nic", |builder, text| Ok(builder.nics(text))),
    ("no-gpu-staging", |builder, text| Ok(builder.gpu_staging(!switch(text)?))),
    ("no-hedging", |builder, text| Ok(builder.hedging(!switch(text)?))),
    ("no-probe", |builder, text| Ok(builder.probe_server(!switch(text)?))),
    ("no-sign-request", |builder, text| Ok(unsigned(builder, switch(text)?))),
    // A flag that is off leaves the default, which depends on `connections`.
    ("no-tuning", |builder, text| Ok(ClientBuilder { self_tuning: switch(text)?.then_some(false), ..builder })),
    ("no-upload-checksums", |builder, text| Ok(builder.upload_checksums(!switch(text)?))),
    ("no-verify-downloads", |builder, text| Ok(builder.verify_downloads(!switch(text)?))),
    ("part-size", |builder, text| Ok(builder.part_size(size(text)?))),
    ("profile", |builder, text| Ok(builder.profile(text))),
    ("rdma-dc-key", |builder, text| Ok(builder.rdma_dc_key(hexadecimal(text)?))),
    ("rdma-device", |builder, text| Ok(builder.rdma_device(text))),
    ("rdma-dialect", |builder, text| Ok(builder.rdma_dialect(one_of(DIALECTS, text)?))),
    ("rdma-gid-index", |builder, text| Ok(builder.rdma_gid_index(number(text)?))),
    ("rdma-min-size", |builder, text| Ok(builder.rdma_min_size(size(text)?))),
    ("rdma-service-level", |builder, text| Ok(builder.rdma_service_level(number(text)?))),
    ("rdma-single-put", |builder, text| Ok(builder.rdma_single_put(switch(text)?))),
    ("rdma-traffic-class", |builder, text| Ok(builder.rdma_traffic_class(number(text)?))),
    ("region", |builder, text| Ok(builder.region(text))),
    ("request-payer", |builder, text| {
        Ok(builder.request_payer(text.eq_ignore_ascii_case("requester") || switch(text)?))
    }),
    ("retry-for", |builder, text| Ok(builder.retry_for(duration(text)?))),
    ("sign-payloads", |builder, text| Ok(builder.sign_payloads(switch(text)?))),
    ("sockets-per-thread", |builder, text| Ok(builder.sockets_per_thread(count(text)?))),
    ("stall-timeout", |builder, text| Ok(builder.stall_timeout(duration(text)?))),
    ("threads", |builder, text| Ok(builder.threads(count(text)?))),
    ("transport", |builder, text| Ok(builder.transport(one_of(TRANSPORTS, text)?))),
];

const ADDRESSING: &[(&str, Addressing)] =
    &[("auto", Addressing::Auto), ("path", Addressing::Path), ("virtual", Addressing::VirtualHost)];
const DRIVERS: &[(&str, Driver)] = &[("auto", Driver::Auto), ("uring", Driver::Uring), ("epoll", Driver::Epoll)];
const TRANSPORTS: &[(&str, TransportChoice)] =
    &[("auto", TransportChoice::Auto), ("tcp", TransportChoice::Tcp), ("rdma", TransportChoice::Rdma)];
const DIALECTS: &[(&str, RdmaDialect)] = &[
    ("auto", RdmaDialect::Auto),
    ("dc", RdmaDialect::Dc),
    ("rc-v2", RdmaDialect::RcV2),
    ("rc-v3", RdmaDialect::RcV3),
    ("v1", RdmaDialect::V1),
];

impl ClientBuilder {
    /// Takes a setting as the command line does: `set("memory-limit", "2G")`.
    ///
    /// The names are those of the global options that concern a client, in any letter case, with `-` or `_`. There are
    /// also `addressing` (`auto`, `path` or `virtual`), `max-attempts`, `connect-timeout`, `call-timeout`,
    /// `rdma-min-size`, `sign-payloads`, `no-gpu-staging`, `no-upload-checksums` and `no-verify-downloads`. A switch
    /// takes `true`, `false`, `1` or `0`, and no text is `true`.
    ///
    /// A name or value that cannot be read is [`InvalidInput`](crate::ErrorKind::InvalidInput). Whether the settings
    /// fit together is for [`build`](Self::build) to say.
    pub fn set(self, name: &str, value: &str) -> Result<ClientBuilder> {
        let plain = name.trim().trim_start_matches("--").to_ascii_lowercase().replace('_', "-");
        // The value is left out, since it may be a secret under a name that another client has.
        let Some((name, setter)) = SETTERS.iter().find(|(known, _)| *known == plain) else {
            return Err(Error::invalid(format!("there is no setting {name:?}; there are {}", names(SETTERS))));
        };
        setter(self, value.trim()).map_err(|error| Error::invalid(format!("{name} cannot be {value:?}: {error}")))
    }
}

fn unsigned(mut builder: ClientBuilder, is_unsigned: bool) -> ClientBuilder {
    if is_unsigned {
        return builder.anonymous();
    }
    builder.credentials.take_if(|source| matches!(source, CredentialSource::Anonymous));
    builder
}

fn switch(text: &str) -> Result<bool> {
    if text.is_empty() {
        Ok(true)
    } else {
        one_of(&[("true", true), ("false", false), ("1", true), ("0", false)], text)
    }
}

fn count(text: &str) -> Result<usize> {
    number(text).map(NonZeroUsize::get)
}

fn number<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|error: T::Err| Error::invalid(error.to_string()))
}

fn one_of<T: Copy>(choices: &[(&str, T)], text: &str) -> Result<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|(_, value)| *value).ok_or_else(|| Error::invalid(format!("it is one of {}", names(choices))))
}

fn names<T>(table: &[(&str, T)]) -> String {
    table.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

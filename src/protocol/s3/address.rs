//! Where a bucket's requests go: the host, and what comes before the key in the path.

use super::encode;
use crate::protocol::http::decimal;
use crate::{Error, Result};
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

/// Where the bucket's name goes in a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addressing {
    /// In the host for AWS and Google, and in the path for any other endpoint.
    #[default]
    Auto,
    /// `https://endpoint/bucket/key`.
    Path,
    /// `https://bucket.endpoint/key`, unless the name cannot be part of that host.
    VirtualHost,
}

/// A scheme, host and port: what a connection is good for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    /// Lower case, and without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Aws { fips: bool, dual_stack: bool },
    Custom { origin: Origin, base_path: String },
}

#[derive(Clone, Debug)]
pub struct Address {
    pub origin: Origin,
    /// The Host header.
    pub authority: String,
    /// Encoded, with no slash at the end.
    base_path: String,
    /// Whether every request to it says that the requester accepts the charges.
    pub requester_pays: bool,
}

impl Endpoint {
    /// One URL, or those of several nodes of one store with commas between them.
    pub fn parse_list(urls: &str) -> Result<Vec<Endpoint>> {
        // A password may hold a comma, and no piece of it must get into a message.
        if urls.contains('@') || urls.split(',').all(|url| url.trim().is_empty()) {
            return Endpoint::parse(urls).map(|endpoint| vec![endpoint]);
        }
        let mut endpoints: Vec<Endpoint> = Vec::new();
        for url in urls.split(',').filter(|url| !url.trim().is_empty()) {
            let endpoint = Endpoint::parse(url)?;
            if endpoints.iter().any(|earlier| earlier.is_encrypted() != endpoint.is_encrypted()) {
                return Err(Error::invalid("the endpoint URLs must all be http, or all https"));
            }
            if endpoints.iter().any(|earlier| earlier.name() == endpoint.name()) {
                return Err(Error::invalid(format!("the endpoint {} is named twice", endpoint.name())));
            }
            if endpoints.len() == ENDPOINTS_MAX {
                return Err(Error::invalid(format!("there are over {ENDPOINTS_MAX} endpoint URLs")));
            }
            endpoints.push(endpoint);
        }
        Ok(endpoints)
    }

    pub fn is_encrypted(&self) -> bool {
        !matches!(self, Endpoint::Custom { origin, .. } if !origin.tls)
    }

    /// Whether this is S3 itself, whose behaviour is documented.
    pub fn is_aws(&self) -> bool {
        !matches!(self, Endpoint::Custom { origin, .. } if !is_aws_s3(&origin.host))
    }

    /// Whether all parts of an upload but the last must have one size, as on Cloudflare's R2.
    pub fn needs_equal_parts(&self) -> bool {
        matches!(self, Endpoint::Custom { origin, .. } if origin.host.ends_with(".r2.cloudflarestorage.com"))
    }

    /// Its host and port.
    pub fn name(&self) -> String {
        match self {
            Endpoint::Aws { .. } => "AWS".to_owned(),
            Endpoint::Custom { origin, .. } => origin.to_string(),
        }
    }

    pub fn parse(url: &str) -> Result<Endpoint> {
        let url = url.trim();
        if url.contains('@') {
            return Err(Error::invalid("the endpoint URL must not hold a user name or password"));
        }
        let refuse = |reason: &str| Error::invalid(format!("the endpoint URL '{url:.200}' {reason}"));
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err(refuse("must start with http:// or https://"));
        }
        let uri: ::http::Uri = url.parse().map_err(|error| refuse(&format!("is malformed: {error}")))?;
        if url.contains(['?', '#']) {
            return Err(refuse("must not have a query or fragment"));
        }
        let origin = Origin::of(&uri).ok_or_else(|| refuse("has no valid host and port"))?;
        Ok(Endpoint::Custom { origin, base_path: encode::typed_path(uri.path().trim_end_matches('/')).to_string() })
    }

    /// The address of an ordinary bucket, or with no name that of the endpoint itself.
    ///
    /// The host is always built here, never taken from a redirect.
    pub fn address(&self, bucket: &str, region: &str, addressing: Addressing) -> Address {
        let root = self.root("s3", "", region);
        let wanted = match addressing {
            Addressing::Auto => hosts_buckets(&root.origin.host),
            named => named == Addressing::VirtualHost,
        };
        match bucket {
            "" => root,
            _ if wanted && can_be_hosted(bucket, &root.origin) => root.with_subdomain(bucket),
            _ => root.with_folder(bucket),
        }
    }

    /// A custom endpoint as it is, and otherwise AWS's `SERVICE[-fips]ZONE[.dualstack].REGION.DOMAIN`.
    pub(super) fn root(&self, service: &str, zone: &str, region: &str) -> Address {
        match self {
            Endpoint::Custom { origin, base_path } => Address::new(origin.clone(), base_path.clone()),
            Endpoint::Aws { fips, dual_stack } => {
                let fips = if *fips { "-fips" } else { "" };
                let stack = if *dual_stack { ".dualstack" } else { "" };
                Address::of_aws(format!("{service}{fips}{zone}{stack}.{region}{}", Partition::of(region).domain))
            }
        }
    }
}

const ENDPOINTS_MAX: usize = 64;

/// A group of AWS's regions that share accounts.
pub(super) struct Partition {
    pub(super) name: &'static str,
    /// How the names of its regions start.
    regions: &'static str,
    pub(super) domain: &'static str,
}

const PARTITIONS: &[Partition] = &[
    Partition { name: "aws-cn", regions: "cn-", domain: ".amazonaws.com.cn" },
    Partition { name: "aws-eusc", regions: "eusc-", domain: ".amazonaws.eu" },
    Partition { name: "aws-iso", regions: "us-iso-", domain: ".c2s.ic.gov" },
    Partition { name: "aws-iso-b", regions: "us-isob-", domain: ".sc2s.sgov.gov" },
    Partition { name: "aws-iso-e", regions: "eu-isoe-", domain: ".cloud.adc-e.uk" },
    Partition { name: "aws-iso-f", regions: "us-isof-", domain: ".csp.hci.ic.gov" },
    Partition { name: "aws-us-gov", regions: "us-gov-", domain: ".amazonaws.com" },
    Partition { name: "aws", regions: "", domain: ".amazonaws.com" },
];

impl Partition {
    pub(super) fn of(region: &str) -> &'static Partition {
        let found = PARTITIONS.iter().find(|partition| region.starts_with(partition.regions));
        found.expect("the last one takes every region")
    }
}

fn hosts_buckets(host: &str) -> bool {
    is_aws_s3(host) || host.ends_with(".googleapis.com")
}

/// Whether this is S3 itself, and not somebody's instance or load balancer in the same domain.
fn is_aws_s3(host: &str) -> bool {
    let names_s3 = |label: &str| label == "s3" || label.starts_with("s3-") || label.starts_with("s3express-");
    let is_s3 = host.split('.').any(names_s3) && !host.contains(".elb.");
    is_s3 && PARTITIONS.iter().any(|partition| host.ends_with(partition.domain))
}

fn can_be_hosted(bucket: &str, origin: &Origin) -> bool {
    // A wildcard certificate covers one label, so under TLS the name can have no dot.
    let legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-') || (byte == b'.' && !origin.tls);
    bucket.len() <= 63 && bucket.bytes().all(legal) && origin.host.parse::<IpAddr>().is_err()
}

/// Checks a region's name, which goes into host names and headers, and may come from a server.
pub fn check_region(region: &str) -> Result<String> {
    let region = region.trim();
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if region.is_empty() || region.len() > 63 || !region.bytes().all(legal) {
        return Err(Error::invalid(format!("'{region:.80}' is not a region name")));
    }
    Ok(region.to_owned())
}

impl Address {
    fn new(origin: Origin, base_path: String) -> Address {
        Address { authority: origin.authority(), origin, base_path, requester_pays: false }
    }

    pub(super) fn of_aws(host: String) -> Address {
        Address::new(Origin { tls: true, host: host.to_ascii_lowercase(), port: 443 }, String::new())
    }

    pub(super) fn with_subdomain(self, name: &str) -> Address {
        let host = format!("{}.{}", name.to_ascii_lowercase(), self.origin.host);
        Address::new(Origin { host, ..self.origin }, self.base_path)
    }

    pub(super) fn with_folder(mut self, name: &str) -> Address {
        self.base_path.extend(std::iter::once("/").chain(encode::component(name)));
        self
    }

    /// The encoded path of `key`, or of the bucket if it is empty.
    pub fn path(&self, key: &str) -> String {
        let mut path = String::new();
        self.push_path(key, &mut path);
        path
    }

    /// Writes the same into an empty string.
    pub fn push_path(&self, key: &str, path: &mut String) {
        path.push_str(&self.base_path);
        if !key.is_empty() || path.is_empty() {
            path.push('/');
        }
        path.extend(encode::path(key));
    }
}

impl Origin {
    pub fn of(uri: &::http::Uri) -> Option<Origin> {
        let tls = uri.scheme_str()?.eq_ignore_ascii_case("https");
        let host = uri.host().filter(|host| !host.is_empty())?;
        // `Uri::port` cannot tell a missing port from one that is out of range.
        let port = match uri.authority()?.as_str().rsplit('@').next()?.strip_prefix(host)? {
            "" if tls => 443,
            "" => 80,
            given => decimal(given.strip_prefix(':')?)?.try_into().ok()?,
        };
        let host = match host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
            Some(inner) => inner.parse::<Ipv6Addr>().is_ok().then_some(inner)?,
            None if host.contains(['[', ']']) => return None,
            None => host,
        };
        Some(Origin { tls, host: host.to_ascii_lowercase(), port })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    /// The host, and the port unless it is the scheme's own.
    fn authority(&self) -> String {
        let full = self.to_string();
        full.strip_suffix(if self.tls { ":443" } else { ":80" }).unwrap_or(&full).to_owned()
    }
}

/// `host:port`.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

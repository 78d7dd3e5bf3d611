//! Which requests go through an HTTP proxy.

use crate::protocol::s3::address::Origin;
use crate::{Error, ErrorKind, Result};
use ::http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// The rules for choosing a proxy.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Proxies {
    http: Option<String>,
    https: Option<String>,
    /// In the form of NO_PROXY.
    bypass: String,
}

pub(crate) struct Proxy {
    pub(crate) origin: Origin,
    pub(crate) authorization: Option<String>,
}

impl Proxies {
    /// A URL that cannot be used is reported by the first request that needs it.
    pub(crate) fn new(http: Option<String>, https: Option<String>, bypass: String) -> Proxies {
        let with_scheme =
            |url: String| if url.contains("://") { url } else { format!("http://{}", url.trim_start_matches("//")) };
        Proxies { http: http.map(with_scheme), https: https.map(with_scheme), bypass }
    }

    /// Sends everything through `url`, except the hosts in `bypass`.
    pub(crate) fn all(url: &str, bypass: &str) -> Result<Proxies> {
        let url = url.trim();
        Proxy::parse(url, ErrorKind::InvalidInput)?;
        Ok(Proxies::new(Some(url.to_owned()), Some(url.to_owned()), bypass.to_owned()))
    }

    pub(crate) fn url_for(&self, target: &Uri) -> Option<&str> {
        let url = if target.scheme_str() == Some("https") { &self.https } else { &self.http }.as_deref()?;
        (!self.is_bypassed_for(target)).then_some(url)
    }

    /// Whether `url` is that of a proxy which can be used.
    pub(crate) fn supports(url: &str) -> bool {
        Proxy::parse(url, ErrorKind::Proxy).is_ok()
    }

    fn is_bypassed_for(&self, target: &Uri) -> bool {
        let port = Origin::of(target).map(|origin| origin.port);
        let entries = self.bypass.split(',').map(|entry| host_and_port(entry.trim()));
        let hosts: Vec<&str> =
            entries.filter(|(_, only)| only.is_none() || *only == port).map(|(host, _)| host).collect();
        // The matcher applies `*` to names only, and would go direct past a proxy's URL that it cannot read.
        hosts.contains(&"*")
            || Matcher::builder().all("proxy.invalid").no(hosts.join(",")).build().intercept(target).is_none()
    }

    pub(crate) fn choose(&self, target: &Origin) -> Result<Option<Proxy>> {
        let uri = format!("{}://{target}", target.scheme()).parse().ok();
        uri.and_then(|uri| self.url_for(&uri)).map(|url| Proxy::parse(url, ErrorKind::Proxy)).transpose()
    }
}

/// An IPv6 address has a port only behind brackets.
fn host_and_port(entry: &str) -> (&str, Option<u16>) {
    let split = entry.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    let (host, port) = split.and_then(|(host, port)| Some((host, Some(port.parse().ok()?)))).unwrap_or((entry, None));
    (host.trim_matches(['[', ']']), port)
}

impl Proxy {
    /// The URL stays out of the message: it may hold a password.
    fn parse(url: &str, failure: ErrorKind) -> Result<Proxy> {
        let parsed = Matcher::builder().all(url).build().intercept(&Uri::from_static("http://any.invalid"));
        let proxy = parsed.filter(|parsed| parsed.uri().scheme_str() == Some("http")).and_then(|parsed| {
            let authorization = parsed.basic_auth().and_then(|value| value.to_str().ok()).map(str::to_owned);
            Some(Proxy { origin: Origin::of(parsed.uri())?, authorization })
        });
        proxy
            .ok_or_else(|| Error::new(failure, "the proxy's URL must have the form http://[user:password@]host[:port]"))
    }
}

//! Which requests go through an HTTP proxy, and the tunnel that TLS needs.

use super::connection::Connection;
use crate::http::{Method, RequestWriter};
use crate::s3::address::Origin;
use crate::{Error, ErrorKind, Result};
use hyper_util::client::proxy::matcher::Matcher;
use std::sync::Arc;
use std::time::Duration;

/// The rules for choosing a proxy, as curl reads them.
#[derive(Clone)]
pub(crate) struct Proxies(Arc<Matcher>);

pub(super) struct Proxy {
    pub(super) origin: Origin,
    pub(super) authorization: Option<String>,
}

impl Proxies {
    pub(crate) fn none() -> Proxies {
        Proxies(Arc::new(Matcher::builder().build()))
    }

    pub(crate) fn from_env() -> Proxies {
        Proxies(Arc::new(Matcher::from_env()))
    }

    /// Sends everything through `url`, except the hosts in `bypass`, a list in the form of NO_PROXY.
    pub(crate) fn all(url: &str, bypass: &str) -> Result<Proxies> {
        let matcher = |bypass: &str| Matcher::builder().all(url.trim().to_owned()).no(bypass.to_owned()).build();
        // The matcher ignores a URL that it cannot read. The URL stays out of the message: it may hold a password.
        match matcher("").intercept(&::http::Uri::from_static("http://any.invalid")) {
            Some(_) => Ok(Proxies(Arc::new(matcher(bypass)))),
            None => Err(Error::invalid("the proxy's URL is malformed")),
        }
    }

    pub(super) fn choose(&self, target: &Origin) -> Result<Option<Proxy>> {
        let uri = format!("{}://{target}", target.scheme()).parse();
        let Some(chosen) = uri.ok().and_then(|uri| self.0.intercept(&uri)) else { return Ok(None) };
        let origin = Origin::of(chosen.uri()).filter(|_| chosen.uri().scheme_str() == Some("http"));
        let origin = origin.ok_or_else(|| Error::new(ErrorKind::Proxy, "only http:// proxies are supported"))?;
        let authorization = chosen.basic_auth().and_then(|value| value.to_str().ok()).map(str::to_owned);
        Ok(Some(Proxy { origin, authorization }))
    }
}

impl Proxy {
    pub(super) async fn open_tunnel(
        &self,
        connection: &mut Connection,
        target: &Origin,
        limit: Duration,
    ) -> Result<()> {
        let target = target.to_string();
        let mut request = RequestWriter::new(Method::Connect, &[&target]);
        request.header("host", &[&target]);
        self.authorization.iter().for_each(|value| request.header("proxy-authorization", &[value]));
        let status = connection.exchange(Method::Connect, [request.finish(0)].into(), limit).await?.status;
        if status < 300 && connection.input.unread().is_empty() {
            return Ok(());
        }
        let message = format!("the proxy {} refused a tunnel to {target}", self.origin);
        let error = Error::new(ErrorKind::Proxy, message).answered(status, None, None);
        Err(if matches!(status, 502..=504) { error.transient() } else { error })
    }
}

//! The HTTP client of the credential chain, with the same roots and proxy rules as the transfers.

use crate::BoxError;
use crate::endpoint::{Proxies, Roots};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_types::sdk_config::SharedAsyncSleep;
use std::fmt;

pub(super) fn http_client(roots: &Roots, proxies: Proxies) -> Result<SharedHttpClient, BoxError> {
    let trusted = match roots {
        Roots::System => TrustStore::default(),
        Roots::Bundle(_) => TrustStore::empty().with_pem_certificate(roots.to_pem()?),
    };
    let tls = TlsContext::builder().with_trust_store(trusted).build()?;
    Ok(http_client_fn(move |settings, components| {
        let (settings, sleep) = (settings.clone(), components.sleep_impl());
        SharedHttpConnector::new(PerRequest { tls: tls.clone(), proxies: proxies.clone(), settings, sleep })
    }))
}

/// Makes a connector for each request, as the proxy depends on its URL. A refresh sends only a few.
struct PerRequest {
    tls: TlsContext,
    proxies: Proxies,
    settings: HttpConnectorSettings,
    sleep: Option<SharedAsyncSleep>,
}

impl PerRequest {
    fn connector(&self, url: &str) -> Result<Connector, BoxError> {
        let proxy = self.proxies.url_for(&url.parse()?).map(ProxyConfig::all).transpose()?;
        let mut builder = Connector::builder().connector_settings(self.settings.clone());
        builder.set_sleep_impl(self.sleep.clone()).set_proxy_config(proxy);
        Ok(builder.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(self.tls.clone()).build())
    }
}

impl HttpConnector for PerRequest {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        match self.connector(request.uri()) {
            Ok(connector) => connector.call(request),
            Err(error) => HttpConnectorFuture::ready(Err(ConnectorError::user(error))),
        }
    }
}

/// A proxy's URL may hold a password.
impl fmt::Debug for PerRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerRequest").finish_non_exhaustive()
    }
}

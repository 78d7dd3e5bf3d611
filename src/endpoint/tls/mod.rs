//! TLS through rustls, which no other module names. Records move through the ring like any other bytes.

mod bundle;
mod handshake;
mod record;
mod session;
#[cfg(test)]
mod tests;
mod verifier;

pub(crate) use handshake::Handshake;
pub(crate) use session::{RECORD_ROOM_BYTES, Session};

use crate::{BoxError, Error, ErrorKind, Result};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::{CipherSuite, ClientConfig, RootCertStore};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;
use verifier::Verifier;

/// Whom to trust.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Roots {
    System,
    Bundle(PathBuf),
}

#[derive(Clone)]
pub(crate) struct TlsConfig(Arc<ClientConfig>);

impl Roots {
    /// When the bundle was last changed, so that a client that is built later does not get the old one.
    pub(crate) fn changed_at(&self) -> Option<SystemTime> {
        let Roots::Bundle(path) = self else { return None };
        path.metadata().and_then(|metadata| metadata.modified()).ok()
    }

    /// The certificates that can serve as roots. There is at least one.
    fn load(&self) -> Result<Vec<CertificateDer<'static>>> {
        let (mut certificates, origin) = match self {
            Roots::System => (rustls_native_certs::load_native_certs().certs, "the system's store".to_owned()),
            Roots::Bundle(path) => {
                let origin = format!("the CA bundle {}", path.display());
                let unreadable = |cause| Error::caused(ErrorKind::InvalidInput, format!("cannot read {origin}"), cause);
                (bundle::read(path).map_err(unreadable)?, origin)
            }
        };
        certificates.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
        if certificates.is_empty() {
            return Err(Error::invalid(format!("{origin} holds no PEM certificate")));
        }
        Ok(certificates)
    }

    /// For the AWS library, which panics at a certificate that it cannot use.
    #[cfg(feature = "aws-config")]
    pub(crate) fn to_pem(&self) -> Result<String> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let encoded = self.load()?.into_iter().map(|certificate| BASE64_STANDARD.encode(certificate));
        Ok(encoded.map(|text| format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")).collect())
    }
}

pub(crate) fn tls_config(roots: &Roots) -> Result<TlsConfig> {
    let mut provider = aws_lc_rs::default_provider();
    // The cheapest of the TLS 1.3 ciphers goes first.
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    let (provider, certificates) = (Arc::new(provider), roots.load()?);
    let configure = || -> Result<ClientConfig, BoxError> {
        let verifier = Arc::new(Verifier::new(certificates, Arc::clone(&provider))?);
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    };
    let mut config = configure().map_err(|cause| Error::caused(ErrorKind::Tls, "cannot set up TLS", cause))?;
    config.enable_secret_extraction = true;
    Ok(TlsConfig(Arc::new(config)))
}

/// A peer's breach of TLS, which [`ErrorKind::Tls`] is made from.
fn invalid(cause: impl Into<BoxError>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

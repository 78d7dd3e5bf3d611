//! TLS through rustls, which no other module names. Records move through the ring like any other bytes.

mod verifier;

use super::stream::split_front;
use crate::{BoxError, Error, ErrorKind, Result};
use bytes::Bytes;
use objring_runtime::Buffer;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CipherSuite, ClientConfig, ClientConnection, RootCertStore};
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use verifier::Verifier;

/// How much plaintext is encrypted for one send.
const SEAL_BATCH_BYTES: usize = 128 << 10;

/// Whom to trust.
#[derive(Clone, Debug)]
pub(crate) enum Roots {
    System,
    Bundle(PathBuf),
}

#[derive(Clone)]
pub(crate) struct TlsConfig(Arc<ClientConfig>);

impl Roots {
    /// The certificates that can serve as roots. There is at least one.
    fn load(&self) -> Result<Vec<CertificateDer<'static>>> {
        let (mut certificates, origin) = match self {
            Roots::System => (rustls_native_certs::load_native_certs().certs, "the system's store".to_owned()),
            Roots::Bundle(path) => {
                let origin = format!("the CA bundle {}", path.display());
                let unreadable = |cause| Error::caused(ErrorKind::InvalidInput, format!("cannot read {origin}"), cause);
                (read_bundle(path).map_err(unreadable)?, origin)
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

fn read_bundle(path: &Path) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let bytes = std::fs::read(path)?;
    // A byte-order mark would hide the first certificate.
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?)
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
    let config = configure().map_err(|cause| Error::caused(ErrorKind::Tls, "cannot set up TLS", cause))?;
    Ok(TlsConfig(Arc::new(config)))
}

/// One connection's TLS state, with no I/O of its own.
pub(super) struct Session {
    connection: ClientConnection,
    /// Received records that rustls has not taken yet.
    records: Option<Buffer>,
}

impl Session {
    pub(super) fn new(config: &TlsConfig, host: &str) -> Result<Session> {
        let failed = |cause: BoxError| Error::caused(ErrorKind::Tls, format!("cannot start TLS to {host}"), cause);
        let name = ServerName::try_from(host.to_owned()).map_err(|cause| failed(cause.into()))?;
        let mut connection =
            ClientConnection::new(Arc::clone(&config.0), name).map_err(|cause| failed(cause.into()))?;
        connection.set_buffer_limit(None);
        Ok(Session { connection, records: None })
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    /// Encrypts a batch from the front of `plaintext`, and returns all that is waiting to be sent.
    pub(super) fn seal(&mut self, plaintext: &mut VecDeque<Bytes>) -> io::Result<Bytes> {
        let (batch, len) = split_front(plaintext, SEAL_BATCH_BYTES);
        let slices: Vec<io::IoSlice<'_>> = batch.iter().map(|chunk| io::IoSlice::new(chunk)).collect();
        if self.connection.writer().write_vectored(&slices)? != len {
            return Err(io::ErrorKind::WriteZero.into());
        }
        let mut records = Vec::with_capacity(len + 512);
        while self.connection.wants_write() {
            self.connection.write_tls(&mut records)?;
        }
        Ok(records.into())
    }

    /// Takes received records. The earlier ones must have been used up by [`Session::open`].
    pub(super) fn feed(&mut self, records: Buffer) {
        self.records = Some(records);
    }

    /// Decrypts into `destination`. `None` asks for more records, and `Some(0)` is the peer's orderly close.
    pub(super) fn open(&mut self, destination: &mut [u8]) -> io::Result<Option<usize>> {
        let mut filled = 0;
        while filled < destination.len() {
            match self.connection.reader().read(&mut destination[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if self.process_records()? => {}
                Err(_) => return Ok((filled > 0).then_some(filled)),
            }
        }
        Ok(Some(filled))
    }

    /// Gives rustls some of the received records, and returns whether there were any.
    pub(super) fn process_records(&mut self) -> io::Result<bool> {
        let Some(mut records) = self.records.take() else { return Ok(false) };
        let taken = self.connection.read_tls(&mut &records[..])?;
        if taken > 0 && taken < records.len() {
            self.records = Some(records.split_off(taken));
        }
        self.connection.process_new_packets().map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(true)
    }
}

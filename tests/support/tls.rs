//! A certificate authority made for one test, and TLS around the scripted server.

use super::scripted::{Duplex, Peer, Request, Scripted};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tempfile::NamedTempFile;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    bundle: NamedTempFile,
}

/// How a TLS server behaves.
#[derive(Clone, Copy)]
pub struct Manner {
    /// What its certificate is good for.
    pub names: &'static [&'static str],
    /// Shows the authority's own certificate, as a server does with one from `openssl req -x509`.
    pub self_signed: bool,
    pub version: &'static SupportedProtocolVersion,
    /// Sends its records in pieces that end anywhere, with a pause after each.
    pub splits_records: bool,
    /// Changes its keys after each write, and asks the client to do the same.
    pub updates_keys: bool,
    pub sends_close_notify: bool,
    pub handshake_delay: Duration,
}

impl Default for Manner {
    fn default() -> Manner {
        Manner {
            names: &["127.0.0.1"],
            self_signed: false,
            version: &rustls::version::TLS13,
            splits_records: false,
            updates_keys: false,
            sends_close_notify: true,
            handshake_delay: Duration::ZERO,
        }
    }
}

impl Authority {
    pub fn generate() -> Authority {
        Authority::with(CertificateParams::default())
    }

    pub fn with(mut params: CertificateParams) -> Authority {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("test authority {}", fastrand::u64(..)));
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let mut bundle = NamedTempFile::new().unwrap();
        bundle.write_all(issuer.pem().as_bytes()).unwrap();
        Authority { issuer, bundle }
    }

    /// A PEM file with the authority's certificate.
    pub fn bundle(&self) -> &Path {
        self.bundle.path()
    }

    pub fn serve(
        &self,
        manner: Manner,
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Scripted {
        self.serve_on("127.0.0.1:0", manner, script)
    }

    pub fn serve_on(
        &self,
        address: &str,
        manner: Manner,
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Scripted {
        let key = KeyPair::generate().unwrap();
        let names: Vec<String> = manner.names.iter().map(ToString::to_string).collect();
        let certificate = CertificateParams::new(names).unwrap().signed_by(&key, &self.issuer).unwrap();
        let (certificate, key) =
            if manner.self_signed { (self.issuer.der(), self.issuer.key()) } else { (certificate.der(), &key) };
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_protocol_versions(&[manner.version])
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        let config = Arc::new(config.unwrap());
        let wrap = move |socket| -> Box<dyn Duplex> {
            let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
            Box::new(Secured(StreamOwned::new(connection, Wire { socket, manner, writes: 0 })))
        };
        Scripted::start_on(address, wrap, script)
    }
}

pub fn https_url(server: &Scripted) -> String {
    format!("https://{}", server.address())
}

struct Secured(StreamOwned<ServerConnection, Wire>);

impl Read for Secured {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Secured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        if self.0.sock.manner.updates_keys {
            self.0.conn.refresh_traffic_keys().map_err(io::Error::other)?;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Drop for Secured {
    fn drop(&mut self) {
        if self.0.sock.manner.sends_close_notify {
            self.0.conn.send_close_notify();
            while self.0.conn.write_tls(&mut self.0.sock).is_ok_and(|written| written > 0) {}
        }
    }
}

struct Wire {
    socket: TcpStream,
    manner: Manner,
    writes: usize,
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const PIECES: [usize; 7] = [1, 3, 2, 97, 4099, 5, 16_411];
        if self.writes == 0 {
            std::thread::sleep(self.manner.handshake_delay);
        }
        self.writes += 1;
        if !self.manner.splits_records {
            return self.socket.write(bytes);
        }
        std::thread::sleep(Duration::from_micros(300));
        self.socket.write(&bytes[..bytes.len().min(PIECES[self.writes % PIECES.len()])])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The handshake, which is all rustls's. It then hands over the keys, so that records can be opened in place.

use super::{Session, TlsConfig, invalid, record};
use crate::{BoxError, Error, ErrorKind, Result};
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};
use std::io;
use std::sync::Arc;

/// rustls takes no message over 64 KiB, so only one that is cut into tiny records gets here.
const INPUT_MAX_BYTES: usize = 256 << 10;

pub(crate) struct Handshake {
    connection: UnbufferedClientConnection,
    input: Vec<u8>,
    /// The whole records at the front of the input that rustls has seen, and may still point into.
    shown: usize,
}

impl Handshake {
    pub(crate) fn new(config: &TlsConfig, host: &str) -> Result<Handshake> {
        let failed = |cause: BoxError| Error::caused(ErrorKind::Tls, format!("cannot start TLS to {host}"), cause);
        let name = ServerName::try_from(host.to_owned()).map_err(|cause| failed(cause.into()))?;
        let connection =
            UnbufferedClientConnection::new(Arc::clone(&config.0), name).map_err(|cause| failed(cause.into()))?;
        Ok(Handshake { connection, input: Vec::new(), shown: 0 })
    }

    /// Takes what has arrived. Returns what to send, and whether the handshake is over once that has gone.
    pub(crate) fn advance(&mut self, arrived: &[u8]) -> io::Result<(Vec<u8>, bool)> {
        self.input.extend_from_slice(arrived);
        if self.input.len() > INPUT_MAX_BYTES {
            return Err(invalid("the handshake is too long"));
        }
        let mut flight = Vec::new();
        loop {
            // One record at a time, so that those which follow the handshake are left for the session. The start of
            // one is shown too, which lets rustls refuse what is not TLS.
            let rest = &self.input[self.shown..];
            let whole = record::length(rest).ok().flatten().filter(|&len| len <= rest.len());
            let unfinished = if whole.is_some() { 0 } else { rest.len() };
            self.shown += whole.unwrap_or(0);
            self.process(unfinished, &mut flight)?;
            match (self.connection.is_handshaking(), whole) {
                (false, _) if self.shown > 0 => return Err(invalid("a message shares a record with the last one")),
                (false, _) => return Ok((flight, true)),
                (true, None) => return Ok((flight, false)),
                (true, Some(_)) => {}
            }
        }
    }

    /// Runs rustls until it needs more than the records shown and the `unfinished` bytes after them.
    fn process(&mut self, unfinished: usize, flight: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let input = &mut self.input[..self.shown + unfinished];
            let UnbufferedStatus { discard, state } = self.connection.process_tls_records(input);
            let waits = match state.map_err(invalid)? {
                ConnectionState::EncodeTlsData(mut message) => {
                    let start = flight.len();
                    while let Err(error) = message.encode(&mut flight[start..]) {
                        let EncodeError::InsufficientSize(needed) = error else { return Err(invalid(error)) };
                        flight.resize(start + needed.required_size, 0);
                    }
                    false
                }
                ConnectionState::TransmitTlsData(transmit) => {
                    transmit.done();
                    false
                }
                ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_) => true,
                ConnectionState::ReadTraffic(_) => return Err(invalid("the server sent data before any request")),
                _ => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed during the handshake")),
            };
            self.shown = self.shown.checked_sub(discard).ok_or_else(|| invalid("a TLS record is malformed"))?;
            self.input.drain(..discard);
            if waits {
                return Ok(());
            }
        }
    }

    pub(crate) fn finish(self) -> io::Result<Session> {
        let (secrets, schedule) = self.connection.dangerous_into_kernel_connection().map_err(invalid)?;
        Session::new(secrets, schedule, self.input)
    }
}

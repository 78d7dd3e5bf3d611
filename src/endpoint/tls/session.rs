//! One connection's records after the handshake, with no I/O of its own.
//!
//! rustls would copy each byte three times on its way in. Here a body's records are decrypted straight into their
//! destination. rustls still derives every key, and keeps the tickets.

use super::invalid;
use super::record::{self, ALERT, DATA, HANDSHAKE, Opened, PLAINTEXT_MAX_BYTES, Protection, RECORD_MAX_BYTES};
use bytes::{Buf, Bytes};
use objring_runtime::Buffer;
use rustls::client::ClientConnectionData;
use rustls::kernel::KernelConnection;
use rustls::{AlertDescription, ExtractedSecrets, SupportedCipherSuite};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

/// How much plaintext is encrypted for one send.
const SEAL_BATCH_BYTES: usize = 128 << 10;
/// Whole pages that hold any record.
pub(crate) const RECORD_ROOM_BYTES: usize = RECORD_MAX_BYTES.next_multiple_of(4096);
const MESSAGE_MAX_BYTES: usize = 128 << 10;
/// Records without data count as signs of life, so a peer must not be able to send them for ever.
const DATALESS_RECORDS_MAX: u32 = 256;

const HELLO_REQUEST: u8 = 0;
const NEW_SESSION_TICKET: u8 = 4;
const KEY_UPDATE: u8 = 24;
const WARNING: u8 = 1;

pub(crate) struct Session {
    schedule: KernelConnection<ClientConnectionData>,
    is_1_3: bool,
    sending: Protection,
    receiving: Protection,
    /// How many records one key may seal.
    records_per_key: u64,
    key_update_is_due: bool,
    /// Held only while one of the two ranges in it is not empty.
    received: Option<Buffer>,
    plaintext: Range<usize>,
    unopened: Range<usize>,
    /// The start of a handshake message that goes on in the next record.
    message: Vec<u8>,
    dataless_records: u32,
    closed: bool,
}

impl Session {
    /// `early` is what arrived after the handshake's last record.
    pub(super) fn new(
        secrets: ExtractedSecrets,
        schedule: KernelConnection<ClientConnectionData>,
        early: Vec<u8>,
    ) -> io::Result<Session> {
        let (is_1_3, suite) = match schedule.negotiated_cipher_suite() {
            SupportedCipherSuite::Tls13(suite) => (true, &suite.common),
            SupportedCipherSuite::Tls12(suite) => (false, &suite.common),
        };
        Ok(Session {
            schedule,
            is_1_3,
            sending: Protection::new(secrets.tx, is_1_3)?,
            receiving: Protection::new(secrets.rx, is_1_3)?,
            records_per_key: suite.confidentiality_limit,
            key_update_is_due: false,
            plaintext: 0..0,
            unopened: 0..early.len(),
            received: (!early.is_empty()).then(|| early.into()),
            message: Vec::new(),
            dataless_records: 0,
            closed: false,
        })
    }

    /// Encrypts a batch from the front of `plaintext`.
    pub(crate) fn seal(&mut self, plaintext: &mut VecDeque<Bytes>) -> io::Result<Bytes> {
        let mut left = plaintext
            .iter()
            .scan(0, |sum, chunk| {
                (*sum < SEAL_BATCH_BYTES).then(|| {
                    *sum += chunk.len();
                    *sum
                })
            })
            .last()
            .unwrap_or(0)
            .min(SEAL_BATCH_BYTES);
        let mut records = Vec::with_capacity(left + 32 * (2 + left / PLAINTEXT_MAX_BYTES));
        while left > 0 {
            if self.key_update_is_due || self.sending.sequence >= self.records_per_key - 1 {
                self.update_sending_key(&mut records)?;
            }
            let mut wanted = left.min(PLAINTEXT_MAX_BYTES);
            left -= wanted;
            self.sending.seal(DATA, &mut records, |out| {
                while wanted > 0
                    && let Some(chunk) = plaintext.front_mut()
                {
                    let len = wanted.min(chunk.len());
                    out.extend_from_slice(&chunk[..len]);
                    chunk.advance(len);
                    wanted -= len;
                    plaintext.pop_front_if(|chunk| chunk.is_empty());
                }
            })?;
        }
        while plaintext.pop_front_if(|chunk| chunk.is_empty()).is_some() {}
        Ok(records.into())
    }

    /// TLS 1.2 cannot, so there a worn key ends the connection.
    fn update_sending_key(&mut self, records: &mut Vec<u8>) -> io::Result<()> {
        let next = Protection::new(self.schedule.update_tx_secret().map_err(invalid)?, self.is_1_3)?;
        self.sending.seal(HANDSHAKE, records, |out| out.extend([KEY_UPDATE, 0, 0, 1, 0]))?;
        (self.sending, self.key_update_is_due) = (next, false);
        Ok(())
    }

    /// A buffer in which to receive `len` more bytes, at the range given. The start of a record that is still
    /// incomplete stands just before that. Call it only when [`Session::open`] has asked for more.
    pub(crate) fn room(&mut self, len: usize) -> io::Result<(Buffer, Range<usize>)> {
        let held = self.unopened.len();
        // The kernel copies fastest to the start of a page.
        let start = if held == 0 && len <= RECORD_ROOM_BYTES { 0 } else { RECORD_ROOM_BYTES };
        let mut buffer = Buffer::for_overwrite(start + len)?;
        if let Some(earlier) = self.received.take() {
            buffer[start - held..start].copy_from_slice(&earlier[self.unopened.clone()]);
        }
        self.unopened = start - held..start;
        Ok((buffer, start..start + len))
    }

    /// Takes back the buffer of [`Session::room`], with `count` new bytes.
    pub(crate) fn feed(&mut self, buffer: Buffer, count: usize) {
        (self.received, self.unopened.end) = (Some(buffer), self.unopened.end + count);
    }

    /// Decrypts into `destination`. `None` asks for more records, and `Some(0)` is the peer's orderly close.
    ///
    /// Past the count that it returns, it writes only within the first `promised` bytes, which later data will cover.
    pub(crate) fn open(&mut self, destination: &mut [u8], promised: usize) -> io::Result<Option<usize>> {
        let (mut filled, promised) = (0, promised.min(destination.len()));
        if let Some(mut received) = self.received.take() {
            while filled < destination.len() {
                if !self.plaintext.is_empty() {
                    let len = self.plaintext.len().min(destination.len() - filled);
                    destination[filled..][..len].copy_from_slice(&received[self.plaintext.start..][..len]);
                    (self.plaintext.start, filled) = (self.plaintext.start + len, filled + len);
                    continue;
                }
                let unopened = &mut received[self.unopened.clone()];
                match record::length(unopened)?.filter(|&len| len <= unopened.len() && !self.closed) {
                    Some(len) => {
                        filled +=
                            self.open_record(&mut unopened[..len], &mut destination[filled.min(promised)..promised])?
                    }
                    None => break,
                }
            }
            self.received = (!self.plaintext.is_empty() || !self.unopened.is_empty()).then_some(received);
        }
        Ok((filled > 0 || self.closed || destination.is_empty()).then_some(filled))
    }

    /// Returns how much data went into `room`. A record that does not fit is opened in place, for later.
    fn open_record(&mut self, record: &mut [u8], room: &mut [u8]) -> io::Result<usize> {
        let mut room = room.get_mut(..self.receiving.room_for(record.len())).filter(|room| !room.is_empty());
        let Opened { kind, plaintext } = self.receiving.open(record, room.as_deref_mut())?;
        let start = self.unopened.start;
        self.unopened.start += record.len();
        if kind == DATA && !plaintext.is_empty() && self.message.is_empty() {
            self.dataless_records = 0;
            if room.is_some() {
                return Ok(plaintext.len());
            }
            self.plaintext = start + plaintext.start..start + plaintext.end;
            return Ok(0);
        }
        let content = &mut room.unwrap_or(record)[plaintext];
        let handled = self.handle(kind, content);
        // A ticket has no place in a caller's buffer.
        content.fill(0);
        handled.map(|()| 0)
    }

    /// Acts on a record that has no data for the caller.
    fn handle(&mut self, kind: u8, content: &[u8]) -> io::Result<()> {
        self.dataless_records += 1;
        match (kind, content) {
            _ if self.dataless_records > DATALESS_RECORDS_MAX => {
                Err(invalid("the peer sends TLS records without data"))
            }
            (HANDSHAKE, [_, ..]) => self.take_messages(content),
            _ if !self.message.is_empty() => Err(invalid("a TLS handshake message was interrupted")),
            (DATA, []) => Ok(()),
            (ALERT, &[level, code]) => match AlertDescription::from(code) {
                AlertDescription::CloseNotify => {
                    self.closed = true;
                    Ok(())
                }
                description if level == WARNING && (!self.is_1_3 || description == AlertDescription::UserCanceled) => {
                    Ok(())
                }
                description => Err(invalid(rustls::Error::AlertReceived(description))),
            },
            _ => Err(invalid("the peer sent an unexpected TLS record")),
        }
    }

    fn take_messages(&mut self, fragment: &[u8]) -> io::Result<()> {
        self.message.extend_from_slice(fragment);
        while let Some((&[kind, high, middle, low], rest)) = self.message.split_first_chunk() {
            let len = u32::from_be_bytes([0, high, middle, low]) as usize;
            if len > MESSAGE_MAX_BYTES {
                return Err(invalid("a TLS handshake message is too long"));
            }
            let Some((body, after)) = rest.split_at_checked(len) else { break };
            match (kind, body, self.is_1_3) {
                (NEW_SESSION_TICKET, _, true) => self.schedule.handle_new_session_ticket(body).map_err(invalid)?,
                // Nothing may follow it under the old key.
                (KEY_UPDATE, &[requested @ (0 | 1)], true) if after.is_empty() => {
                    self.receiving = Protection::new(self.schedule.update_rx_secret().map_err(invalid)?, true)?;
                    self.key_update_is_due |= requested == 1;
                }
                // A client may ignore a request to renegotiate.
                (HELLO_REQUEST, [], false) => {}
                _ => return Err(invalid("the peer sent an unexpected TLS handshake message")),
            }
            self.message.drain(..4 + len);
        }
        Ok(())
    }
}

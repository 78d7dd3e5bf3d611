//! The server without its sockets, for the targets in `fuzz/`.

use super::rdma::offer;
use super::reply::Reply;
use super::service::{Admission, Service};
use super::session::DEFAULT_LIFETIME;
use crate::protocol::http::{Fields, Method, RequestHead};
use crate::protocol::s3::credentials::Credentials;
use std::time::SystemTime;

/// Reads `fields` as rc-v2's PREPARE and as its READY, and returns the length of an offer that is accepted.
pub fn read_session_request(fields: &Fields, len_max: u64) -> Option<u64> {
    let _ = (offer::Ready::parse(fields), offer::cookie(fields), offer::session_id(fields));
    offer::Offer::parse(fields, len_max).ok().map(|offer| offer.len)
}

/// A server that is handed its requests.
pub struct Offline(Service);

impl Offline {
    /// An empty server.
    pub fn new(credentials: Option<Credentials>, storage_limit: u64) -> Offline {
        Offline(Service::new(credentials, storage_limit, DEFAULT_LIFETIME, None))
    }

    /// The reply to `head`, or `None` if `input` holds too little of its body. The body is removed from `input`.
    pub fn answer(&self, head: RequestHead, input: &mut &[u8], now: SystemTime) -> Option<Vec<u8>> {
        let head_only = head.method == Some(Method::Head);
        let reply = match self.0.admit(head, now) {
            Ok(Admission::Rdma(..)) => unreachable!("this server has no device"),
            Ok(Admission::Http(admitted, mut room)) => {
                if let Some(room) = &mut room {
                    let body = input.split_off(..room.buffer.len())?;
                    room.buffer.copy_from_slice(body);
                }
                self.0.answer(&admitted, room)
            }
            Err(fault) => Reply::from(fault),
        };
        Some(reply.into_chunks(0, head_only, true).collect::<Vec<_>>().concat())
    }

    /// As [`Server::stored_bytes`](super::Server::stored_bytes).
    pub fn stored_bytes(&self) -> u64 {
        self.0.state.store.used_bytes()
    }
}

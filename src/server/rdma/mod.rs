//! The server's end of S3 over RDMA: which requests ask for it, and who answers them.

mod dial;
mod faults;
pub(super) mod offer;
mod session;
mod sessions;
mod staging;
mod transfers;

use super::fault::Fault;
use super::reply::Reply;
use super::request::Request;
use super::route::Call;
use super::state::State;
use crate::protocol::http::Method;
use crate::protocol::rdma::session::{CANCEL_PATH, PREPARE_PATH, PROTOCOL, PROTOCOL_HEADER, READY_PATH};
use crate::protocol::rdma::token::{DIAL_TOKEN_HEADER, TOKEN_HEADER};
use faults::malformed;
use objring_runtime::rdma::{Device, DeviceSettings};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use transfers::Transfers;

/// The RDMA dialect that a server speaks beside plain HTTP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RdmaMode {
    /// None. No RDMA library or device is needed.
    #[default]
    Off,
    /// `hipobj-rc-v2`: PREPARE swaps queue pairs, and READY moves the bytes.
    RcV2,
    /// `hipobj-rc-v3`: the server dials the address in the request's token.
    RcV3,
}

pub struct Rdma {
    mode: RdmaMode,
    transfers: Arc<Transfers>,
}

/// A request that is answered with the help of the NIC.
#[derive(Clone, Copy, Debug)]
pub enum Exchange {
    Prepare,
    Ready,
    Cancel,
    /// GetObject, PutObject or UploadPart, with an rc-v3 token.
    Dial(Call),
}

impl Rdma {
    pub fn open(mode: RdmaMode, settings: DeviceSettings, patience: Duration) -> io::Result<Option<Rdma>> {
        if mode == RdmaMode::Off {
            return Ok(None);
        }
        let hint = settings
            .hint
            .clone()
            .or_else(|| std::env::var("HIPOBJ_NIC_HINT").ok().filter(|hint| !hint.trim().is_empty()));
        let device = Device::open(&DeviceSettings { hint, ..settings })
            .map_err(|error| io::Error::new(error.kind(), format!("cannot serve RDMA: {error}")))?;
        Ok(Some(Rdma { mode, transfers: Arc::new(Transfers::new(device, patience)) }))
    }

    /// What `request` asks of this dialect, if anything.
    pub fn exchange(&self, request: &Request) -> Result<Option<Exchange>, Fault> {
        let exchange = match (self.mode, request.method, request.path.as_str()) {
            (RdmaMode::RcV2, Method::Post, PREPARE_PATH) => Exchange::Prepare,
            (RdmaMode::RcV2, Method::Post, READY_PATH) => Exchange::Ready,
            (RdmaMode::RcV2, Method::Post, CANCEL_PATH) => Exchange::Cancel,
            (RdmaMode::RcV3, Method::Get | Method::Put, _) if request.has_header(DIAL_TOKEN_HEADER) => {
                match Call::of(request)? {
                    call @ (Call::GetObject | Call::PutObject | Call::UploadPart) => Exchange::Dial(call),
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        if self.mode == RdmaMode::RcV2 && request.fields.get(PROTOCOL_HEADER) != Some(PROTOCOL) {
            return Err(malformed(PROTOCOL_HEADER));
        }
        match request.body_len {
            None | Some(0) => Ok(Some(exchange)),
            Some(_) => Err(Fault::new(400, "InvalidRdmaRequest", "An RDMA request has no body")),
        }
    }

    pub async fn answer(&self, state: &Arc<State>, exchange: Exchange, request: &Request) -> Reply {
        let answered = match exchange {
            Exchange::Prepare => session::prepare(&self.transfers, state, request).await,
            Exchange::Ready => self.transfers.sessions.ready(&request.fields).await,
            Exchange::Cancel => self.transfers.sessions.cancel(&request.fields),
            Exchange::Dial(call) => {
                return dial::answer(&self.transfers, state, call, request).await.unwrap_or_else(Reply::from);
            }
        };
        answered.unwrap_or_else(Reply::from).header(PROTOCOL_HEADER, PROTOCOL)
    }
}

/// Taken at its word, an upload whose token is not used would replace the object with nothing.
pub fn refuse_unused_token(call: Call, request: &Request) -> Result<(), Fault> {
    let has_token = || request.has_header(TOKEN_HEADER) || request.has_header(DIAL_TOKEN_HEADER);
    match call.carries_content() && has_token() {
        true => Err(Fault::not_implemented("this RDMA dialect")),
        false => Ok(()),
    }
}

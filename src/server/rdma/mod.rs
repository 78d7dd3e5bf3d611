//! The server's end of S3 over RDMA: which requests ask for it, and what every transfer needs.

mod dial;
pub(super) mod offer;
mod session;
mod sessions;
mod staging;

use super::fault::Fault;
use super::quota::{Charge, Quota};
use super::reply::Reply;
use super::request::Request;
use super::route::Call;
use super::service::Service;
use crate::protocol::http::Method;
use crate::protocol::rdma::session::{CANCEL_PATH, PREPARE_PATH, PROTOCOL, PROTOCOL_HEADER, READY_PATH};
use crate::protocol::rdma::token::{DIAL_TOKEN_HEADER, TOKEN_HEADER};
use objring_runtime::rdma::{Device, DeviceSettings};
use objring_runtime::timeout;
use sessions::Sessions;
use std::io;
use std::sync::Arc;
use std::time::Duration;

const TRANSFERS_MAX: u64 = 256;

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
    device: Device,
    places: Arc<Quota>,
    sessions: Sessions,
    /// The longest wait for READY, and then for the bytes.
    patience: Duration,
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
    pub fn open(mode: RdmaMode, settings: DeviceSettings, patience: Duration) -> io::Result<Option<Arc<Rdma>>> {
        if mode == RdmaMode::Off {
            return Ok(None);
        }
        let hint = settings
            .hint
            .clone()
            .or_else(|| std::env::var("HIPOBJ_NIC_HINT").ok().filter(|hint| !hint.trim().is_empty()));
        let device = Device::open(&DeviceSettings { hint, ..settings })
            .map_err(|error| io::Error::new(error.kind(), format!("cannot serve RDMA: {error}")))?;
        let (places, sessions) = (Quota::new(TRANSFERS_MAX), Sessions::default());
        Ok(Some(Arc::new(Rdma { mode, device, places, sessions, patience })))
    }

    /// What `request` asks of this dialect, if anything.
    pub fn exchange(&self, request: &Request) -> Result<Option<Exchange>, Fault> {
        let exchange = match (self.mode, request.method, request.path.as_str()) {
            (RdmaMode::RcV2, Method::Post, PREPARE_PATH) => Exchange::Prepare,
            (RdmaMode::RcV2, Method::Post, READY_PATH) => Exchange::Ready,
            (RdmaMode::RcV2, Method::Post, CANCEL_PATH) => Exchange::Cancel,
            (RdmaMode::RcV3, Method::Get | Method::Put, _) if has(request, DIAL_TOKEN_HEADER) => {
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

    pub async fn answer(self: &Arc<Rdma>, service: &Arc<Service>, exchange: Exchange, request: &Request) -> Reply {
        let answered = match exchange {
            Exchange::Prepare => session::prepare(self, service, request).await,
            Exchange::Ready => self.sessions.ready(&request.fields).await,
            Exchange::Cancel => self.sessions.cancel(&request.fields),
            Exchange::Dial(call) => {
                return dial::answer(self, service, call, request).await.unwrap_or_else(Reply::from);
            }
        };
        answered.unwrap_or_else(Reply::from).header(PROTOCOL_HEADER, PROTOCOL)
    }

    fn take_place(&self) -> Result<Charge, Fault> {
        let full = || Fault::new(503, "SlowDown", format!("The limit is {TRANSFERS_MAX} RDMA transfers at once"));
        self.places.reserve(1).ok_or_else(full)
    }

    /// Waits for work that depends on the client's NIC.
    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> Result<T, Fault> {
        let late = |_| Fault::new(408, "RequestTimeout", "The RDMA transfer did not finish in time");
        timeout(self.patience, work).await.map_err(late)?.map_err(transfer_failed)
    }
}

/// Taken at its word, an upload whose token is not used would replace the object with nothing.
pub fn refuse_unused_token(call: Call, request: &Request) -> Result<(), Fault> {
    let has_token = || has(request, TOKEN_HEADER) || has(request, DIAL_TOKEN_HEADER);
    match matches!(call, Call::PutObject | Call::UploadPart) && has_token() {
        true => Err(Fault::not_implemented("this RDMA dialect")),
        false => Ok(()),
    }
}

fn has(request: &Request, header: &str) -> bool {
    request.fields.all(header).next().is_some()
}

fn malformed(header: &str) -> Fault {
    Fault::new(400, "InvalidRdmaRequest", format!("{header} is missing or malformed"))
}

fn transfer_failed(cause: impl ToString) -> Fault {
    Fault::new(502, "RdmaTransferFailed", cause.to_string())
}

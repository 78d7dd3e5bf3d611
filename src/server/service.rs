//! Answers requests, with no I/O: first the head is admitted, then the body is handed over.

use super::auth::Authenticator;
use super::content::{Content, Room};
use super::fault::Fault;
use super::rdma::{self, Exchange, Rdma};
use super::reply::Reply;
use super::request::Request;
use super::route::Call;
use super::state::State;
use super::{calls, digest};
use crate::protocol::http::RequestHead;
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::xml::DOCUMENT_MAX_BYTES;
use bytes::Bytes;
use std::sync::Arc;
use std::time::SystemTime;

pub struct Service {
    pub state: Arc<State>,
    authenticator: Option<Authenticator>,
    rdma: Option<Rdma>,
}

/// Who answers a request.
pub enum Admission<'a> {
    /// [`Service::answer`], once the room for the body is filled.
    Http(Admitted, Option<Room>),
    /// [`Rdma::answer`]. There is no body.
    Rdma(&'a Rdma, Exchange, Request),
}

/// A request whose head has passed every check that needs no body.
pub struct Admitted {
    request: Request,
    call: Call,
}

impl Service {
    pub fn new(credentials: Option<Credentials>, storage_limit: u64, rdma: Option<Rdma>) -> Service {
        Service { state: Arc::new(State::new(storage_limit)), authenticator: credentials.map(Authenticator::new), rdma }
    }

    /// Checks a head, and finds room for its body if it has one.
    pub fn admit(&self, head: RequestHead, now: SystemTime) -> Result<Admission<'_>, Fault> {
        let request = Request::decode(head)?;
        if let Some(authenticator) = &self.authenticator {
            authenticator.check(&request, now)?;
        }
        digest::refuse_aws_chunked(&request.fields)?;
        if let Some(rdma) = &self.rdma
            && let Some(exchange) = rdma.exchange(&request)?
        {
            return Ok(Admission::Rdma(rdma, exchange, request));
        }
        let call = Call::of(&request)?;
        rdma::refuse_unused_token(call, &request)?;
        let room = match (call, request.body_len) {
            (Call::PutObject | Call::UploadPart, None) => {
                return Err(Fault::new(411, "MissingContentLength", "An upload needs a Content-Length"));
            }
            (_, None | Some(0)) => None,
            (Call::PutObject | Call::UploadPart, Some(len)) => Some(self.state.room_for_content(&request, len)?),
            (_, Some(len)) if len > DOCUMENT_MAX_BYTES as u64 => {
                return Err(Fault::new(400, "MaxMessageLengthExceeded", "The document is over the limit of 8 MiB"));
            }
            (_, Some(len)) => Some(Room::new(len, |bytes| self.state.reserve_for_document(bytes))?),
        };
        Ok(Admission::Http(Admitted { request, call }, room))
    }

    /// `body` is the room that [`Service::admit`] gave, filled.
    pub fn answer(&self, admitted: &Admitted, body: Option<Room>) -> Reply {
        self.call(admitted, body.map(Bytes::from_owner).unwrap_or_default()).unwrap_or_else(Reply::from)
    }

    fn call(&self, Admitted { request, call }: &Admitted, body: Bytes) -> Result<Reply, Fault> {
        digest::verify_signed_hash(&request.fields, &body)?;
        digest::verify_md5(&request.fields, &body)?;
        let (state, store) = (&self.state, &self.state.store);
        match call {
            Call::ListBuckets => calls::bucket::list(state),
            Call::CreateBucket => calls::bucket::create(store, request),
            Call::HeadBucket => store.with(request.bucket(), |_| Ok(Reply::new(200))),
            Call::ListObjects => calls::list::objects(state, request),
            Call::ListUploads => calls::list::uploads(state, request),
            Call::DeleteObjects => calls::delete::many(state, request, body),
            Call::GetObject => calls::get::object(store, request),
            Call::PutObject => calls::put::object(store, request, Content::new([body])),
            Call::CopyObject => calls::copy::object(state, request),
            Call::DeleteObject => calls::delete::one(store, request),
            Call::CreateUpload => calls::multipart::create(state, request),
            Call::UploadPart => calls::multipart::upload_part(store, request, Content::new([body])),
            Call::CopyPart => calls::copy::part(state, request),
            Call::CompleteUpload => calls::multipart::complete(state, request, &body),
            Call::AbortUpload => calls::multipart::abort(store, request),
        }
    }
}

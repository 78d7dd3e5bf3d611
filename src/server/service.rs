//! Answers requests, with no I/O: first the head is admitted, then the body is handed over.

use super::auth::Authenticator;
use super::content::{Content, Room};
use super::fault::Fault;
use super::rdma::{self, Exchange, Rdma};
use super::reply::Reply;
use super::request::Request;
use super::route::Call;
use super::session::Sessions;
use super::state::State;
use super::{calls, digest};
use crate::protocol::http::RequestHead;
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::xml::DOCUMENT_MAX_BYTES;
use bytes::Bytes;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub struct Service {
    pub state: Arc<State>,
    authenticator: Option<Authenticator>,
    sessions: Sessions,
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
    pub fn new(
        keys: Option<Credentials>,
        storage_limit: u64,
        session_lifetime: Duration,
        rdma: Option<Rdma>,
    ) -> Service {
        let (state, sessions) = (Arc::new(State::new(storage_limit)), Sessions::new(session_lifetime));
        Service { state, authenticator: keys.map(Authenticator::new), sessions, rdma }
    }

    /// Checks a head, and finds room for its body if it has one.
    pub fn admit(&self, head: RequestHead, now: SystemTime) -> Result<Admission<'_>, Fault> {
        let request = Request::decode(head)?;
        let session = self.sessions.keys_for(&request, now)?;
        if let Some(authenticator) = &self.authenticator {
            authenticator.check(&request, session.as_ref(), now)?;
        }
        digest::refuse_aws_chunked(&request.fields)?;
        if let Some(rdma) = &self.rdma
            && let Some(exchange) = rdma.exchange(&request)?
        {
            return Ok(Admission::Rdma(rdma, exchange, request));
        }
        let call = Call::of(&request)?;
        rdma::refuse_unused_token(call, &request)?;
        let room = match (call.carries_content(), request.body_len) {
            (true, None) => {
                return Err(Fault::new(411, "MissingContentLength", "An upload needs a Content-Length"));
            }
            (_, None | Some(0)) => None,
            (true, Some(len)) => Some(self.state.room_for_content(&request, len)?),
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
            Call::ListBuckets => calls::bucket::list(state, request),
            Call::CreateBucket => calls::bucket::create(store, request),
            Call::HeadBucket => store.with(request.bucket(), |_| Ok(Reply::new(200))),
            Call::DeleteBucket => store.delete_bucket(request.bucket()).map(|_| Reply::new(204)),
            Call::CreateSession => calls::directory::create_session(state, &self.sessions, request),
            Call::GetVersioning => calls::versioning::get(state, request),
            Call::PutVersioning => calls::versioning::put(store, request, &body),
            Call::ListObjects => calls::list::objects::v2(state, request),
            Call::ListObjectsV1 => calls::list::objects::v1(state, request),
            Call::ListVersions => calls::list::versions::page(state, request),
            Call::ListUploads => calls::list::uploads::page(state, request),
            Call::DeleteObjects => calls::delete::many(state, request, &body),
            Call::GetObject => calls::get::object(store, request),
            Call::PutObject => calls::put::object(store, request, Content::new([body])),
            Call::CopyObject => calls::copy::object(state, request),
            Call::DeleteObject => calls::delete::one(store, request),
            Call::AppendObject => calls::directory::append(store, request, Content::new([body])),
            Call::RenameObject => calls::directory::rename(store, request),
            Call::GetTags => calls::tagging::get(state, request),
            Call::PutTags => calls::tagging::put(store, request, &body),
            Call::DeleteTags => calls::tagging::delete(store, request),
            Call::CreateUpload => calls::multipart::create(state, request),
            Call::UploadPart => calls::multipart::upload_part(store, request, Content::new([body])),
            Call::CopyPart => calls::copy::part(state, request),
            Call::ListParts => calls::list::parts::page(state, request),
            Call::CompleteUpload => calls::complete::upload(state, request, &body),
            Call::AbortUpload => calls::multipart::abort(store, request),
        }
    }
}

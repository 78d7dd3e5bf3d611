//! Answers requests, with no I/O: first the head is admitted, then the body is handed over.

use super::auth::Authenticator;
use super::content::{Content, Room};
use super::fault::Fault;
use super::quota::{Charge, Quota};
use super::rdma::{self, Exchange, Rdma};
use super::reply::{self, Reply};
use super::request::Request;
use super::route::Call;
use super::store::Store;
use super::{calls, digest};
use crate::protocol::http::RequestHead;
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::protocol::s3::xml::{self, DOCUMENT_MAX_BYTES};
use bytes::Bytes;
use serde::Serialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

const DOCUMENTS_IN_FLIGHT_MAX_BYTES: u64 = 128 << 20;

pub struct Service {
    pub store: Store,
    authenticator: Option<Authenticator>,
    /// Apart from the store's limit, so that a full server can still be listed and emptied.
    documents: Arc<Quota>,
    ids: AtomicU64,
    rdma: Option<Arc<Rdma>>,
}

/// Who answers a request.
pub enum Admission<'a> {
    /// [`Service::answer`], once the room for the body is filled.
    Http(Admitted, Option<Room>),
    /// [`Rdma::answer`]. There is no body.
    Rdma(&'a Arc<Rdma>, Exchange, Request),
}

/// A request whose head has passed every check that needs no body.
pub struct Admitted {
    request: Request,
    call: Call,
}

impl Service {
    pub fn new(credentials: Option<Credentials>, storage_limit: u64, rdma: Option<Arc<Rdma>>) -> Service {
        Service {
            store: Store::new(storage_limit),
            authenticator: credentials.map(Authenticator::new),
            documents: Quota::new(DOCUMENTS_IN_FLIGHT_MAX_BYTES),
            // A restarted server must not take an old upload's id for one of its own. A fuzzer must be able to guess it.
            ids: AtomicU64::new(if cfg!(fuzzing) { 0 } else { u64::from(fastrand::u32(..)) << 31 }),
            rdma,
        }
    }

    /// An id for a request or an upload. They rise.
    pub fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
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
            (Call::PutObject | Call::UploadPart, Some(len)) => Some(self.room_for_content(&request, len)?),
            (_, Some(len)) if len > DOCUMENT_MAX_BYTES as u64 => {
                return Err(Fault::new(400, "MaxMessageLengthExceeded", "The document is over the limit of 8 MiB"));
            }
            (_, Some(len)) => Some(Room::new(len, |bytes| self.reserve_for_document(bytes))?),
        };
        Ok(Admission::Http(Admitted { request, call }, room))
    }

    /// `body` is the room that [`Service::admit`] gave, filled.
    pub fn answer(&self, admitted: &Admitted, body: Option<Room>) -> Reply {
        self.call(admitted, body.map(Bytes::from_owner).unwrap_or_default()).unwrap_or_else(Reply::from)
    }

    /// A 200 whose body is `fields` under the element `root`.
    pub fn document(&self, root: &str, fields: &impl Serialize) -> Result<Reply, Fault> {
        #[derive(Serialize)]
        struct Document<T> {
            #[serde(rename = "@xmlns")]
            namespace: &'static str,
            #[serde(flatten)]
            fields: T,
        }
        let xml = reply::to_xml(root, &Document { namespace: xml::NAMESPACE, fields });
        let charge = self.reserve_for_document(xml.capacity() as u64)?;
        Ok(Reply::document(Bytes::from_owner(Room::holding(xml.into_bytes(), charge))))
    }

    fn call(&self, Admitted { request, call }: &Admitted, body: Bytes) -> Result<Reply, Fault> {
        digest::verify_signed_hash(&request.fields, &body)?;
        digest::verify_md5(&request.fields, &body)?;
        let store = &self.store;
        match call {
            Call::ListBuckets => calls::bucket::list(self),
            Call::CreateBucket => calls::bucket::create(store, request),
            Call::HeadBucket => store.with(request.bucket(), |_| Ok(Reply::new(200))),
            Call::ListObjects => calls::list::objects(self, request),
            Call::ListUploads => calls::list::uploads(self, request),
            Call::DeleteObjects => calls::delete::many(self, request, body),
            Call::GetObject => calls::get::object(store, request),
            Call::PutObject => calls::put::object(store, request, Content::new([body])),
            Call::CopyObject => calls::copy::object(self, request),
            Call::DeleteObject => calls::delete::one(store, request),
            Call::CreateUpload => calls::multipart::create(self, request),
            Call::UploadPart => calls::multipart::upload_part(store, request, Content::new([body])),
            Call::CopyPart => calls::copy::part(self, request),
            Call::CompleteUpload => calls::multipart::complete(self, request, &body),
            Call::AbortUpload => calls::multipart::abort(store, request),
        }
    }

    pub fn room_for_content(&self, request: &Request, len: u64) -> Result<Room, Fault> {
        if len > PART_MAX_BYTES {
            return Err(Fault::new(400, "EntityTooLarge", "The body is over the limit of 5 GiB for one request"));
        }
        self.store.with(request.bucket(), |_| Ok(()))?;
        Room::new(len, |bytes| self.store.reserve(bytes))
    }

    fn reserve_for_document(&self, bytes: u64) -> Result<Charge, Fault> {
        self.documents.reserve(bytes).ok_or(Fault::new(503, "SlowDown", "Too many XML documents are in flight"))
    }
}

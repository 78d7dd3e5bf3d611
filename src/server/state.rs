//! What every call draws on: the store, ids, and room for bodies and documents.

use super::content::{Content, Room};
use super::digest;
use super::fault::Fault;
use super::quota::{Charge, Quota};
use super::reply::{self, Reply};
use super::request::Request;
use super::store::Store;
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::protocol::s3::xml;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const DOCUMENTS_IN_FLIGHT_MAX_BYTES: u64 = 128 << 20;

pub struct State {
    pub store: Store,
    /// Apart from the store's limit, so that a full server can still be listed and emptied.
    documents: Arc<Quota>,
    ids: AtomicU64,
}

impl State {
    pub fn new(storage_limit: u64) -> State {
        State {
            store: Store::new(storage_limit),
            documents: Quota::new(DOCUMENTS_IN_FLIGHT_MAX_BYTES),
            // A restarted server must not take an old upload's id for one of its own. A fuzzer must be able to guess it.
            ids: AtomicU64::new(if cfg!(fuzzing) { 0 } else { u64::from(fastrand::u32(..)) << 31 }),
        }
    }

    /// An id for a request or an upload. They rise.
    pub fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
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

    pub fn room_for_content(&self, request: &Request, len: u64) -> Result<Room, Fault> {
        if len > PART_MAX_BYTES {
            return Err(Fault::new(400, "EntityTooLarge", "The body is over the limit of 5 GiB for one request"));
        }
        self.store.with(request.bucket(), |_| Ok(()))?;
        Room::new(len, |bytes| self.store.reserve(bytes))
    }

    pub fn reserve_for_document(&self, bytes: u64) -> Result<Charge, Fault> {
        self.documents.reserve(bytes).ok_or(Fault::new(503, "SlowDown", "Too many XML documents are in flight"))
    }
}

/// Reads a request's XML document, whose element is `root`, and verifies any checksum of it.
pub fn read_document<T: DeserializeOwned>(request: &Request, root: &str, body: &Bytes) -> Result<T, Fault> {
    digest::verify_checksums(&request.fields, &Content::new([body.clone()]))?;
    xml::parse(root, body).map_err(|_| Fault::malformed_xml(format!("The body is not a {root}")))
}

//! The calls that only a directory bucket has: CreateSession, appending and RenameObject.

use super::put;
use crate::protocol::http::decimal;
use crate::protocol::s3::multipart::PARTS_MAX;
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::{Attributes, fingerprint};
use crate::server::reply::Reply;
use crate::server::request::{self, Request};
use crate::server::route::WRITE_OFFSET_HEADER;
use crate::server::session::Sessions;
use crate::server::state::State;
use crate::server::store::Store;
use crate::server::version_id::VersionId;
use crate::server::{conditions, digest};
use serde::Serialize;
use std::time::SystemTime;

/// The bucket need not exist: given an endpoint, boto3 asks for a session even to create it.
pub fn create_session(state: &State, sessions: &Sessions, request: &Request) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Created {
        credentials: Keys,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Keys {
        session_token: String,
        secret_access_key: String,
        access_key_id: String,
        expiration: String,
    }
    let session = sessions.create(request, state.next_id(), SystemTime::now())?;
    let credentials = Keys {
        session_token: session.token,
        secret_access_key: session.keys.secret_access_key,
        access_key_id: session.keys.access_key_id,
        expiration: format!("{:.3}", session.expiry),
    };
    state.document("CreateSessionResult", &Created { credentials })
}

pub fn append(store: &Store, request: &Request, tail: Content) -> Result<Reply, Fault> {
    let offset = request.fields.get(WRITE_OFFSET_HEADER).and_then(decimal);
    let offset = offset.ok_or_else(|| Fault::invalid("The write offset is not a whole number"))?;
    if tail.len() == 0 {
        return Err(Fault::invalid("The body of an append cannot be empty"));
    }
    let confirmed = digest::verify_checksums(&request.fields, &tail)?;
    let given = Attributes::from_request(request)?;
    let (reply, _change) = store.with(request.bucket(), |bucket| {
        let (content, attributes) = match bucket.current(request.key()) {
            None if offset == 0 => (tail, given),
            None => return Err(Fault::no_such_key()),
            Some(head) if head.content.len() != offset => {
                return Err(Fault::new(400, "InvalidWriteOffset", "The write offset is not the object's size"));
            }
            Some(head) if head.content.chunk_count() >= PARTS_MAX as usize => {
                return Err(Fault::new(400, "TooManyParts", format!("An object can have at most {PARTS_MAX} parts")));
            }
            Some(_) if given.lines.lines().any(|line| line.starts_with("x-amz-meta-")) => {
                return Err(Fault::new(400, "InvalidRequest", "An append cannot change an object's metadata"));
            }
            Some(head) => (Content::join(&[head.content.clone(), tail]), head.attributes.clone()),
        };
        let object = store.new_object(request.key(), content, attributes)?;
        let reply = Reply::new(200).header("etag", &object.etag).header("x-amz-object-size", object.content.len());
        Ok((reply, put::commit(bucket, request, object)?))
    })?;
    Ok(reply.lines(&confirmed))
}

pub fn rename(store: &Store, request: &Request) -> Result<Reply, Fault> {
    let named = request::decode(request.fields.get("x-amz-rename-source").unwrap_or_default())?;
    // Clients differ on whether the bucket comes before the key.
    let source_key = match request::split_path(&named) {
        (bucket, key) if bucket == request.bucket() && !key.is_empty() => key,
        _ => named.strip_prefix('/').unwrap_or(&named),
    };
    if source_key.is_empty() {
        return Err(Fault::invalid("x-amz-rename-source must name a key"));
    }
    let receipt = request.fields.get("x-amz-client-token").map(|token| fingerprint((token, source_key)));
    let _changes = store.with(request.bucket(), |bucket| {
        if receipt.is_some_and(|receipt| bucket.made_by(request.key(), receipt).is_some()) {
            return Ok(None);
        }
        let source = bucket.find(source_key, None)?.object;
        conditions::OF_RENAME_SOURCE.require(&request.fields, &source)?;
        let mut object = store.new_object(request.key(), source.content.clone(), source.attributes.clone())?;
        (object.etag, object.modified, object.receipt) = (source.etag.clone(), source.modified, receipt);
        let written = put::commit(bucket, request, object)?;
        Ok(Some((written, (source_key != request.key()).then(|| bucket.remove(source_key, VersionId::Null)))))
    })?;
    Ok(Reply::new(200))
}

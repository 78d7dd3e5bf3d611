//! PutObject, and the last step of every call that makes an object.

use crate::server::bucket::{Bucket, Change};
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::{Attributes, Object};
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::store::Store;
use crate::server::versions::Holds;
use crate::server::{conditions, digest, tags};
use std::sync::Arc;

pub fn object(store: &Store, request: &Request, content: Content) -> Result<Reply, Fault> {
    let confirmed = digest::verify_checksums(&request.fields, &content)?;
    let tags = store.new_tags(tags::in_header(&request.fields)?)?;
    let object = store.new_object(request.key(), content, Attributes::from_request(request)?)?.with_tags(tags);
    let reply = Reply::new(200).header("etag", &object.etag).lines(&confirmed);
    Ok(reply.version(store.with(request.bucket(), |bucket| commit(bucket, request, object))?.version))
}

/// Stores `object` if the request's conditions hold.
pub fn commit(bucket: &mut Bucket, request: &Request, object: Object) -> Result<Change, Fault> {
    conditions::check_write(&request.fields, bucket.current(request.key()))?;
    Ok(bucket.push(request.key(), Holds::Object(Arc::new(object))))
}

//! PutObject, and the last step of every call that makes an object.

use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::{Attributes, Object};
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::store::{Bucket, Store};
use crate::server::{conditions, digest};
use std::sync::Arc;

pub fn object(store: &Store, request: &Request, content: Content) -> Result<Reply, Fault> {
    let confirmed = digest::verify_checksums(&request.fields, &content)?;
    let object = store.new_object(request.key(), content, Attributes::from_request(&request.fields)?)?;
    let reply = Reply::new(200).header("etag", &object.etag).lines(&confirmed);
    store.with(request.bucket(), |bucket| commit(bucket, request, object))?;
    Ok(reply)
}

/// Stores `object` if the request's conditions hold. Returns the one replaced, to be freed outside the lock.
pub fn commit(bucket: &mut Bucket, request: &Request, object: Object) -> Result<Option<Arc<Object>>, Fault> {
    conditions::check_write(&request.fields, bucket.objects.get(request.key()))?;
    Ok(bucket.objects.insert(request.key().to_owned(), Arc::new(object)))
}

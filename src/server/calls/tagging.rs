//! GetObjectTagging, PutObjectTagging and DeleteObjectTagging.

use crate::server::bucket::Found;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::{State, read_document};
use crate::server::store::Store;
use crate::server::tags::Tag;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", bound(deserialize = "L: Deserialize<'de> + Default"))]
struct Tagging<L> {
    tag_set: TagSet<L>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct TagSet<L> {
    #[serde(default)]
    tag: L,
}

pub fn get(state: &State, request: &Request) -> Result<Reply, Fault> {
    let found = find(&state.store, request)?;
    let tags = found.object.tags.load_full();
    let tag: &[Tag] = tags.as_ref().map_or(&[], |tags| &tags.list);
    Ok(state.document("Tagging", &Tagging { tag_set: TagSet { tag } })?.version(found.version))
}

pub fn put(store: &Store, request: &Request, body: &Bytes) -> Result<Reply, Fault> {
    let asked: Tagging<Vec<Tag>> = read_document(request, "Tagging", body)?;
    let found = find(store, request)?;
    found.object.tags.store(store.new_tags(asked.tag_set.tag)?);
    Ok(Reply::new(200).version(found.version))
}

pub fn delete(store: &Store, request: &Request) -> Result<Reply, Fault> {
    let found = find(store, request)?;
    found.object.tags.store(None);
    Ok(Reply::new(204).version(found.version))
}

fn find(store: &Store, request: &Request) -> Result<Found, Fault> {
    store.find(request.bucket(), request.key(), request.version_id()?)
}

//! Reads and sets an object's tags. A server that ignores `?tagging` would read or replace the object instead.

use super::inventory::{lacks, read_beside_object, unless_trusted};
use super::request::{self, Attempts};
use super::{Call, probe};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::tagging::{self, Tags};
use crate::{Error, ErrorKind, Result};
use std::sync::Arc;

const TAGS: &str = "object tags";

pub(crate) async fn get(call: &Arc<Call>, object: &ObjectRef) -> Result<Tags> {
    probe::check_read(call, object).await?;
    read(call, object).await
}

pub(crate) async fn set(call: &Arc<Call>, object: &ObjectRef, tags: &Tags) -> Result<()> {
    probe::check_read(call, object).await?;
    if !call.tenant.capabilities.is_aws {
        let why = "its tags are read first, to be sure that the server has tags";
        // No tags may be all that a server ever answers.
        let is_unproven = unless_trusted(call, read(call, object).await, why)?.is_empty();
        if is_unproven && !probe::keeps_tagged_objects(call, &object.headers).await.map_err(lacks(TAGS))? {
            return Err(lacks(TAGS)(Error::new(ErrorKind::Unsupported, "it would store them in place of the object")));
        }
    }
    request::perform(call, &tagging::put(object, tags)).await.map_err(lacks(TAGS))
}

async fn read(call: &Arc<Call>, object: &ObjectRef) -> Result<Tags> {
    let (request, mut first) = (tagging::get(object), Attempts::new(call, None));
    // SeaweedFS answers 500 if there is no such key.
    first.is_final = |error| error.status() == Some(500);
    let tags = match read_beside_object(first, &request, tagging::parse_tags).await {
        Err(error) if error.status() == Some(500) => match request::head(call, object).await {
            Err(missing) if missing.kind() == ErrorKind::NotFound => Err(missing),
            _ => read_beside_object(Attempts::new(call, None), &request, tagging::parse_tags).await,
        },
        tags => tags,
    };
    tags.map_err(lacks(TAGS))
}

//! A server that does not know `PUT ?tagging` stores the document of tags in place of the object.

use super::scratch::{Experiment, SCRATCH_BYTES, Scratch, for_reads};
use crate::engine::{Call, request};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::tagging;
use crate::{ErrorKind, Result};

/// Whether an object's bytes outlive the setting of its tags. The caller must hold no permit.
pub(crate) async fn keeps_tagged_objects(call: &Call, headers: &Headers) -> Result<bool> {
    if !call.may_probe() {
        return Ok(true);
    }
    let experiment = || -> Experiment<bool> { Box::new(|scratch| Box::pin(tag_scratch_object(scratch))) };
    match Box::pin(call.capabilities().tagging.find((), call, headers, experiment)).await {
        // Whoever may not write an object cannot replace one by mistake.
        Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(true),
        found => found.map_err(|error| error.and("that was a scratch object, to learn whether the server has tags")),
    }
}

async fn tag_scratch_object(scratch: &Scratch) -> Result<bool> {
    let object = ObjectRef { location: scratch.beside("")?, version: None, headers: for_reads(&scratch.headers) };
    scratch.put(&object.location, SCRATCH_BYTES).await?;
    request::perform(&scratch.call, &tagging::put(&object, &tagging::from_header("objring=probe"))).await?;
    Ok(request::head(&scratch.call, &object).await?.size() == Some(SCRATCH_BYTES.len() as u64))
}

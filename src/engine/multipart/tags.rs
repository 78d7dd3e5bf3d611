//! The tags of an object that is made of parts.

use crate::Result;
use crate::engine::request::Attempts;
use crate::engine::{Call, request};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::Upload;
use crate::protocol::s3::object::ObjectInfo;
use crate::protocol::s3::put::Stored;
use crate::protocol::s3::tagging;
use std::sync::Arc;

/// A single copy takes the source's tags by itself, and an upload has to be told them.
pub(crate) async fn inherit(
    call: &Arc<Call>,
    source: &ObjectRef,
    info: &ObjectInfo,
    headers: &mut Headers,
) -> Result<()> {
    let replaced = headers.get("x-amz-tagging-directive").is_some_and(|name| name.eq_ignore_ascii_case("REPLACE"));
    headers.remove("x-amz-tagging-directive");
    // Reading tags is a right of its own. AWS's HEAD does not always count them.
    let count = info.header("x-amz-tagging-count");
    if replaced || headers.get("x-amz-tagging").is_some() || count.map_or(!call.is_on_aws(), |count| count == "0") {
        return Ok(());
    }
    match Attempts::new(call, None).exchange(&tagging::get(source), |_, body| tagging::parse(body)).await {
        Ok(tags) if tags.is_empty() => Ok(()),
        Ok(tags) => {
            headers.set("x-amz-tagging", tags);
            Ok(())
        }
        Err(error) if count.is_none() && !error.is_transient() => Ok(()),
        Err(error) => Err(error.during("COPY from", &source.location).and("its tags must be read, or replaced")),
    }
}

/// Sets the tags of a completed upload, if the server shows that it has dropped them, as Ceph does.
pub(super) async fn restore(call: &Arc<Call>, upload: &Upload, stored: &Stored) -> Result<()> {
    let Some(tags) = upload.headers.get("x-amz-tagging").filter(|tags| !tags.is_empty()) else { return Ok(()) };
    let kept = &call.capabilities().multipart_tags;
    if kept.get() == Some(true) {
        return Ok(());
    }
    let object = upload.object();
    // The tags of another writer's object are not ours to judge or to set.
    let info = request::head(call, &object).await.ok().filter(|info| info.etag() == stored.etag.as_deref());
    let Some(count) = info.as_ref().and_then(|info| info.header("x-amz-tagging-count")) else { return Ok(()) };
    kept.learn(count != "0");
    if count != "0" {
        return Ok(());
    }
    let request =
        tagging::put(&ObjectRef { version: stored.version_id.clone(), ..object }, &tagging::from_header(tags));
    request::perform(call, &request).await.map_err(|error| error.and("the object is stored, but without its tags"))
}

//! The calls that move no object bytes.

use super::attempts::Attempts;
use super::{Call, capabilities};
use crate::Result;
use crate::s3::Request;
use crate::s3::get::Source;
use crate::s3::list::{Listing, Page};
use crate::s3::object::ObjectInfo;
use std::sync::Arc;

/// A HEAD of a key that comes from the caller.
pub(crate) async fn describe(call: &Arc<Call>, source: &Source) -> Result<ObjectInfo> {
    capabilities::check_read(call, source).await?;
    head(call, source).await
}

pub(super) async fn head(call: &Arc<Call>, source: &Source) -> Result<ObjectInfo> {
    Attempts::new(call, None).exchange(&source.head(), |head, _| source.info_from_head(head)).await
}

/// Sends a request of which only the success matters.
pub(crate) async fn perform(call: &Arc<Call>, request: &Request) -> Result<()> {
    Attempts::new(call, None).commit(request, |_, _| Ok(())).await
}

pub(crate) async fn list_page(call: &Arc<Call>, listing: &Listing, token: Option<&str>) -> Result<Page> {
    Attempts::new(call, None).exchange(&listing.request(token), |_, body| listing.parse(body)).await
}

//! Deleting, one key or hundreds at a time. What does not exist counts as deleted.

use super::probe;
use super::request::Attempts;
use super::{Call, request};
use crate::endpoint::capabilities::Write;
use crate::protocol::s3::delete;
use crate::protocol::s3::headers::Headers;
use crate::{Error, ErrorKind, Location, Result};
use futures_util::{StreamExt, stream};
use std::sync::Arc;

const REQUESTS_AT_ONCE: usize = 16;

/// Deletes the call's own location.
pub(crate) async fn one(call: &Arc<Call>, version: Option<&str>, mut headers: Headers) -> Result<()> {
    if version.is_none() && !probe::is_safe_to_delete(call, &call.location, &headers).await? {
        return Ok(());
    }
    probe::check_conditions(call, Write::Delete, &mut headers).await?;
    request::delete_one(call, &call.location, version, headers).await
}

/// Deletes keys of the call's bucket: in one request where that works, and one by one where it does not.
pub(crate) async fn batch(call: &Arc<Call>, keys: Vec<Location>, headers: &Headers) -> Vec<Result<Location>> {
    let takes_bulk = &call.capabilities().bulk_delete;
    let (mut bulk, mut singles, mut results) = (Vec::new(), Vec::new(), Vec::new());
    let check = async |at: Location| (probe::is_safe_to_delete(call, &at, headers).await, at);
    let mut checked = stream::iter(keys).map(check).buffered(REQUESTS_AT_ONCE);
    while let Some((safe, at)) = checked.next().await {
        match safe {
            Ok(true) if delete::fits_in_xml(at.key()) && takes_bulk.get() != Some(false) => bulk.push(at),
            Ok(true) => singles.push(at),
            Ok(false) => results.push(Ok(at)),
            Err(error) => results.push(Err(error.during("DELETE", &at))),
        }
    }
    let mut refused = false;
    if !bulk.is_empty() {
        let request = delete::many(&bulk, headers.clone());
        let outcomes = Attempts::new(call, None).exchange(&request, |_, body| delete::parse_many(&bulk, body)).await;
        let answered = outcomes.is_ok();
        refused = outcomes.as_ref().is_err_and(may_be_about_the_bulk_call);
        let outcomes = outcomes.inspect(|_| takes_bulk.learn(true));
        for (at, outcome) in bulk.iter().zip(outcomes.unwrap_or_else(|error| vec![Err(error); bulk.len()])) {
            match outcome {
                Err(error) if refused || (answered && error.is_transient()) => singles.push(at.clone()),
                outcome => results.push(outcome.map_err(|error| error.during("DELETE", at))),
            }
        }
    }
    let delete_one = async |at: Location| match request::delete_one(call, &at, None, headers.clone()).await {
        Ok(()) if refused => {
            takes_bulk.learn(false);
            Ok(at)
        }
        Ok(()) => Ok(at),
        Err(error) => Err(error.during("DELETE", &at)),
    };
    results.extend(stream::iter(singles).map(delete_one).buffer_unordered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await);
    results
}

/// Whether single deletes might not meet this refusal. A policy or a gateway may forbid just the POST.
fn may_be_about_the_bulk_call(error: &Error) -> bool {
    match (error.status(), error.code()) {
        (Some(400 | 405 | 411 | 413 | 415 | 501), _) => error.kind() != ErrorKind::AccessDenied,
        (Some(403), code) => matches!(code, None | Some("AccessDenied")),
        (Some(404), code) => code != Some("NoSuchBucket"),
        _ => false,
    }
}

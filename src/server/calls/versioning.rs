//! GetBucketVersioning and PutBucketVersioning.

use crate::server::bucket::Versioning;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::{State, read_document};
use crate::server::store::Store;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

const ROOT: &str = "VersioningConfiguration";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Configuration {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
    #[serde(skip_serializing)]
    mfa_delete: Option<String>,
}

pub fn get(state: &State, request: &Request) -> Result<Reply, Fault> {
    let status = match state.store.with(request.bucket(), |bucket| Ok(bucket.versioning))? {
        Versioning::Never => None,
        Versioning::Enabled => Some("Enabled".to_owned()),
        Versioning::Suspended => Some("Suspended".to_owned()),
    };
    state.document(ROOT, &Configuration { status, mfa_delete: None })
}

pub fn put(store: &Store, request: &Request, body: &Bytes) -> Result<Reply, Fault> {
    let asked: Configuration = read_document(request, ROOT, body)?;
    if asked.mfa_delete.is_some_and(|setting| setting != "Disabled") {
        return Err(Fault::not_implemented("MFA delete"));
    }
    let versioning = match asked.status.as_deref() {
        Some("Enabled") => Versioning::Enabled,
        Some("Suspended") => Versioning::Suspended,
        _ => return Err(Fault::malformed_xml("The status must be Enabled or Suspended")),
    };
    store.with(request.bucket(), |bucket| {
        bucket.versioning = versioning;
        Ok(Reply::new(200))
    })
}

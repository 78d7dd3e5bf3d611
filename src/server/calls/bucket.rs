//! CreateBucket and ListBuckets.

use crate::server::fault::Fault;
use crate::server::reply::{Reply, xml_time};
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::store::Store;
use serde::Serialize;

/// The body names a region, and every region is this one.
pub fn create(store: &Store, request: &Request) -> Result<Reply, Fault> {
    let name = request.bucket();
    let legal = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    if !legal || !(3..=63).contains(&name.len()) || name.trim_matches(['.', '-']) != name {
        let rule = "A bucket's name has 3 to 63 lower-case letters and digits, with '.' and '-' allowed between them";
        return Err(Fault::new(400, "InvalidBucketName", rule));
    }
    store.create_bucket(name)?;
    Ok(Reply::new(200).header("location", format_args!("/{name}")))
}

pub fn list(state: &State) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        buckets: Buckets,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Buckets {
        bucket: Vec<Entry>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Entry {
        name: String,
        creation_date: String,
    }
    let entries = state.store.buckets().into_iter().map(|(name, time)| Entry { name, creation_date: xml_time(time) });
    state.document("ListAllMyBucketsResult", &Listed { buckets: Buckets { bucket: entries.collect() } })
}

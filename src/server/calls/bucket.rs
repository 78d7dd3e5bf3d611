//! CreateBucket and ListBuckets.

use crate::location::is_directory_bucket;
use crate::server::auth::is_signed_for_express;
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

/// ListDirectoryBuckets too. As on S3, each lists only its own kind.
pub fn list(state: &State, request: &Request) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        buckets: Buckets,
        #[serde(skip_serializing_if = "Option::is_none")]
        continuation_token: Option<String>,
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
    let of_directories = is_signed_for_express(request);
    let (root, size_parameter) = match of_directories {
        true => ("ListAllMyDirectoryBucketsResult", "max-directory-buckets"),
        false => ("ListAllMyBucketsResult", "max-buckets"),
    };
    let page_size = request.number(size_parameter)?.map_or(usize::MAX, |size| size.max(1) as usize);
    let [prefix, after] = ["prefix", "continuation-token"].map(|name| request.parameter(name).unwrap_or_default());
    let wanted = |name: &str| is_directory_bucket(name) == of_directories && name.starts_with(prefix) && name > after;
    let mut entries = state.store.buckets().into_iter().filter(|(name, _)| wanted(name));
    let page = entries.by_ref().take(page_size).map(|(name, time)| Entry { name, creation_date: xml_time(time) });
    let bucket: Vec<Entry> = page.collect();
    let continuation_token = entries.next().and(bucket.last()).map(|last| last.name.clone());
    state.document(root, &Listed { buckets: Buckets { bucket }, continuation_token })
}

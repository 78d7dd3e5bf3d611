//! A sharded model's index: JSON whose `weight_map` names the file of each tensor. No I/O.

use super::header::{ByTensor, unreadable};
use super::{about_tensor, malformed};
use crate::{Error, Location, Result};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

const SHARDS_MAX: usize = 10_000;

/// Each file, with the names of the tensors that are to be taken from it.
pub(super) type Shards = BTreeMap<Location, BTreeSet<String>>;

#[derive(Deserialize)]
struct Index {
    weight_map: ByTensor<String>,
}

pub(super) fn parse(index: &Location, json: &[u8]) -> Result<Shards> {
    let Index { weight_map } = serde_json::from_slice(json).map_err(|cause| unreadable("index", &cause))?;
    let folder = index.key().trim_end_matches(|c| c != '/');
    let mut shards = Shards::new();
    for (tensor, file) in weight_map.tensors {
        let shard = within_folder(&file).and_then(|path| index.with_key(&format!("{folder}{path}")).ok());
        let fault = format_args!("is said to be in '{file:.200}', which is no file within the index's folder");
        shards.entry(shard.ok_or_else(|| malformed(about_tensor(&tensor, fault)))?).or_default().insert(tensor);
        if shards.len() > SHARDS_MAX {
            return Err(Error::limit(format!("the index names more than the limit of {SHARDS_MAX} files")));
        }
    }
    Ok(shards)
}

/// S3 takes `..` and `\` in a key as plain text, but a proxy or a server on a file system may not.
fn within_folder(path: &str) -> Option<String> {
    let segments: Vec<&str> = path.split('/').filter(|&segment| segment != ".").collect();
    let plain = |segment: &&str| !matches!(*segment, "" | "..") && !segment.contains('\\');
    (!segments.is_empty() && segments.iter().all(plain)).then(|| segments.join("/"))
}

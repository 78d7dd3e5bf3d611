//! ListObjectVersions.

use super::query::{CommonPrefix, Echo, Query};
use super::walk;
use crate::server::bucket::Bucket;
use crate::server::fault::Fault;
use crate::server::reply::{Reply, xml_time};
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::version_id::VersionId;
use crate::server::versions::{Version, Versions};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Page<'a> {
    name: &'a str,
    #[serde(flatten)]
    echo: Echo,
    key_marker: String,
    version_id_marker: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_key_marker: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_version_id_marker: Option<String>,
    max_keys: usize,
    is_truncated: bool,
    #[serde(flatten, serialize_with = "interleaved")]
    versions: Vec<Listed<'a>>,
    common_prefixes: Vec<CommonPrefix>,
}

/// A delete marker lacks the last three.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed<'a> {
    key: String,
    version_id: String,
    is_latest: bool,
    last_modified: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    e_tag: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    storage_class: Option<&'static str>,
}

struct Entry {
    name: String,
    /// `None` for a common prefix.
    version: Option<Version>,
    is_latest: bool,
}

pub fn page(state: &State, request: &Request) -> Result<Reply, Fault> {
    let query = Query::of(request, "max-keys")?;
    let [key_marker, id_marker] = ["key-marker", "version-id-marker"].map(|name| request.parameter(name).unwrap_or(""));
    if key_marker.is_empty() && !id_marker.is_empty() {
        return Err(Fault::invalid("A version-id-marker needs a key-marker"));
    }
    let after_id = Some(id_marker).filter(|id| !id.is_empty()).map(str::parse).transpose()?;
    let (entries, is_truncated) = state.store.with(request.bucket(), |bucket| {
        let rest = after_id.and_then(|id| rest_of_key(bucket, &query, key_marker, id)).into_iter().flatten();
        let later = walk::in_key_order(bucket, &query, key_marker, |_| true).flat_map(|(name, versions)| {
            let prefix = versions.is_none().then(|| Entry { name: name.to_owned(), version: None, is_latest: false });
            versions.into_iter().flat_map(move |versions| older_than(name, versions, u64::MAX)).chain(prefix)
        });
        Ok(query.page(rest.chain(later)))
    })?;

    let (mut versions, mut common_prefixes) = (Vec::new(), Vec::new());
    for Entry { name, version, is_latest } in &entries {
        match version {
            Some(version) => versions.push(Listed::new(query.encode(name), version, *is_latest)),
            None => common_prefixes.push(CommonPrefix { prefix: query.encode(name) }),
        }
    }
    let last = entries.last().filter(|_| is_truncated);
    let page = Page {
        name: request.bucket(),
        echo: query.echo(),
        key_marker: query.encode(key_marker),
        version_id_marker: id_marker,
        next_key_marker: last.map(|last| query.encode(&last.name)),
        next_version_id_marker: last.and_then(|last| Some(last.version.as_ref()?.id().to_string())),
        max_keys: query.page_size,
        is_truncated,
        versions,
        common_prefixes,
    };
    state.document("ListVersionsResult", &page)
}

/// The versions of `key` that follow `id`. If that was `null` and is gone, all are given, so that none is missed.
fn rest_of_key<'a>(
    bucket: &'a Bucket,
    query: &Query<'_>,
    key: &'a str,
    id: VersionId,
) -> Option<impl Iterator<Item = Entry> + use<'a>> {
    let (rest, versions) = (key.strip_prefix(query.prefix)?, bucket.keys.get(key)?);
    let sequence = match id {
        VersionId::Sequence(sequence) => sequence,
        VersionId::Null => versions.find(Some(id)).map_or(u64::MAX, |version| version.sequence),
    };
    query.delimiter.is_none_or(|delimiter| !rest.contains(delimiter)).then(|| older_than(key, versions, sequence))
}

fn older_than<'a>(key: &'a str, versions: &'a Versions, sequence: u64) -> impl Iterator<Item = Entry> + use<'a> {
    let older = versions.newest_first().enumerate().filter(move |(_, version)| version.sequence < sequence);
    older.map(|(index, version)| Entry { name: key.to_owned(), version: Some(version.clone()), is_latest: index == 0 })
}

impl Listed<'_> {
    fn new(key: String, version: &Version, is_latest: bool) -> Listed<'_> {
        let object = version.object();
        Listed {
            key,
            version_id: version.id().to_string(),
            is_latest,
            last_modified: xml_time(version.modified()),
            e_tag: object.map(|object| object.etag.as_str()),
            size: object.map(|object| object.content.len()),
            storage_class: object.map(|object| object.attributes.storage_class),
        }
    }
}

/// The two kinds of element are mixed in the order of their age.
fn interleaved<S: Serializer>(versions: &[Listed<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    let mut elements = serializer.serialize_map(None)?;
    for listed in versions {
        elements.serialize_entry(if listed.size.is_some() { "Version" } else { "DeleteMarker" }, listed)?;
    }
    elements.end()
}

//! Finding a model's files, and reading their headers.

use super::contents::Contents;
use super::file::{FIRST_READ_BYTES, ModelFile, OPERATION};
use super::header::{Header, JSON_MAX_BYTES};
use super::{Load, Placement, TensorInfo, about_tensor, index, malformed};
use crate::{Client, Error, ErrorKind, IntoLocation, Location, Object, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

/// What a folder is searched for, in the order that `transformers` has.
const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
const HEADERS_AT_ONCE: usize = 32;

/// The checked headers of a model's files. It is cheap to clone, and can be loaded from any number of times.
#[derive(Clone)]
pub struct Model(Arc<Contents>);

impl Model {
    /// Reads the header of a file, or those of all the files that an index (`*.json`) names.
    ///
    /// In a folder it looks for `model.safetensors`, and then for `model.safetensors.index.json`. A header or an index
    /// that breaks the format's rules is an [`ErrorKind::InvalidModel`], which names the tensor at fault.
    pub async fn open(client: &Client, location: impl IntoLocation) -> Result<Model> {
        let first = find(client, location.into_location()?).await?;
        let location = first.info().location().clone();
        let opened = match has_suffix(&location, ".json") {
            true => open_shards(client, first).await.map_err(|error| error.during(OPERATION, &location))?,
            false => vec![ModelFile::open(client, first).await?],
        };
        let (mut files, mut tensors, mut metadata) = (Vec::new(), Vec::new(), None);
        for (file, header) in opened {
            tensors.extend(header.tensors.into_iter().map(|tensor| TensorInfo { file: files.len(), ..tensor }));
            metadata.get_or_insert(header.metadata);
            files.push(Arc::new(file));
        }
        let by_name = tensors.iter().enumerate().map(|(at, tensor)| (Arc::clone(&tensor.name), at)).collect();
        let (client, metadata) = (client.clone(), metadata.unwrap_or_default());
        Ok(Model(Arc::new(Contents { client, location, files, tensors, by_name, metadata })))
    }

    /// The file or index that was read.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// Every tensor, by file and then by offset. Of a sharded model, those that its index names.
    pub fn tensors(&self) -> &[TensorInfo] {
        &self.0.tensors
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&TensorInfo> {
        self.0.tensor(name)
    }

    /// The header's `__metadata__`. Of a sharded model, that of its first file.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.0.metadata
    }

    /// Fetches what `placements` name. A tensor may have any number of them, and is still fetched once.
    pub fn load(&self, placements: impl IntoIterator<Item = Placement>) -> Load {
        Load::new(Arc::clone(&self.0), placements.into_iter().collect())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// The start of the file, or the whole of the index, that `location` stands for.
async fn find(client: &Client, location: Location) -> Result<Object> {
    if has_suffix(&location, ".safetensors") || has_suffix(&location, ".json") {
        return read_first(client, &location).await;
    }
    // Whoever may not list a bucket is denied the keys that it lacks.
    let is_absent = |error: &Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AccessDenied);
    let mut folder = location.key().trim_end_matches('/').to_owned();
    if !folder.is_empty() && folder == location.key() {
        match read_first(client, &location).await {
            Err(error) if is_absent(&error) => {}
            // Some tools mark a folder with an empty object.
            Ok(marker) if marker.bytes().is_empty() => {}
            found => return found,
        }
    }
    if !folder.is_empty() {
        folder.push('/');
    }
    let [file, index] = USUAL_NAMES.map(|name| location.with_key(&format!("{folder}{name}")));
    let refusal = match read_first(client, &file?).await {
        Err(error) if is_absent(&error) => error,
        found => return found,
    };
    match read_first(client, &index?).await {
        Err(error) if is_absent(&error) => {
            let (kind, names) = (refusal.kind(), USUAL_NAMES.join(" or "));
            Err(refusal.meaning(kind, &format!("{location} is no model, and no folder with a readable {names}")))
        }
        found => found,
    }
}

async fn read_first(client: &Client, location: &Location) -> Result<Object> {
    let len = if has_suffix(location, ".json") { JSON_MAX_BYTES } else { FIRST_READ_BYTES };
    client.get(location).range(..len).await
}

fn has_suffix(location: &Location, suffix: &str) -> bool {
    location.key().to_ascii_lowercase().ends_with(suffix)
}

async fn open_shards(client: &Client, index: Object) -> Result<Vec<(ModelFile, Header)>> {
    if index.info().size().is_some_and(|size| size > JSON_MAX_BYTES) {
        return Err(Error::limit(format!("the index is over the limit of {JSON_MAX_BYTES} bytes")));
    }
    let shards = index::parse(index.info().location(), index.bytes())?.into_iter().enumerate();
    let opening = shards.map(|(at, (location, names))| open_shard(client.clone(), location, names, at == 0));
    stream::iter(opening).buffered(HEADERS_AT_ONCE).try_collect().await
}

/// Keeps no more of the header than the model will, so that the index's size bounds that of all its headers.
async fn open_shard(
    client: Client,
    location: Location,
    mut names: BTreeSet<String>,
    is_first: bool,
) -> Result<(ModelFile, Header)> {
    let start = client.get(&location).range(..FIRST_READ_BYTES).await?;
    let (file, mut header) = ModelFile::open(&client, start).await?;
    header.tensors.retain(|tensor| names.remove(tensor.name()));
    header.tensors.shrink_to_fit();
    if !is_first {
        header.metadata.clear();
    }
    match names.first() {
        Some(name) => Err(malformed(about_tensor(name, format_args!("is not in {location}, where the index has it")))),
        None => Ok((file, header)),
    }
}

//! The files and tensors of a model, which it shares with its loads.

use super::TensorInfo;
use super::file::ModelFile;
use crate::{Client, Location};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

pub(super) struct Contents {
    pub(super) client: Client,
    pub(super) location: Location,
    pub(super) files: Vec<Arc<ModelFile>>,
    pub(super) tensors: Vec<TensorInfo>,
    pub(super) by_name: HashMap<Arc<str>, usize>,
    pub(super) metadata: BTreeMap<String, String>,
}

impl Contents {
    pub(super) fn tensor(&self, name: &str) -> Option<&TensorInfo> {
        self.by_name.get(name).map(|&at| &self.tensors[at])
    }
}

/// Users know it as the `Model`.
impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Model");
        fields.field("location", &self.location).field("tensors", &self.tensors.len()).finish_non_exhaustive()
    }
}

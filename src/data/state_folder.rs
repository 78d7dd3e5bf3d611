//! Where an upload keeps its state. The folder of its file may be read-only, or be uploaded itself.

use super::claim::cannot_use;
use super::journal::digest;
use crate::{Error, Location, Result};
use objring_runtime::staged::Kept;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// `None` for a user who has no home.
#[derive(Clone)]
pub(crate) struct StateFolder(pub(crate) Option<PathBuf>);

impl StateFolder {
    pub(crate) fn from_env() -> StateFolder {
        let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let all = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        StateFolder(all.map(|all| all.join("objring")))
    }

    /// The path of an upload's state, if that is `needed` or exists. It blocks.
    pub(crate) fn find(&self, file: &Path, endpoint: &str, to: &Location, needed: bool) -> Result<Option<Arc<Path>>> {
        let Some(folder) = &self.0 else {
            let homeless = || Error::invalid("there is no folder for the upload's state: set XDG_STATE_HOME or HOME");
            return if needed { Err(homeless()) } else { Ok(None) };
        };
        let file = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
        let words =
            [endpoint.as_bytes(), to.bucket().as_bytes(), to.key().as_bytes(), file.as_os_str().as_encoded_bytes()];
        let path = folder.join(Kept::State.name(digest(&words)));
        if needed {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|cause| cannot_use(folder, cause))?;
        }
        // The working folder may change before the upload ends.
        Ok((needed || path.exists()).then(|| std::path::absolute(&path).unwrap_or(path).into()))
    }
}

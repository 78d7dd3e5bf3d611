//! The public face of copying, moving and syncing folders.

use super::filter::Filter;
use super::place::{IntoPlace, Place};
use super::plan::{self, Comparison, Scope, SyncRules};
use super::run::{Run, awaitable};
use super::settings::{Settings, common_options, transfer_options};
use crate::{Client, Result};
use std::sync::Arc;

impl Client {
    /// Transfers everything in a folder, as `objring cp -r` does. `s3://bucket/logs` means `logs/`.
    pub fn transfer_folder(&self, source: impl IntoPlace, destination: impl IntoPlace) -> FolderTransfer {
        FolderTransfer(Folders::new(self, source, destination))
    }

    /// Transfers what is missing from a folder or has changed, as `objring sync` does.
    ///
    /// A source that does not exist is an error, as is a prefix with nothing under it. Listings of over 16,384 keys are
    /// sorted through a file in `TMPDIR`, so that memory does not grow with them.
    pub fn sync(&self, source: impl IntoPlace, destination: impl IntoPlace) -> FolderSync {
        FolderSync(Folders::new(self, source, destination), SyncRules::default())
    }
}

/// The transfer of a folder. Awaiting it gives a [`Summary`](super::Summary), or stops at the first failure.
#[must_use = "a call does nothing until it is awaited"]
pub struct FolderTransfer(Folders);

/// A sync. Awaiting it gives a [`Summary`](super::Summary), or stops at the first failure.
#[must_use = "a call does nothing until it is awaited"]
pub struct FolderSync(Folders, SyncRules);

struct Folders {
    settings: Settings,
    ends: Result<(Place, Place)>,
    scope: Scope,
}

macro_rules! folder_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Looks only at what this takes, on either side.
            pub fn filter(mut self, filter: Filter) -> Self {
                self.0.scope.filter = filter;
                self
            }

            /// Does only the part of one of several processes that share the work: the names for which `owns` holds.
            pub fn share(mut self, owns: impl Fn(&str) -> bool + Send + 'static) -> Self {
                self.0.scope.owns = Box::new(owns);
                self
            }

            /// Calls `queued` with the size of each transfer as it is planned, from another thread: for a progress bar.
            pub fn on_queued(mut self, queued: impl Fn(u64) + Send + 'static) -> Self {
                self.0.scope.queued = Box::new(queued);
                self
            }

            fn settings(&mut self) -> &mut Settings {
                &mut self.0.settings
            }
        }
    )*};
}

common_options!(FolderTransfer, FolderSync);
transfer_options!(FolderTransfer, FolderSync);
folder_options!(FolderTransfer, FolderSync);
awaitable!(FolderTransfer, FolderSync);

impl FolderTransfer {
    /// Removes each source as [`Transfer::remove_source`](super::Transfer::remove_source) does. Folders stay, and so
    /// do the files in linked ones.
    pub fn remove_source(mut self, on: bool) -> FolderTransfer {
        self.0.settings.remove_source = on;
        self
    }

    /// Starts, and gives each record and failure.
    pub async fn run(self) -> Result<Run> {
        self.0.run(None).await
    }
}

impl FolderSync {
    /// Also deletes what the source lacks and the filter takes. That comes last, and only if nothing has failed.
    pub fn delete(mut self) -> FolderSync {
        self.1.delete = true;
        self
    }

    /// Chooses how two ends of one size are compared.
    pub fn compare(mut self, comparison: Comparison) -> FolderSync {
        self.1.comparison = comparison;
        self
    }

    /// Starts, and gives each record and failure.
    pub async fn run(self) -> Result<Run> {
        self.0.run(Some(self.1)).await
    }
}

impl Folders {
    fn new(client: &Client, source: impl IntoPlace, destination: impl IntoPlace) -> Folders {
        let ends = || Ok((source.into_place()?.into_folder()?, destination.into_place()?.into_folder()?));
        Folders { settings: Settings::new(client), ends: ends(), scope: Scope::default() }
    }

    async fn run(self, sync: Option<SyncRules>) -> Result<Run> {
        let (settings, (source, destination), mut scope) = (Arc::new(self.settings), self.ends?, self.scope);
        settings.check()?;
        scope.filter = scope.filter.below(&[&source, &destination])?;
        let is_one_store = plan::check_overlap(&settings, &source, &destination, sync.is_some()).await?;
        let folders = plan::Folders { settings: Arc::clone(&settings), source, destination, scope, is_one_store };
        Run::start(settings, move |queue| match sync {
            Some(rules) => plan::sync(&folders, rules, queue),
            None => plan::everything(&folders, queue),
        })
        .await
    }
}

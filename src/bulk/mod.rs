//! What `cp`, `mv`, `sync` and `rm -r` do: files and whole folders, between a disk and a bucket or between buckets.
//!
#![doc = example_with_client!()]
//! use objring::bulk::Filter;
//!
//! let folder = tempfile::tempdir()?;
//! let sync = || client.sync("s3://test", folder.path()).delete();
//! assert_eq!(sync().filter(Filter::new().exclude("*.tmp")?).await?.transferred, 1);
//!
//! std::fs::write(folder.path().join("stray"), "")?;
//! let mut run = sync().run().await?;
//! while let Some(record) = run.next().await {
//!     assert!(record?.to_string().starts_with("delete: "));
//! }
//! assert_eq!((run.summary().unchanged, run.summary().deleted), (1, 1));
//! # Ok(()) }
//! ```

mod delete_folder;
mod filter;
mod folder_transfer;
mod object;
mod place;
mod plan;
mod record;
mod run;
mod scan;
mod settings;
mod step;

pub use delete_folder::DeleteFolder;
pub use filter::Filter;
pub use folder_transfer::{FolderSync, FolderTransfer};
pub use object::Transfer;
pub use place::{IntoPlace, Place};
pub use plan::Comparison;
pub use record::{Failure, Operation, Record, Summary};
pub use run::Run;

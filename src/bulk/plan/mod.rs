//! Turns scans into steps, on the planner's thread.

mod compare;
mod deletions;
mod everything;
mod folders;
mod landing;
mod overlap;
mod sync;

pub use compare::Comparison;
pub(super) use deletions::delete_objects;
pub(super) use everything::everything;
pub(super) use folders::{Folders, Scope};
pub(super) use overlap::check_overlap;
pub(super) use sync::{SyncRules, sync};

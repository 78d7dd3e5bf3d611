//! One request, over as many attempts as it takes: permits, retries and hedges.

mod attempts;
mod directory_bucket;
mod hedge;
mod retry;
mod session;
mod simple;
mod straggler;

pub(crate) use attempts::{Attempts, lost_a_race, may_be_about_checksums};
pub(crate) use directory_bucket::{append, rename};
pub(crate) use simple::{delete_one, head, list_page, perform};
pub(crate) use straggler::StragglerMonitor;

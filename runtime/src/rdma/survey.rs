//! What this host has of rdma-core's libraries.

use super::context;
use super::library::{Mlx5, RdmaCm, Verbs};
use crate::library::{LoadError, c_text};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// The release whose headers `sys` follows.
pub const BUILT_FOR: &str = "rdma-core 44";

/// The state of one library.
#[derive(Debug)]
pub enum Finding {
    /// It could not be loaded, for this reason.
    Absent(String),
    /// It lacks a symbol that we require.
    Incomplete(String),
    /// It has all that we require.
    Loaded {
        /// Its release, or `unknown`.
        version: String,
        /// The devices that it lists. Only libibverbs has a list.
        devices: Option<Vec<String>>,
    },
}

/// Looks for `verbs`, `rdmacm` and `mlx5`. It blocks, and opens no device.
pub fn survey() -> [(&'static str, Finding); 3] {
    let devices = context::list().unwrap_or_default().into_iter().map(|device| device.name).collect();
    [
        ("verbs", finding(Verbs::loaded(), |table| table.ibv_get_device_list as _, Some(devices))),
        ("rdmacm", finding(RdmaCm::loaded(), |table| table.rdma_create_id as _, None)),
        ("mlx5", finding(Mlx5::loaded(), |table| table.mlx5dv_create_qp as _, None)),
    ]
}

fn finding<T>(
    table: &Result<T, LoadError>,
    function: fn(&T) -> *const c_void,
    devices: Option<Vec<String>>,
) -> Finding {
    match table {
        Ok(table) => Finding::Loaded { version: release(function(table)).unwrap_or("unknown".to_owned()), devices },
        Err(LoadError::Absent(reason)) => Finding::Absent(reason.clone()),
        Err(LoadError::Incomplete(reason)) => Finding::Incomplete(reason.clone()),
    }
}

/// No call gives the release, but it ends the name of the file: `libibverbs.so.1.14.44.0` is from 44.0.
fn release(function: *const c_void) -> Option<String> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `info` is read only once it is filled, and its name lasts as long as the library, which is never closed.
    let link =
        unsafe { (libc::dladdr(function, info.as_mut_ptr()) != 0).then(|| c_text(info.assume_init().dli_fname)) }?;
    let file = std::fs::canonicalize(link).ok()?;
    let numbers = file.file_name()?.to_str()?.split_once(".so.")?.1;
    Some(format!("rdma-core {}", numbers.splitn(3, '.').nth(2)?))
}

//! Reads the start of an object into GPU memory by RDMA, as hipObject's example of this name does.
//!
//! ```sh
//! get-object <size-bytes> [--live URL [bucket] [object]]
//! ```

mod hip_object;

use hip_object::{Setup, verdict};
use objring::{BoxError, Buffer, Report};
use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    verdict("GET", get().await)
}

async fn get() -> Result<Report, BoxError> {
    let setup = Setup::from_arguments()?;
    let get = setup.live.as_ref().map(|object| setup.client.get(object).range(..setup.size as u64));
    match (get, &setup.gpu) {
        (Some(get), Some(gpu)) => Ok(get.fill(gpu.alloc(setup.size).await?).await?.report().clone()),
        (Some(get), None) => Ok(get.fill(Buffer::for_overwrite(setup.size)?).await?.report().clone()),
        (None, Some(gpu)) => setup.rehearse(gpu.alloc(setup.size).await?).await,
        (None, None) => setup.rehearse(Buffer::for_overwrite(setup.size)?).await,
    }
}

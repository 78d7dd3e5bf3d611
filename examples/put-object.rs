//! Writes an object from GPU memory by RDMA, as hipObject's example of this name does. Byte N of it is N modulo 251.
//!
//! ```sh
//! put-object <size-bytes> [--live URL [bucket] [object]]
//! ```

mod hip_object;

use hip_object::{Setup, verdict};
use objring::{BoxError, Buffer, Payload, Report};
use std::process::ExitCode;

/// A prime, so that a misplaced page shows.
const PERIOD: usize = 251;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    verdict("PUT", put().await)
}

async fn put() -> Result<Report, BoxError> {
    let setup = Setup::from_arguments()?;
    let mut pattern = Buffer::for_overwrite(setup.size)?;
    pattern.iter_mut().enumerate().for_each(|(at, byte)| *byte = (at % PERIOD) as u8);
    let bytes: Payload = match &setup.gpu {
        Some(gpu) => gpu.alloc(setup.size).await?.write(pattern.into_bytes()).await?.into(),
        None => pattern.into(),
    };
    let Some(object) = &setup.live else { return setup.rehearse(bytes).await };
    let written = setup.client.put(object, bytes).await;
    // A failed upload is aborted in the background.
    setup.client.idle().await;
    Ok(written?.report().clone())
}

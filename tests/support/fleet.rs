//! Uploads to a fleet of which some members ignore tokens, while each object is watched.

use super::content::object;
use objring::{Client, ErrorKind};
use std::time::Duration;

pub const KEYS: u64 = 8;
pub const LEN: usize = 4200;

/// Whether `bytes` are those of some upload. Each one's version is its number.
pub fn is_whole(bytes: &[u8], uploads: u64) -> bool {
    let is_start = |&version: &u64| bytes.starts_with(&object(version, 8));
    (0..uploads).find(is_start).is_some_and(|version| bytes == object(version, LEN))
}

/// Makes `uploads` of them under `prefix`, and drops a fifth part way. Gives how many RDMA carried.
///
/// The client must demand RDMA, so that it goes on offering tokens.
pub async fn upload(client: &Client, prefix: &str, uploads: u64, stored: impl Fn(u64) -> Vec<u8>) -> u64 {
    let one_key = async |key: u64| {
        let (mut carried, mut usual) = (0, Duration::ZERO);
        for version in (key..uploads).step_by(KEYS as usize) {
            // A dropped upload may land later, so those have keys of their own.
            let dropped = fastrand::u8(..5) == 0;
            let put =
                client.put(format!("{prefix}{}{key}", if dropped { "dropped-" } else { "" }), object(version, LEN));
            let patience = if dropped { usual.mul_f64(fastrand::f64()) } else { Duration::MAX };
            match tokio::time::timeout(patience, put.into_future()).await {
                Ok(Ok(written)) => {
                    assert!(dropped || stored(key) == object(version, LEN), "upload {version} is not what is stored");
                    carried += u64::from(written.report().rdma_bytes() > 0);
                    usual = written.report().timings().total;
                }
                Ok(Err(error)) => assert_ne!(error.kind(), ErrorKind::OutcomeUnknown, "{error}"),
                Err(_) => {}
            }
        }
        carried
    };
    let carried = futures_util::future::join_all((0..KEYS).map(one_key)).await.iter().sum();
    client.idle().await;
    carried
}

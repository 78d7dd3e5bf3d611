//! A body that crawls far behind its peers is taken over.
//!
//! The rest is asked for on another connection. Only once that reply has begun, for the same version, is the first
//! socket shut down, which ends the receive and so brings the destination back.

use super::hedge::permit_to_hedge;
use crate::engine::Call;
use crate::engine::connection::Reply;
use futures_util::future::{Either, select};
use objring_runtime::{Interrupter, sleep, timeout_at};
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// A shorter body may be in the socket before it is read, so its time is no measure.
const WATCHED_MIN_BYTES: usize = 256 << 10;

/// Watches one read of a body that could be resumed.
pub(crate) struct StragglerMonitor {
    socket: Interrupter,
    len: usize,
    began: Instant,
    /// The count of paces when it began. Later ones met the same network.
    paces_before: usize,
}

impl StragglerMonitor {
    /// For a read of `len` bytes, if that is worth watching.
    pub(crate) fn new(call: &Call, reply: &Reply, len: usize) -> Option<StragglerMonitor> {
        (len >= WATCHED_MIN_BYTES && call.tenant.tuning.hedging).then(|| {
            let paces_before = call.tenant.endpoint.hedging.bodies();
            StragglerMonitor { socket: reply.interrupter(), len, began: Instant::now(), paces_before }
        })
    }

    /// Runs `read` to its end, which is forced if `replace` has given what to go on with.
    pub(crate) async fn watch<T, R>(
        &self,
        call: &Call,
        mut read: Pin<&mut impl Future<Output = T>>,
        replace: impl AsyncFnOnce() -> Option<R>,
    ) -> (T, Option<R>) {
        match timeout_at(self.began + call.tenant.endpoint.hedging.delay(), read.as_mut()).await {
            Ok(output) => (output, None),
            Err(_) => Box::pin(self.watch_closely(call, read, replace)).await,
        }
    }

    /// All of the bytes have come.
    pub(crate) fn finished(&self, call: &Call) {
        call.tenant.endpoint.hedging.record_body(self.len, self.began.elapsed());
    }

    async fn watch_closely<T, R>(
        &self,
        call: &Call,
        mut read: Pin<&mut impl Future<Output = T>>,
        replace: impl AsyncFnOnce() -> Option<R>,
    ) -> (T, Option<R>) {
        let (engine, hedging) = (call.engine(), &call.tenant.endpoint.hedging);
        let replaced = async {
            let permit = loop {
                if hedging.is_crawling(self.len, self.began.elapsed(), self.paces_before)
                    && let Some(permit) = permit_to_hedge(call).await
                {
                    break permit;
                }
                sleep(hedging.delay()).await;
            };
            let replacement = Box::pin(replace()).await;
            drop(permit);
            match replacement {
                Some(replacement) => replacement,
                None => pending().await,
            }
        };
        let replacement = match select(read.as_mut(), pin!(replaced)).await {
            Either::Left((output, _)) => return (output, None),
            Either::Right((replacement, _)) => replacement,
        };
        tracing::debug!(waited = ?self.began.elapsed(), "taking over a crawling body");
        engine.counters.hedges_won.fetch_add(1, Relaxed);
        self.socket.interrupt();
        (read.await, Some(replacement))
    }
}

//! Whether RDMA is worth trying, and what follows an attempt that did not move the bytes.

use crate::engine::Call;
use crate::engine::connection::{Failure, Miss, RetryAction};
use crate::engine::job::{Rdma, RdmaState};
use crate::engine::request::Attempts;
use crate::protocol::rdma::dialect::Dialect;
use crate::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Rdma {
    /// Whether a download of `len` bytes, if that is known, should ask with a HEAD so that no body has to be cut off.
    pub(crate) fn expects(&self, call: &Call, len: Option<u64>) -> bool {
        let large = len.map_or_else(|| self.objects_are_large.load(Relaxed), |len| len >= self.min_bytes);
        self.demanded || (large && call.capabilities().rdma.reads_work())
    }

    pub(crate) fn note_size(&self, size: u64) {
        self.objects_are_large.store(size >= self.min_bytes, Relaxed);
    }

    /// Lets the bytes go over TCP for `reason`, unless RDMA was demanded.
    pub(crate) fn fall_back(&self, call: &Call, reason: &str) -> Result<()> {
        if self.demanded {
            return Err(Error::new(ErrorKind::Rdma, format!("RDMA was demanded, but {reason}")));
        }
        call.trace.fell_back(reason.into());
        Ok(())
    }

    pub(super) fn moved(&self, attempts: &mut Attempts, dialect: Dialect, len: u64) {
        attempts.call.capabilities().rdma.succeeded();
        attempts.succeeded();
        attempts.release_permit();
        attempts.call.trace.update(|report| {
            report.rdma = Some(dialect.into());
            report.rdma_bytes += len;
        });
    }

    /// Decides what follows a miss: `true` is another attempt by RDMA, and `false` is TCP.
    pub(super) async fn after_miss(&self, attempts: &mut Attempts, dialect: Dialect, miss: Miss) -> Result<bool> {
        let known = &attempts.call.capabilities().rdma;
        let failure = match miss {
            Miss::Declined(reason) => {
                self.fall_back(&attempts.call, &reason)?;
                // Each decline costs a request, and perhaps a body that nobody reads.
                known.failed(&reason);
                return Ok(false);
            }
            Miss::Botched(reason) => {
                known.distrust(&reason);
                return self.fall_back(&attempts.call, &reason).map(|()| false);
            }
            Miss::Failed(failure) => failure,
        };
        if self.demanded || !matches!(failure.action, RetryAction::Wait(_)) || is_about_the_object(dialect, &failure) {
            return attempts.recover(failure).await.map(|()| true);
        }
        let reason = failure.error.to_string();
        // Neither a busy server nor a shortage on this host is a broken path.
        if failure.error.kind() != ErrorKind::Throttled && !is_local(&failure) {
            known.failed(&reason);
        }
        attempts.maybe_applied |= failure.maybe_applied;
        self.fall_back(&attempts.call, &reason).map(|()| false)
    }
}

/// A refusal that TCP would meet as well. In rc-v2 these statuses can also be about the session.
pub(super) fn is_about_the_object(dialect: Dialect, failure: &Failure) -> bool {
    use ErrorKind::*;
    dialect != Dialect::RcV2
        && matches!(failure.error.kind(), AccessDenied | NotFound | PreconditionFailed | InvalidRange | Conflict)
}

/// The transfer could not be set up on our side.
pub(super) fn is_local(failure: &Failure) -> bool {
    failure.error.kind() == ErrorKind::Rdma && !failure.maybe_applied
}

impl Call {
    pub(crate) fn is_enough_for_rdma(&self, len: u64) -> bool {
        self.tenant
            .rdma()
            .is_some_and(|rdma| len >= if self.rdma_at_any_size.load(Relaxed) { 1 } else { rdma.min_bytes })
    }

    /// Whether RDMA is worth trying for an object or range of `len` bytes. If not, the report says why.
    pub(crate) fn wants_rdma(&self, len: u64) -> bool {
        let reason = match &self.tenant.rdma {
            RdmaState::Unwanted => return false,
            RdmaState::Unavailable(reason) => Arc::clone(reason),
            RdmaState::Ready(_) if !self.is_enough_for_rdma(len) => "too few bytes to be worth RDMA".into(),
            RdmaState::Ready(rdma) => match self.capabilities().rdma.objection().filter(|_| !rdma.demanded) {
                Some(reason) => reason,
                None => return true,
            },
        };
        self.trace.fell_back(reason);
        false
    }
}

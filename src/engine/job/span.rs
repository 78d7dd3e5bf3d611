//! The tracing span of a call.

use crate::report::Report;
use crate::{Error, Location};
use tracing::{Span, field};

/// Declares the span of a call, and the function that fills it in, from one list of phases.
macro_rules! spans {
    ($($phase:ident),*) => {
        pub(super) fn open_span(operation: &str, location: &Location) -> Span {
            tracing::debug_span!(
                "call", operation, object = ?location, bytes = field::Empty, attempts = field::Empty,
                transport = field::Empty, rdma_bytes = field::Empty, fallback_reason = field::Empty,
                peer = field::Empty, request_id = field::Empty, retry_reasons = field::Empty,
                gpu_path = field::Empty, limited_by = field::Empty, $($phase = field::Empty),*
            )
        }

        pub(super) fn close_span(span: &Span, report: &Report, error: Option<&Error>) {
            tracing::record_all!(
                span, bytes = report.bytes, attempts = report.attempts, peer = report.peer.map(field::display),
                request_id = report.request_id.as_deref(), retry_reasons = ?report.retry_reasons,
                transport = %report.transport(), rdma_bytes = report.rdma_bytes,
                fallback_reason = report.fallback_reason(), gpu_path = report.gpu_path().map(field::display),
                limited_by = report.timings.limited_by(), $($phase = ?report.timings.$phase),*
            );
            let (error, verified) = (error.map(field::display), report.verified.map(field::display));
            tracing::debug!(parent: span, error, verified, "finished");
        }
    };
}

spans!(total, admission, memory, credentials, dns, connect, tls, first_byte, body, backoff, disk, gpu, caller);

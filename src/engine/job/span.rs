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
                span, bytes = report.0.bytes, attempts = report.0.attempts, peer = report.0.peer.map(field::display),
                request_id = report.0.request_id.as_deref(), retry_reasons = ?report.0.retry_reasons,
                transport = %report.transport(), rdma_bytes = report.0.rdma_bytes,
                fallback_reason = report.fallback_reason(), gpu_path = report.gpu_path().map(field::display),
                limited_by = report.0.timings.limited_by(), $($phase = ?report.0.timings.$phase),*
            );
            let (error, verified) = (error.map(field::display), report.0.verified.map(field::display));
            tracing::debug!(parent: span, error, verified, "finished");
        }
    };
}

spans!(total, admission, memory, credentials, dns, connect, tls, first_byte, body, backoff, disk, gpu, caller);

//! What one RDMA attempt is asked to do, and how it can end.

use crate::engine::connection::{Failure, RetryAction};
use crate::protocol::http::Fields;
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::Checksum;
use crate::report::{Trace, Transport};
use crate::{Error, ErrorKind};
use std::any::Any;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// A GET or PUT whose bytes are to go by RDMA.
pub(crate) struct Transfer<'a> {
    pub(crate) dialect: Dialect,
    /// As it would go over TCP. Its body is left out.
    pub(crate) request: &'a Request,
    /// Where in the object a GET starts.
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) fresh_connection: bool,
    pub(crate) trace: &'a Trace,
    /// Held for as long as any cleaning up goes on.
    pub(crate) busy: Arc<dyn Any>,
    /// Told if the NIC keeps the memory for good.
    pub(crate) on_loss: Arc<dyn Fn() + Send + Sync>,
}

/// The server's word that it moved every byte.
pub(crate) struct Receipt {
    pub(crate) etag: Option<String>,
    pub(crate) version_id: Option<String>,
    pub(crate) checksum: Option<Checksum>,
    /// The reply's headers, in the dialects where it is an ordinary S3 reply.
    pub(crate) fields: Option<Fields>,
}

pub(crate) enum Miss {
    /// The server will not do this one by RDMA. Nothing has changed.
    Declined(String),
    /// The server answered with success, and did not confirm the bytes. A PUT may have stored anything.
    Botched(String),
    Failed(Failure),
}

impl Miss {
    /// A failure on our side, before the server was asked to do anything.
    pub(super) fn unprepared(cause: io::Error) -> Miss {
        let error = Error::caused(ErrorKind::Rdma, "cannot set up RDMA", cause);
        Miss::Failed(Failure { error, action: RetryAction::Wait(Duration::ZERO), maybe_applied: false })
    }

    pub(super) fn interrupted(cause: io::Error) -> Miss {
        Miss::Failed(Failure::unanswered(Error::caused(ErrorKind::Rdma, "RDMA failed", cause).transient()))
    }
}

impl From<Failure> for Miss {
    fn from(failure: Failure) -> Miss {
        match failure.error.status() {
            Some(501) => Miss::Declined(format!("the server declined: {}", failure.error)),
            _ => Miss::Failed(failure),
        }
    }
}

impl From<Dialect> for Transport {
    fn from(dialect: Dialect) -> Transport {
        match dialect {
            Dialect::Dc => Transport::RdmaDc,
            Dialect::RcV2 => Transport::RdmaRcV2,
            Dialect::RcV3 => Transport::RdmaRcV3,
            Dialect::V1 => Transport::RdmaV1,
        }
    }
}

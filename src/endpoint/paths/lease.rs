//! One attempt's way to the store. Its stream holds it from the request to the end of the reply.

use super::rate_limit::Pace;
use super::{Fault, Fit, Paths, Ticket};
use crate::report::Trace;
use crate::{Error, ErrorKind};
use objring_runtime::{Interface, SocketOptions};
use std::sync::Arc;

pub(crate) struct PathLease {
    pub(crate) ticket: Ticket,
    pub(super) pace: Option<Pace>,
    pub(super) paths: Arc<Paths>,
}

/// What a path is wanted for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Purpose {
    /// One of the parts of an object, which will run on a thread of whichever NIC it gets.
    pub(crate) part: bool,
    /// The reply may have a long body.
    pub(crate) download: bool,
    /// It must go to this endpoint.
    pub(crate) endpoint: Option<usize>,
}

impl Paths {
    /// Waits for the rate limit, and takes a path.
    pub(crate) async fn book(self: &Arc<Paths>, purpose: Purpose, trace: &Trace) -> Box<PathLease> {
        if self.is_starting() {
            Box::pin(trace.timed(|time| &mut time.connect, self.await_first_link())).await;
        }
        let pace = match self.rate_limit() {
            Some(rate_limit) => Some(trace.timed(|time| &mut time.admission, rate_limit.admit(purpose.download)).await),
            None => None,
        };
        let home = if purpose.part { None } else { self.nic_of_this_thread() };
        let fit = |path: usize| match self.ends(path) {
            (_, endpoint) if purpose.endpoint.is_some_and(|wanted| wanted != endpoint) => Fit::Unfit,
            (nic, _) if home.is_some_and(|home| home != nic) => Fit::Remote,
            _ => Fit::Good,
        };
        Box::new(PathLease { ticket: self.balancer.take(purpose.part, fit).await, pace, paths: Arc::clone(self) })
    }
}

impl PathLease {
    /// The index of its NIC, which is 0 where none was named.
    pub(crate) fn nic(&self) -> usize {
        self.paths.ends(self.ticket.index()).0
    }

    pub(crate) fn endpoint(&self) -> usize {
        self.paths.ends(self.ticket.index()).1
    }

    pub(crate) fn socket_options(&self) -> SocketOptions<'_> {
        self.paths.socket_options(self.nic())
    }

    /// The most bytes for one send or receive.
    pub(crate) fn chunk_size(&self) -> usize {
        self.paths.chunk_size()
    }

    /// Its interface, if another could take over. With only one, waiting for the link is the best there is.
    pub(crate) fn replaceable_interface(&self) -> Option<&Interface> {
        self.paths.interface(self.nic()).filter(|_| self.paths.has_several_nics())
    }

    /// Waits for the rate limit, and returns how many of the `wanted` bytes to read, of a body with `remaining` to go.
    pub(crate) async fn before_receive(&self, wanted: usize, remaining: Option<u64>) -> usize {
        let wanted = wanted.min(self.chunk_size());
        if let Some(pace) = &self.pace {
            pace.before_receive(wanted as u64, remaining).await;
        }
        wanted
    }

    pub(crate) async fn before_send(&self, bytes: usize) {
        if let Some(pace) = &self.pace {
            pace.before_send(bytes as u64).await;
        }
    }

    /// Whether the stream is silent because of the rate limit, and not because of the server.
    pub(crate) fn is_held_back(&self) -> bool {
        self.pace.as_ref().is_some_and(Pace::is_waiting_to_send)
    }

    pub(crate) fn count_received(&self, bytes: usize) {
        self.ticket.count_received(bytes as u64);
        self.pace.iter().for_each(|pace| pace.count_received(bytes as u64));
    }

    pub(crate) fn count_handshake(&self, tls: bool) {
        self.pace.iter().for_each(|pace| pace.count_handshake(tls));
    }

    /// The reply has been read to its end.
    pub(crate) fn finished(&self) {
        self.ticket.succeeded();
        self.pace.iter().for_each(Pace::reply_ended);
    }

    /// A node that fails fast would otherwise look like the fastest. No NIC is the cause of a status.
    pub(crate) fn answered(&self, status: u16) {
        if status >= 500 && status != 501 && self.paths.has_several_endpoints() {
            self.ticket.failed(Fault::Slight, &format_args!("it keeps answering with HTTP {status}"));
        }
    }

    /// No connection could be made. Returns whether a path is left that is not known to be bad.
    pub(crate) fn unreachable(&self, error: &Error) -> bool {
        self.ticket.failed(Fault::Grave, error);
        self.paths.has_sound_path()
    }

    pub(crate) fn broke(&self, error: &Error) {
        self.ticket.failed(if error.kind() == ErrorKind::TimedOut { Fault::Grave } else { Fault::Slight }, error);
    }
}

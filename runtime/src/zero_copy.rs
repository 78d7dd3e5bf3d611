//! Sends that the kernel makes from the caller's own pages.
//!
//! Such a send ends twice: when its bytes are queued, and when the peer has acknowledged them. Each end is an operation
//! in the table, and the second holds the bytes.

use crate::driver::{Message, Operation, Pending};
use crate::executor::Local;
use crate::fork::Socket;
use crate::socket::remove_front;
use crate::{Process, TcpStream};
use bytes::Bytes;
use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// Ends when the kernel has let go of the bytes of a send, and says whether it copied them after all.
///
/// If it is dropped before that, the stream's close discards what is unsent. A peer that reads nothing would otherwise
/// keep the bytes for as long as it liked.
pub struct Notification {
    pending: Pending,
    /// Empty once it has ended.
    socket: Weak<Socket>,
    process: Process,
}

impl TcpStream {
    /// As [`TcpStream::send`], for at most `len_max` bytes. It fails if the driver cannot, or locked memory runs out.
    pub async fn send_zero_copy(
        &self,
        chunks: &mut VecDeque<Bytes>,
        len_max: usize,
    ) -> io::Result<(usize, Notification)> {
        if !Local::current().handle.driver().has_zero_copy() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let (message, socket) = (Message::new(chunks.iter(), len_max), Arc::clone(&self.socket));
        let pending = Pending::start(Operation::Notification { _message: Rc::clone(&message) });
        let mut notification = Notification { pending, socket: Arc::downgrade(&socket), process: Process::current() };
        let send = Operation::SendZeroCopy { socket: Some(socket), message, notification: notification.pending.id() };
        let sent = Pending::start(send).await.1.inspect_err(|_| notification.socket = Weak::new())?;
        remove_front(chunks, sent);
        Ok((sent, notification))
    }
}

impl Future for Notification {
    type Output = bool;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let (_, result) = ready!(Pin::new(&mut self.pending).poll(cx));
        self.socket = Weak::new();
        Poll::Ready(!matches!(result, Ok(0)))
    }
}

impl Drop for Notification {
    fn drop(&mut self) {
        if let Some(socket) = self.socket.upgrade().filter(|_| !self.process.has_forked()) {
            let _ = socket.set_linger(Some(Duration::ZERO));
        }
    }
}

//! TCP sockets. They belong to no ring: each operation runs on the ring of the thread that awaits it.

use crate::driver::{Message, Operation, Pending};
use crate::fork::Socket;
use crate::{Buffer, Interface, Process};
use bytes::{Buf, Bytes};
use socket2::{Domain, TcpKeepalive, Type};
use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A peer that acknowledges nothing for this long is dead, or the way to it is.
const PEER_SILENCE_MAX: Duration = Duration::from_secs(50);
/// Comes to the same 50 s. The probes also keep a NAT from forgetting the connection.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(20)).with_interval(Duration::from_secs(5)).with_retries(6);

/// A TCP connection, with Nagle's algorithm off. In a forked child it is not connected.
#[derive(Debug)]
pub struct TcpStream {
    pub(crate) socket: Arc<Socket>,
    process: Process,
}

/// What a receive is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expecting {
    /// Whatever comes next.
    #[default]
    More,
    /// A reply's first bytes. A loop that awaits many replies may take them a little late.
    Reply,
    /// The same, for a request that one plain send is about to carry. Bytes that are there before it are an error.
    ReplyToNextSend,
}

/// What must be set on a socket before it connects.
#[derive(Clone, Copy, Debug, Default)]
pub struct SocketOptions<'a> {
    /// The only interface that it uses.
    pub interface: Option<&'a Interface>,
    /// The most that the kernel holds for it in each direction, in place of a size that grows.
    pub buffer_bytes: Option<usize>,
}

impl SocketOptions<'_> {
    /// Connects to `address`.
    pub async fn connect(self, address: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::new(socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?)?;
        stream.socket.set_tcp_keepalive(&KEEPALIVE)?;
        if let Some(interface) = self.interface {
            // Without a carrier the kernel would keep trying until the caller's deadline.
            if !interface.is_running() {
                return Err(io::Error::new(io::ErrorKind::NetworkDown, "the link is down"));
            }
            stream.socket.bind_device(Some(interface.name().as_bytes()))?;
        }
        if let Some(bytes) = self.buffer_bytes {
            // The kernel doubles what it is given.
            stream.socket.set_recv_buffer_size(bytes / 2)?;
            stream.socket.set_send_buffer_size(bytes / 2)?;
        }
        let connect = Operation::Connect { socket: Arc::clone(&stream.socket), address: Box::new(address.into()) };
        Pending::start(connect).await.1?;
        Ok(stream)
    }
}

impl TcpStream {
    /// Connects to `address`.
    pub async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
        SocketOptions::default().connect(address).await
    }

    fn new(socket: socket2::Socket) -> io::Result<TcpStream> {
        socket.set_tcp_nodelay(true)?;
        Ok(TcpStream { socket: Arc::new(Socket::new(socket)), process: Process::current() })
    }

    /// Receives into `buffer[range]`, and returns the buffer with the count. Zero means that the peer has closed.
    ///
    /// A receive that is dropped may have taken bytes from the stream.
    ///
    /// # Panics
    /// If `range` is not within the buffer.
    pub async fn receive(&self, buffer: Buffer, range: Range<usize>) -> (Buffer, io::Result<usize>) {
        self.receive_expecting(buffer, range, Expecting::More).await
    }

    /// The same, for a caller that knows what is due.
    #[doc(hidden)]
    pub async fn receive_expecting(
        &self,
        buffer: Buffer,
        range: Range<usize>,
        due: Expecting,
    ) -> (Buffer, io::Result<usize>) {
        assert!(buffer.get(range.clone()).is_some(), "the range {range:?} is outside the buffer");
        let (socket, precedes_send) = (Arc::clone(&self.socket), due == Expecting::ReplyToNextSend);
        if precedes_send {
            socket.has_sent.store(false, Ordering::Relaxed);
        }
        let receiving = match Pending::start(Operation::Receive { socket, buffer, range, precedes_send }) {
            receiving if due == Expecting::More => receiving,
            receiving => receiving.awaiting_reply(),
        };
        match receiving.await {
            (Operation::Receive { buffer, .. }, result) => (buffer, result),
            _ => unreachable!("an operation comes back as it went in"),
        }
    }

    /// Sends a leading part of `chunks` with one operation, removes it from them, and returns its length.
    pub async fn send(&self, chunks: &mut VecDeque<Bytes>) -> io::Result<usize> {
        self.send_request(chunks, false).await
    }

    /// The same, beside a receive of the answer. If `chunks` make the request `complete` and all of them go, the task
    /// is not woken until the answer comes.
    #[doc(hidden)]
    pub async fn send_request(&self, chunks: &mut VecDeque<Bytes>, complete: bool) -> io::Result<usize> {
        let socket = Arc::clone(&self.socket);
        let operation = match chunks.len() {
            0 => return Ok(0),
            1 => Operation::Send { socket, data: chunks[0].clone() },
            _ => Operation::SendMany { socket, message: Message::new(chunks.iter(), usize::MAX) },
        };
        let sending = match Pending::start(operation) {
            sending if complete && chunks.len() <= 2 => sending.foregoing(chunks.iter().map(Bytes::len).sum()),
            sending => sending,
        };
        sending.await.1.inspect(|sent| remove_front(chunks, *sent))
    }

    /// Sends all of `chunks`, in order.
    pub async fn send_all(&self, chunks: impl IntoIterator<Item = Bytes>) -> io::Result<()> {
        let mut chunks: VecDeque<Bytes> = chunks.into_iter().collect();
        while !chunks.is_empty() {
            self.send(&mut chunks).await?;
        }
        Ok(())
    }

    /// Makes a receive wait until `bytes` have arrived, or the stream has ended.
    #[doc(hidden)]
    pub fn set_low_water_mark(&self, bytes: usize) -> io::Result<()> {
        let value = libc::c_int::try_from(bytes).unwrap_or(libc::c_int::MAX);
        let (fd, size) = (self.socket.as_raw_fd(), size_of::<libc::c_int>() as libc::socklen_t);
        // SAFETY: the option takes one int, and `value` outlives the call.
        match unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const value).cast(), size) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Looks without waiting: `None` if nothing has arrived, `Some(0)` if the peer has closed, else `Some(1)`.
    #[doc(hidden)]
    pub fn peek(&self) -> io::Result<Option<usize>> {
        match self.socket.recv_with_flags(&mut [MaybeUninit::uninit()], libc::MSG_PEEK | libc::MSG_DONTWAIT) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            peeked => peeked.map(Some),
        }
    }

    /// The bytes in the kernel: received and unread, then written and unacknowledged.
    #[doc(hidden)]
    pub fn queued_bytes(&self) -> (usize, usize) {
        let ask = |request| {
            let mut bytes: libc::c_int = 0;
            // SAFETY: both requests write one int. On failure it stays zero.
            unsafe { libc::ioctl(self.socket.as_raw_fd(), request, &raw mut bytes) };
            bytes as usize
        };
        (ask(libc::FIONREAD), ask(libc::TIOCOUTQ))
    }

    /// Whether the kernel has long been sending again without an answer. It sends no keepalive meanwhile, and would
    /// go on for a quarter of an hour. `TCP_USER_TIMEOUT` would also end a live peer that is slow to read.
    #[doc(hidden)]
    pub fn is_unanswered(&self) -> bool {
        let info = self.info();
        let silence = Duration::from_millis(info.tcpi_last_ack_recv.into());
        (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) && silence >= PEER_SILENCE_MAX
    }

    /// The kernel's smoothed round trip, which the peer's own work is no part of.
    #[doc(hidden)]
    pub fn round_trip(&self) -> Duration {
        Duration::from_micros(self.info().tcpi_rtt.into())
    }

    fn info(&self) -> libc::tcp_info {
        // SAFETY: plain numbers, for which zeros are valid.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (fd, mut size) = (self.socket.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the kernel writes at most `size` bytes. On failure they stay zero.
        unsafe { libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &raw mut size) };
        info
    }

    /// Ends one or both directions, which also ends the operations that wait on them.
    pub fn shutdown(&self, direction: Shutdown) {
        // A forked child may share the connection with its parent. An error means that it has ended already.
        if !self.process.has_forked() {
            let _ = self.socket.shutdown(direction);
        }
    }

    /// Ends both directions, and has the close discard what is unsent: it must not arrive when a link comes back.
    #[doc(hidden)]
    pub fn abandon(&self) {
        if !self.process.has_forked() {
            let _ = self.socket.set_linger(Some(Duration::ZERO));
        }
        self.shutdown(Shutdown::Both);
    }

    /// A way to end this stream while an operation has borrowed it.
    #[doc(hidden)]
    pub fn interrupter(&self) -> Interrupter {
        Interrupter { socket: Arc::downgrade(&self.socket), process: self.process }
    }
}

pub(crate) fn remove_front(chunks: &mut VecDeque<Bytes>, mut len: usize) {
    while let Some(whole) = chunks.pop_front_if(|chunk| chunk.len() <= len) {
        len -= whole.len();
    }
    if let Some(partial) = chunks.front_mut() {
        partial.advance(len);
    }
}

/// Shuts a stream down, if it is still open.
#[derive(Debug)]
pub struct Interrupter {
    socket: Weak<Socket>,
    process: Process,
}

impl Interrupter {
    /// Ends both directions, and with them the operations that wait.
    pub fn interrupt(&self) {
        if !self.process.has_forked()
            && let Some(socket) = self.socket.upgrade()
        {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        // A cancelled operation keeps the descriptor open for a little longer; the peer need not wait for that.
        if Arc::strong_count(&self.socket) > 1 {
            self.shutdown(Shutdown::Both);
        }
    }
}

impl AsFd for TcpStream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// A listening TCP socket. In a forked child it does not listen.
#[derive(Debug)]
pub struct TcpListener {
    socket: Arc<Socket>,
}

impl TcpListener {
    /// Listens on `address`, with the longest backlog that the system allows.
    pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(i32::MAX)?;
        Ok(TcpListener { socket: Arc::new(Socket::new(socket)) })
    }

    /// The address listened on.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()?.as_socket().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Waits for the next connection. If this is dropped just as one arrives, that connection is closed.
    pub async fn accept(&self) -> io::Result<TcpStream> {
        match Pending::start(Operation::Accept { socket: Arc::clone(&self.socket), accepted: None }).await {
            (Operation::Accept { accepted: Some(fd), .. }, _) => TcpStream::new(fd.into()),
            (_, result) => Err(result.expect_err("a successful accept brings a descriptor")),
        }
    }
}

/// What [`ready`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interest {
    /// A read would not block.
    Readable,
    /// A write would not block.
    Writable,
}

/// Waits until any pollable descriptor is ready, has failed or has been hung up on.
pub async fn ready(descriptor: Arc<impl AsFd + Send + Sync + 'static>, interest: Interest) -> io::Result<()> {
    let events = match interest {
        Interest::Readable => libc::POLLIN,
        Interest::Writable => libc::POLLOUT,
    };
    Pending::start(Operation::Poll { descriptor, events }).await.1.map(drop)
}

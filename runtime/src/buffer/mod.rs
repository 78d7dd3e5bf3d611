//! Memory that can be handed to the kernel: owned, at a fixed address, and divisible.

pub(crate) mod attachments;
pub(crate) mod mapping;
pub mod pool;

use crate::ParentOnly;
use crate::inbox::completion::{self, Receiver, Sender};
use bytes::Bytes;
use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::{fmt, io, slice};

/// A run of bytes with one owner. It moves into a transfer and comes back out.
///
/// A new buffer starts on a page boundary and returns to a pool when its last part is dropped.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// Keeps the memory alive. Buffers that share an owner never overlap.
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: a buffer is the only way to its bytes, like a `Box<[u8]>`, and its owner is Send and Sync.
unsafe impl Send for Buffer {}
// SAFETY: as above; a shared reference gives only shared access.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `len` zero bytes.
    ///
    /// # Panics
    /// If the system refuses the memory.
    pub fn new(len: usize) -> Buffer {
        let block = pool::take(len, true).unwrap_or_else(|error| panic!("cannot allocate {len} bytes: {error}"));
        Buffer { start: block.start(), len, owner: Arc::new(block) }
    }

    /// Allocates `len` bytes without clearing them: they may hold what an earlier buffer held.
    pub fn for_overwrite(len: usize) -> io::Result<Buffer> {
        let block = pool::take(len, false)?;
        Ok(Buffer { start: block.start(), len, owner: Arc::new(block) })
    }

    /// Wraps memory allocated elsewhere. `owner` is dropped when the last part of the buffer is.
    ///
    /// # Safety
    /// `start` must point to `len` initialised, writable bytes that stay in place, and that nothing else
    /// reads or writes, until `owner` is dropped.
    pub unsafe fn from_raw_parts(start: NonNull<u8>, len: usize, owner: impl Send + Sync + 'static) -> Buffer {
        Buffer { start, len, owner: Arc::new(owner) }
    }

    /// As [`Buffer::from_raw_parts`], for memory that many transfers will use. The first RDMA transfer within it
    /// registers all of it with the NIC, and that registration ends just before `owner` is dropped.
    ///
    /// # Safety
    /// `start` must point to `len` initialised, writable bytes that stay in place until `owner` is dropped. Nothing
    /// else may read or write them while this buffer, or a part of it, does.
    pub unsafe fn adopt(start: NonNull<u8>, len: usize, owner: impl Send + Sync + 'static) -> Buffer {
        Buffer { start, len, owner: Arc::new(mapping::Mapping::adopt(start, len, Box::new(owner))) }
    }

    /// Removes the first `len` bytes and returns them as a buffer of their own.
    ///
    /// # Panics
    /// If `len` is past the end.
    pub fn split_to(&mut self, len: usize) -> Buffer {
        assert!(len <= self.len, "split at {len} in a buffer of {} bytes", self.len);
        let front = Buffer { start: self.start, len, owner: Arc::clone(&self.owner) };
        // SAFETY: `len` is within the buffer, so the result is in the same allocation or one past its end.
        self.start = unsafe { self.start.add(len) };
        self.len -= len;
        front
    }

    /// Removes the bytes from `at` on and returns them as a buffer of their own.
    ///
    /// # Panics
    /// If `at` is past the end.
    pub fn split_off(&mut self, at: usize) -> Buffer {
        let front = self.split_to(at);
        std::mem::replace(self, front)
    }

    /// Appends the part that was split from this buffer's end. Any other buffer is handed back.
    pub fn unsplit(&mut self, next: Buffer) -> Result<(), Buffer> {
        if !Arc::ptr_eq(&self.owner, &next.owner) || self.start.addr().get() + self.len != next.start.addr().get() {
            return Err(next);
        }
        self.len += next.len;
        Ok(())
    }

    /// Shortens the buffer to at most `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Makes the bytes shared and read-only, without a copy.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// Returns a stand-in for this buffer, and a future that gives the buffer back once the stand-in and
    /// every part split from it are gone. The borrower can then be cancelled by dropping it.
    #[doc(hidden)]
    pub fn lend(self) -> (Buffer, Loan) {
        let (sender, loan) = Loan::new();
        let (start, len) = (self.start, self.len);
        (Buffer { start, len, owner: Arc::new(Lent(Mutex::new(Some((self, sender))))) }, loan)
    }

    /// Leaks memory that a device may still touch. Whoever lent it is told that it will not come back.
    pub(crate) fn forfeit(self) {
        if let Some((lent, _sender)) = self.owner.downcast_ref().and_then(Lent::take) {
            lent.forfeit();
        }
        std::mem::forget(self);
    }

    /// The address for the kernel. It makes no reference, since the kernel may be writing.
    pub(crate) fn address(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

/// Resolves when nothing can touch what was lent any more. It gives `None` if a stuck device or a dead ring always
/// may, and in a child that was forked meanwhile.
pub struct Loan<T = Buffer>(ParentOnly<Receiver<T>>);

impl<T> Loan<T> {
    pub(crate) fn new() -> (Sender<T>, Loan<T>) {
        let (sender, receiver) = completion::channel();
        (sender, Loan(ParentOnly::new(receiver)))
    }
}

impl<T> Future for Loan<T> {
    type Output = Option<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.0.get().map_or(Poll::Ready(None), |receiver| receiver.poll(cx))
    }
}

struct Lent(Mutex<Option<(Buffer, Sender<Buffer>)>>);

impl Lent {
    fn take(&self) -> Option<(Buffer, Sender<Buffer>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((buffer, sender)) = self.take() {
            sender.send(buffer);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the owner keeps `len` initialised bytes alive, and no other buffer covers them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `&mut self` rules out other references.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// Takes over the vector's memory as it is aligned, which can make the kernel's copy slower.
impl From<Vec<u8>> for Buffer {
    fn from(mut bytes: Vec<u8>) -> Buffer {
        let start = NonNull::new(bytes.as_mut_ptr()).expect("a vector's pointer is never null");
        Buffer { start, len: bytes.len(), owner: Arc::new(bytes) }
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Bytes {
        buffer.into_bytes()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len).finish_non_exhaustive()
    }
}

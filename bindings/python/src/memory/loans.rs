//! The memory that one call has borrowed from Python.

use super::Export;
use crate::failure::{InvalidTypeError, Result};
use crate::lock;
use futures_util::task::AtomicWaker;
use objring::runtime::timeout;
use objring::{Buffer, Bytes, Client, Gpu, GpuBuffer, GpuBytes, GpuStream, GpuVendor};
use pyo3::prelude::*;
use std::future::poll_fn;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;
use std::{mem, slice};

/// Those of calls that were dropped under way, or whose device is stuck. Later loans release them when they can.
static OVERDUE: Mutex<Vec<(Arc<Tokens>, Keepers)>> = Mutex::new(Vec::new());

type Keepers = Vec<Py<PyAny>>;

/// A client, and the GPUs that its calls have opened so far.
#[derive(Clone)]
pub struct Borrower {
    pub client: Client,
    gpus: Arc<Mutex<Vec<Gpu>>>,
}

/// Keeps exports alive until the engine has dropped every buffer that was made of them.
pub struct Loans {
    borrower: Borrower,
    keepers: Keepers,
    tokens: Arc<Tokens>,
    gpus: Vec<Gpu>,
}

pub enum Destination {
    Host(Buffer),
    Gpu(GpuBuffer),
}

pub enum Source {
    Host(Bytes),
    Gpu(GpuBytes),
}

#[derive(Default)]
struct Tokens {
    count: AtomicUsize,
    none_left: AtomicWaker,
}

/// What the engine holds in place of a Python object, and so can drop on any thread.
struct Token(Arc<Tokens>);

struct LentBytes {
    address: usize,
    len: usize,
    _token: Token,
}

impl Borrower {
    pub fn new(client: Client) -> Borrower {
        Borrower { client, gpus: Arc::default() }
    }

    pub fn loans(&self) -> Loans {
        Loans { borrower: self.clone(), keepers: Vec::new(), tokens: Arc::default(), gpus: Vec::new() }
    }

    fn gpu(&self, py: Python<'_>, (vendor, index): (GpuVendor, usize)) -> Result<Gpu> {
        let known = lock(&self.gpus).iter().find(|gpu| gpu.index() == index).cloned();
        let gpu = match known {
            Some(gpu) => gpu,
            None => py.detach(|| Gpu::open(index)).inspect(|gpu| lock(&self.gpus).push(gpu.clone()))?,
        };
        if gpu.vendor() != vendor {
            let message = format!("the tensor is on {vendor}, but GPU {index} was found by {}", gpu.vendor());
            return Err(InvalidTypeError::new_err(message).into());
        }
        Ok(gpu)
    }
}

impl Loans {
    /// `export` must be that of a destination.
    pub fn destination(&mut self, py: Python<'_>, export: Export) -> Result<Destination> {
        assert!(export.is_writable, "a destination is checked when it is exported");
        if export.is_on_gpu() {
            return self.on_gpu(py, export).map(Destination::Gpu);
        }
        let (address, len, token) = self.keep(export);
        let start = NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("`keep` gives no null");
        // SAFETY: the bytes are writable, and their keeper outlives the token. That Python leaves them alone during
        // the call is its caller's duty, as with any `readinto`.
        Ok(Destination::Host(unsafe { Buffer::from_raw_parts(start, len, token) }))
    }

    pub fn source(&mut self, py: Python<'_>, export: Export) -> Result<Source> {
        if export.is_on_gpu() {
            return self.on_gpu(py, export).map(|buffer| Source::Gpu(buffer.into_bytes()));
        }
        let (address, len, _token) = self.keep(export);
        Ok(Source::Host(Bytes::from_owner(LentBytes { address, len, _token })))
    }

    /// Ends when the GPU work that was queued on the tensors before their export is done.
    pub fn ready(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        // SAFETY: null is the default stream, which lasts as long as its context.
        let default_stream = |gpu| unsafe { GpuStream::from_raw(gpu, ptr::null_mut(), ()) };
        let streams: Vec<GpuStream> = self.gpus.iter().map(default_stream).collect();
        async move {
            for stream in streams {
                stream.finished().await?;
            }
            Ok(())
        }
    }

    /// Ends when nothing can touch the memory any more, or after `patience`.
    pub async fn returned(&self, patience: Duration) {
        if self.tokens.are_back() {
            return;
        }
        let tokens = Arc::clone(&self.tokens);
        let all_back = poll_fn(move |cx| {
            tokens.none_left.register(cx.waker());
            if tokens.are_back() { Poll::Ready(()) } else { Poll::Pending }
        });
        // Only a ring has timers.
        let ring = self.borrower.client.rings().next().expect("a client has a ring");
        let _ = ring.spawn(move || timeout(patience, all_back)).await;
    }

    fn on_gpu(&mut self, py: Python<'_>, export: Export) -> Result<GpuBuffer> {
        let gpu = self.borrower.gpu(py, export.gpu.expect("the caller has looked"))?;
        if self.gpus.iter().all(|known| known.index() != gpu.index()) {
            self.gpus.push(gpu.clone());
        }
        let (address, len, token) = self.keep(export);
        // SAFETY: the producer vouches for the device and the extent, and the keeper outlives the token.
        Ok(unsafe { GpuBuffer::from_raw_parts(&gpu, ptr::with_exposed_provenance_mut(address), len, token) })
    }

    fn keep(&mut self, export: Export) -> (usize, usize, Token) {
        self.keepers.push(export.keeper);
        self.tokens.count.fetch_add(1, SeqCst);
        // An empty export may have any address. This one is not null, and suits every element.
        let address = if export.len == 0 { 4096 } else { export.address };
        (address, export.len, Token(Arc::clone(&self.tokens)))
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        let own = (!self.tokens.are_back()).then(|| (Arc::clone(&self.tokens), mem::take(&mut self.keepers)));
        // The lock is only tried, since after a fork nobody may be left to release it.
        let Ok(mut overdue) = OVERDUE.try_lock() else { return mem::forget(own) };
        let returned: Vec<_> = overdue.extract_if(.., |(tokens, _)| tokens.are_back()).collect();
        overdue.extend(own);
        // Releasing can run Python code.
        drop(overdue);
        drop(returned);
    }
}

impl Source {
    pub fn len(&self) -> u64 {
        match self {
            Source::Host(bytes) => bytes.len() as u64,
            Source::Gpu(bytes) => bytes.len() as u64,
        }
    }
}

impl Tokens {
    fn are_back(&self) -> bool {
        self.count.load(SeqCst) == 0
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, SeqCst) == 1 {
            self.0.none_left.wake();
        }
    }
}

impl AsRef<[u8]> for LentBytes {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the keeper of these bytes outlives the token. Not to change them during the call is the caller's duty.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.len) }
    }
}

//! The caller's memory as objring's buffers, and the wait until it is the caller's again.

use crate::boundary::{Failure, Result, Span, handle};
use crate::buffer::{BufferHandle, OBJRING_HOST, Registered};
use crate::client::ClientHandle;
use crate::completion::{Cause, Outcome};
use objring::runtime::{TaskError, timeout};
use objring::{Buffer, Bytes, Gpu, GpuBuffer, Payload};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot::{self, error::TryRecvError};

/// Longer than the kernel holds sent bytes for a peer that has gone. A NIC that has not let go by then never will.
const RELEASE_PATIENCE: Duration = Duration::from_secs(120);

/// Wraps the memory of one request.
#[derive(Default)]
pub(crate) struct Lender {
    gpu: Option<Gpu>,
    /// Each wrapper that outlives its transfer holds this.
    owner: Option<Arc<oneshot::Sender<()>>>,
    loan: Loan,
}

/// What must end before a request's completion.
#[derive(Default)]
pub(crate) struct Loan {
    /// Keeps the buffer from being freed.
    registered: Option<Arc<Registered>>,
    /// Hears when the last holder of the lender's owner is gone, and with it any registration with a NIC.
    released: Option<oneshot::Receiver<()>>,
    /// Gives `None` if a stuck GPU keeps the source of an upload.
    read_by_gpu: Option<Pin<Box<dyn Future<Output = Option<()>> + Send>>>,
}

/// Host memory that is only read, and so may be constant or be shared with other uploads.
struct Source {
    span: Span,
    _owner: Arc<oneshot::Sender<()>>,
}

impl Lender {
    /// # Safety
    /// `buffer` is null or a live handle.
    pub(crate) unsafe fn new(client: &ClientHandle, memory: u32, buffer: *const BufferHandle) -> Result<Lender> {
        if buffer.is_null() {
            return Ok(Lender { gpu: client.gpu(memory)?, ..Lender::default() });
        }
        // SAFETY: as the caller promises.
        let registered = Arc::clone(&unsafe { handle(buffer) }?.registered);
        if ![OBJRING_HOST, registered.memory].contains(&memory) {
            return Err(Failure::invalid("`memory` is not where the buffer is"));
        }
        let gpu = registered.on_gpu().map(|whole| whole.gpu().clone());
        Ok(Lender { gpu, owner: None, loan: Loan { registered: Some(registered), ..Loan::default() } })
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// A download gives its buffer back when nothing can touch it, so this needs no owner.
    ///
    /// # Safety
    /// The span is writable host memory, which nothing else uses until the loan has ended.
    pub(super) unsafe fn host(&mut self, span: Span) -> Result<Buffer> {
        self.check(span)?;
        // SAFETY: as the caller promises.
        Ok(unsafe { Buffer::from_raw_parts(span.start(), span.len, ()) })
    }

    /// # Safety
    /// The span is memory of the lender's GPU, which nothing else writes until the loan has ended.
    pub(super) unsafe fn device(&mut self, span: Span) -> Result<GpuBuffer> {
        if let Some((registered, whole)) = self.loan.registered.as_ref().and_then(|it| Some((it, it.on_gpu()?))) {
            let range = span.within(registered.span)?;
            // SAFETY: as the caller promises. Nothing is moved through `whole` itself.
            return Ok(unsafe { whole.alias(range) });
        }
        let owner = self.owner();
        let gpu = self.gpu.as_ref().expect("only a lender on a GPU is asked");
        // SAFETY: as the caller promises. The loan ends after the owner is dropped.
        Ok(unsafe { GpuBuffer::from_raw_parts(gpu, span.start().as_ptr(), span.len, owner) })
    }

    /// # Safety
    /// The span is readable memory where the lender says, which nothing writes until the loan has ended.
    pub(crate) unsafe fn source(&mut self, span: Span) -> Result<Payload> {
        if !self.is_on_gpu() {
            self.check(span)?;
            return Ok(Bytes::from_owner(Source { span, _owner: self.owner() }).into());
        }
        // SAFETY: as the caller promises. It is made read-only at once.
        let (bytes, returned) = unsafe { self.device(span) }?.into_bytes().lend();
        self.loan.read_by_gpu = Some(Box::pin(returned));
        Ok(bytes.into())
    }

    pub(crate) fn into_loan(self) -> Loan {
        self.loan
    }

    pub(super) fn check(&self, span: Span) -> Result {
        self.loan.registered.as_ref().map_or(Ok(()), |registered| span.within(registered.span).map(drop))
    }

    fn owner(&mut self) -> Arc<oneshot::Sender<()>> {
        let make = || {
            let (owner, released) = oneshot::channel();
            self.loan.released = Some(released);
            Arc::new(owner)
        };
        Arc::clone(self.owner.get_or_insert_with(make))
    }
}

impl Loan {
    /// # Safety
    /// As for [`Lender::host`].
    pub(super) unsafe fn lend(&mut self, span: Span) -> Buffer {
        let (owner, released) = oneshot::channel();
        self.released = Some(released);
        // SAFETY: as the caller promises. The loan ends after the owner is dropped.
        unsafe { Buffer::from_raw_parts(span.start(), span.len, owner) }
    }

    /// Whether there is nothing to wait for, as is usual.
    pub(super) fn has_ended(&mut self) -> bool {
        self.released.take_if(|released| released.try_recv() == Err(TryRecvError::Closed));
        self.released.is_none() && self.read_by_gpu.is_none()
    }

    /// Waits, on a ring, until nothing can touch the memory, or marks `outcome` if something always may.
    pub(crate) async fn end(self, outcome: &mut Outcome) {
        if let Some(returned) = self.read_by_gpu {
            outcome.memory_retained |= returned.await.is_none();
        }
        if let Some(released) = self.released.filter(|_| !outcome.memory_retained) {
            outcome.memory_retained = timeout(RELEASE_PATIENCE, released).await.is_err();
        }
        if outcome.memory_retained {
            // Whoever checks only the status must not go on to use the memory.
            outcome.error.get_or_insert_with(|| Cause::Error(TaskError::Stopped.into()));
            std::mem::forget(self.registered);
        }
    }
}

impl AsRef<[u8]> for Source {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: as was promised to `Lender::source`. The loan ends after this is dropped.
        unsafe { std::slice::from_raw_parts(self.span.start().as_ptr(), self.span.len) }
    }
}

//! Memory that many requests use, and that stays registered with the NIC between them.

use crate::boundary::{Failure, Handle, Result, Span, create, guard, handle, output};
use crate::client::ClientHandle;
use crate::status::Status::{self, OBJRING_ERROR_BUSY};
use objring::runtime::Process;
use objring::{Buffer, GpuBuffer};
use std::ffi::c_void;
use std::sync::Arc;
use tokio::sync::oneshot;

/// Host memory. OBJRING_GPU(n) is that of GPU n, in its primary context, which the CUDA runtime and PyTorch use too.
pub const OBJRING_HOST: u32 = 0;

/// Memory that stays registered with the RDMA NIC, so that a request within it need not register its own. It gives no
/// server any access between requests. Over TCP it changes nothing.
pub struct BufferHandle {
    /// Each request that names the buffer holds this.
    pub(crate) registered: Arc<Registered>,
    /// Hears when no NIC has the caller's memory any more.
    released: Option<oneshot::Receiver<()>>,
    process: Process,
}

pub(crate) struct Registered {
    pub(crate) span: Span,
    pub(crate) memory: u32,
    whole: Whole,
}

/// Only held. Requests move bytes through buffers of their own.
enum Whole {
    Host { _pages: Buffer },
    Gpu(GpuBuffer),
}

/// Registers `length` writable bytes of the caller's, in `memory`: OBJRING_HOST or OBJRING_GPU(n). They must stay
/// allocated until objring_buffer_free, and on a GPU lie within one allocation.
///
/// GPU memory is registered now, which blocks, and host memory by its first RDMA transfer. Buffers may overlap, and one
/// serves every client of the process.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_buffer_register(
    client: *mut ClientHandle,
    memory: u32,
    data: *mut c_void,
    length: usize,
    buffer: *mut *mut BufferHandle,
) -> Status {
    let make = || {
        // SAFETY: the header's rules for pointers.
        let (client, span) = (unsafe { handle(client) }?, Span::new(data, some_bytes(length)?)?);
        let (owner, released) = oneshot::channel::<()>();
        // SAFETY: the caller keeps the memory until the buffer is freed, which waits for the owner to be dropped.
        let whole = unsafe {
            match client.gpu(memory)? {
                Some(gpu) => Whole::Gpu(GpuBuffer::from_raw_parts(&gpu, data.cast(), length, owner)),
                None => Whole::Host { _pages: Buffer::adopt(span.start(), length, owner) },
            }
        };
        BufferHandle::new(client, Registered { span, memory, whole }, Some(released))
    };
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe { create(buffer, make) })
}

/// Allocates `length` bytes in `memory`, not cleared, and registers them. `data` gets their host or device pointer.
///
/// With this and the next two, a program needs no GPU library of its own. Host memory is aligned to a page.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_buffer_allocate(
    client: *mut ClientHandle,
    memory: u32,
    length: usize,
    data: *mut *mut c_void,
    buffer: *mut *mut BufferHandle,
) -> Status {
    let make = || {
        // SAFETY: the header's rules for pointers.
        let (data, client) = unsafe { (output(data, "data", std::ptr::null_mut())?, handle(client)?) };
        Span::new(std::ptr::dangling(), some_bytes(length)?)?;
        let (start, whole) = match client.gpu(memory)? {
            Some(gpu) => pollster::block_on(gpu.alloc(length)).map(|whole| (whole.as_ptr(), Whole::Gpu(whole)))?,
            None => {
                Buffer::for_overwrite(length).map(|mut pages| (pages.as_mut_ptr(), Whole::Host { _pages: pages }))?
            }
        };
        let registered = Registered { span: Span::new(start.cast(), length)?, memory, whole };
        BufferHandle::new(client, registered, None).inspect(|_| *data = start.cast())
    };
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe { create(buffer, make) })
}

/// Copies `length` bytes from host memory at `data` to `offset` in the buffer, and waits.
///
/// Thread-safe, for bytes that nothing else is using.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_buffer_write(
    buffer: *mut BufferHandle,
    offset: usize,
    data: *const c_void,
    length: usize,
) -> Status {
    // SAFETY: the header's rules for pointers. `part` has checked that the bytes are the buffer's.
    guard(|| unsafe {
        let (registered, from) = (&handle(buffer)?.registered, Span::new(data, length)?.start());
        let to = registered.part(offset, length)?;
        let Some(whole) = registered.on_gpu() else {
            from.copy_to(to.start(), length);
            return Ok(());
        };
        // A copy that gets stuck outlives this call, and so must not have the caller's memory.
        let mut bytes = Buffer::for_overwrite(length)?;
        from.as_ptr().copy_to(bytes.as_mut_ptr(), length);
        pollster::block_on(whole.alias(offset..offset + length).write(bytes.into_bytes()))?;
        Ok(())
    })
}

/// Copies `length` bytes from `offset` in the buffer to host memory at `data`, and waits.
///
/// Thread-safe, for bytes that nothing else is writing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_buffer_read(
    buffer: *mut BufferHandle,
    offset: usize,
    data: *mut c_void,
    length: usize,
) -> Status {
    // SAFETY: the header's rules for pointers. `part` has checked that the bytes are the buffer's.
    guard(|| unsafe {
        let (registered, to) = (&handle(buffer)?.registered, Span::new(data, length)?.start());
        let from = registered.part(offset, length)?;
        match registered.on_gpu() {
            Some(whole) => {
                let bytes = pollster::block_on(whole.alias(offset..offset + length).read())?;
                bytes.as_ptr().copy_to(to.as_ptr(), length);
            }
            None => from.start().copy_to(to, length),
        }
        Ok(())
    })
}

/// Ends the registration, and frees the handle. Memory of the caller's may be freed once this has returned; what
/// objring_buffer_allocate gave is freed by it.
///
/// Until the completion of every request that names the buffer is ready, this gives OBJRING_ERROR_BUSY and does
/// nothing. After a completion with `memory_retained` it always does. It waits for RDMA transfers in the same host
/// memory that do not name the buffer.
///
/// Not thread-safe: no other function may be using this handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_buffer_free(buffer: *mut BufferHandle) -> Status {
    guard(|| {
        if buffer.is_null() {
            return Ok(());
        }
        // SAFETY: the header's rules for pointers.
        if Arc::strong_count(&unsafe { handle(buffer) }?.registered) > 1 {
            return Err(Failure::new(OBJRING_ERROR_BUSY, "a request is using the buffer: wait for its completion"));
        }
        // SAFETY: the handle is a box, which the caller gives up.
        unsafe { Box::from_raw(buffer) }.release();
        Ok(())
    })
}

impl BufferHandle {
    fn new(
        client: &ClientHandle,
        registered: Registered,
        released: Option<oneshot::Receiver<()>>,
    ) -> Result<BufferHandle> {
        if let Some(whole) = registered.on_gpu() {
            pollster::block_on(client.client.register(whole))?;
        }
        Ok(BufferHandle { registered: Arc::new(registered), released, process: client.process() })
    }

    fn release(self) {
        drop(self.registered);
        if let Some(released) = self.released {
            let _ = pollster::block_on(released);
        }
    }
}

impl Handle for BufferHandle {
    const NAME: &str = "buffer";

    fn process(&self) -> Process {
        self.process
    }
}

impl Registered {
    pub(crate) fn on_gpu(&self) -> Option<&GpuBuffer> {
        match &self.whole {
            Whole::Gpu(whole) => Some(whole),
            Whole::Host { .. } => None,
        }
    }

    fn part(&self, offset: usize, len: usize) -> Result<Span> {
        if offset.checked_add(len).is_none_or(|end| end > self.span.len) {
            let message = format!("{len} bytes from {offset} are not within a buffer of {}", self.span.len);
            return Err(Failure::invalid(message));
        }
        Span::new(self.span.start().as_ptr().wrapping_add(offset).cast(), len)
    }
}

fn some_bytes(length: usize) -> Result<usize> {
    if length == 0 { Err(Failure::invalid("a buffer cannot have a length of 0")) } else { Ok(length) }
}

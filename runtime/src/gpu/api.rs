//! The one interface to HIP and CUDA. Any call may block.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::os::fd::OwnedFd;

/// Whose library drives a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuVendor {
    /// NVIDIA's driver API, in `libcuda`.
    Cuda,
    /// AMD's HIP, in `libamdhip64`.
    Hip,
}

/// A GPU as its library lists it.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Its number in the library.
    pub index: usize,
    /// Its product name.
    pub name: String,
    /// As sysfs spells it: `0000:3b:00.0`.
    pub pci_address: String,
}

/// A call that failed, and the vendor's code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal(pub(super) &'static str, pub(super) c_int);

pub(super) type Status<T = ()> = Result<T, Refusal>;

/// A context or a stream. HIP has no contexts, so there it is the device's number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Raw(pub(super) usize);

pub(super) type Callback = unsafe extern "C" fn(stream: *mut c_void, status: c_int, argument: *mut c_void);

/// These have the same value in both libraries.
pub(super) const DEINITIALISED: c_int = 4;
pub(super) const NOT_READY: c_int = 600;
pub(super) const NOT_SUPPORTED: c_int = 801;
pub(super) const POINTER_SYNC_MEMOPS: c_uint = 6;
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const CAPTURE_RELAXED: c_int = 2;
/// These are CUDA's alone.
pub(super) const CONTEXT_SYNC_MEMOPS: c_uint = 0x80;
pub(super) const RANGE_HANDLE_DMA_BUF: c_uint = 1;

/// A dma-buf, and where in it the exported range starts.
pub(crate) struct DmaBuf {
    pub(crate) descriptor: OwnedFd,
    pub(crate) offset: u64,
}

/// # Safety
/// The unsafe calls need what their C counterparts do: live handles, and memory that stays until the work is done.
/// All from `allocate` on need an entered context.
pub(super) trait Api: Send + Sync {
    fn initialise(&self) -> Status;
    fn version(&self) -> Status<String>;
    fn error_name(&self, code: c_int) -> Option<String>;
    fn count(&self) -> Status<c_int>;
    fn describe(&self, index: c_int) -> Status<DeviceInfo>;

    /// The context that the vendor's own runtime would use.
    fn retain(&self, index: c_int) -> Status<Raw>;
    unsafe fn release(&self, index: c_int);
    /// Makes `context` this thread's, and returns what `leave` needs to undo that.
    unsafe fn enter(&self, context: Raw) -> Status<Raw>;
    unsafe fn leave(&self, previous: Raw);
    fn current_index(&self) -> Status<c_int>;
    /// Sets this thread's mode and returns the one before. Unless it is relaxed, a call such as an allocation or a query
    /// spoils a graph that the application is capturing.
    fn swap_capture_mode(&self, mode: c_int) -> Status<c_int>;

    fn allocate(&self, len: usize) -> Status<u64>;
    unsafe fn free(&self, address: u64) -> Status;
    unsafe fn pin(&self, host: *mut c_void, len: usize) -> Status;
    unsafe fn unpin(&self, host: *mut c_void) -> Status;
    /// Makes a synchronous copy to this allocation return only once its bytes are there, which a NIC cannot otherwise
    /// know. A library that has no way to is not an error.
    unsafe fn make_copies_synchronous(&self, address: u64) -> Status;
    /// `None` if the library is too old to export.
    unsafe fn export(&self, address: u64, len: usize) -> Option<Status<DmaBuf>>;

    fn create_stream(&self) -> Status<Raw>;
    unsafe fn destroy_stream(&self, stream: Raw);
    unsafe fn copy_in(&self, device: u64, host: *mut c_void, len: usize, stream: Raw) -> Status;
    unsafe fn copy_out(&self, host: *mut c_void, device: u64, len: usize, stream: Raw) -> Status;
    /// Unlike a host function, this kind of callback is called after an error too. Only CUDA tells it which.
    unsafe fn add_callback(&self, stream: Raw, callback: Callback, argument: *mut c_void) -> Status;
    unsafe fn query(&self, stream: Raw) -> Status;
    unsafe fn synchronise(&self, stream: Raw) -> Status;
}

/// Calls a function of a table, and names it if it fails.
macro_rules! call {
    ($table:ident.$name:ident($($argument:expr),*)) => {
        $crate::gpu::api::check(stringify!($name), ($table.$name)($($argument),*))
    };
}

pub(super) use call;

pub(super) fn check(call: &'static str, code: c_int) -> Status {
    if code == 0 { Ok(()) } else { Err(Refusal(call, code)) }
}

/// The value that `fill` writes.
pub(super) fn output<T: Default>(fill: impl FnOnce(*mut T) -> Status) -> Status<T> {
    let mut value = T::default();
    fill(&raw mut value).map(|()| value)
}

/// The C string that `fill` writes into room of a given size.
pub(super) fn text_output(fill: impl FnOnce(*mut c_char, c_int) -> Status) -> Status<String> {
    let mut room = [0u8; 256];
    fill(room.as_mut_ptr().cast(), room.len() as c_int - 1)?;
    Ok(CStr::from_bytes_until_nul(&room).unwrap_or_default().to_string_lossy().into_owned())
}

impl DeviceInfo {
    pub(super) fn new(index: c_int, name: String, bus_id: &str) -> DeviceInfo {
        DeviceInfo { index: index as usize, name, pci_address: bus_id.to_ascii_lowercase() }
    }
}

impl Raw {
    pub(super) fn of(pointer: *mut c_void) -> Raw {
        Raw(pointer.expose_provenance())
    }

    pub(super) fn pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

impl fmt::Display for GpuVendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            GpuVendor::Cuda => "CUDA",
            GpuVendor::Hip => "HIP",
        })
    }
}

//! HIP on AMD GPUs.

use super::api::*;
use crate::library::{c_text, function_table};
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::os::fd::{FromRawFd, OwnedFd};

/// The newest release that the table is checked against.
pub(super) const BUILT_FOR: &str = "7";
/// The name without a version comes only with the development package.
pub(super) const FILES: &[&str] =
    &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"];

// The last function is the HSA library's, which a lookup finds since HIP depends on it.
function_table!(Hip {
    fn hipInit(c_uint) -> c_int;
    fn hipRuntimeGetVersion(*mut c_int) -> c_int;
    fn hipGetErrorName(c_int) -> *const c_char;
    fn hipGetDeviceCount(*mut c_int) -> c_int;
    fn hipDeviceGet(*mut c_int, c_int) -> c_int;
    fn hipDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
    fn hipDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> c_int;
    fn hipSetDevice(c_int) -> c_int;
    fn hipGetDevice(*mut c_int) -> c_int;
    fn hipMalloc(*mut *mut c_void, usize) -> c_int;
    fn hipFree(*mut c_void) -> c_int;
    fn hipHostRegister(*mut c_void, usize, c_uint) -> c_int;
    fn hipHostUnregister(*mut c_void) -> c_int;
    fn hipMemcpyHtoDAsync(*mut c_void, *mut c_void, usize, *mut c_void) -> c_int;
    fn hipMemcpyDtoHAsync(*mut c_void, *mut c_void, usize, *mut c_void) -> c_int;
    fn hipStreamCreateWithFlags(*mut *mut c_void, c_uint) -> c_int;
    fn hipStreamDestroy(*mut c_void) -> c_int;
    fn hipStreamAddCallback(*mut c_void, Callback, *mut c_void, c_uint) -> c_int;
    fn hipStreamQuery(*mut c_void) -> c_int;
    fn hipStreamSynchronize(*mut c_void) -> c_int;
    optional fn hipThreadExchangeStreamCaptureMode(*mut c_int) -> c_int;
    optional fn hipPointerSetAttribute(*const c_void, c_uint, *mut c_void) -> c_int;
    optional fn hsa_amd_portable_export_dmabuf(*const c_void, usize, *mut c_int, *mut u64) -> c_int;
});

fn pointer(address: u64) -> *mut c_void {
    Raw(address as usize).pointer()
}

impl Api for Hip {
    fn initialise(&self) -> Status {
        // SAFETY: it takes no pointer.
        let initialised = unsafe { call!(self.hipInit(0)) };
        // With no GPU, only the count says so in plain words.
        initialised.map_err(|refusal| self.count().err().unwrap_or(refusal))
    }

    fn version(&self) -> Status<String> {
        // SAFETY: it writes one int.
        let version = output(|version| unsafe { call!(self.hipRuntimeGetVersion(version)) })?;
        Ok(format!("{}.{}", version / 10_000_000, version / 100_000 % 100))
    }

    fn error_name(&self, code: c_int) -> Option<String> {
        // SAFETY: it gives null or a static string.
        unsafe {
            let name = (self.hipGetErrorName)(code);
            (!name.is_null()).then(|| c_text(name))
        }
    }

    fn count(&self) -> Status<c_int> {
        // SAFETY: it writes one int.
        output(|count| unsafe { call!(self.hipGetDeviceCount(count)) })
    }

    fn describe(&self, index: c_int) -> Status<DeviceInfo> {
        // SAFETY: the first writes one int, and the others at most `size` bytes.
        unsafe {
            let device = output(|device| call!(self.hipDeviceGet(device, index)))?;
            let name = text_output(|room, size| call!(self.hipDeviceGetName(room, size, device)))?;
            let bus_id = text_output(|room, size| call!(self.hipDeviceGetPCIBusId(room, size, index)))?;
            Ok(DeviceInfo::new(index, name, &bus_id))
        }
    }

    fn retain(&self, index: c_int) -> Status<Raw> {
        Ok(Raw(index as usize))
    }

    unsafe fn release(&self, _: c_int) {}

    unsafe fn enter(&self, device: Raw) -> Status<Raw> {
        let previous = self.current_index()?;
        // SAFETY: it takes no pointer.
        unsafe { call!(self.hipSetDevice(device.0 as c_int)) }.map(|()| Raw(previous as usize))
    }

    unsafe fn leave(&self, previous: Raw) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { call!(self.hipSetDevice(previous.0 as c_int)) };
    }

    fn current_index(&self) -> Status<c_int> {
        // SAFETY: it writes one int.
        output(|index| unsafe { call!(self.hipGetDevice(index)) })
    }

    fn swap_capture_mode(&self, mut mode: c_int) -> Status<c_int> {
        let Some(exchange) = self.hipThreadExchangeStreamCaptureMode else { return Ok(mode) };
        // SAFETY: it reads and writes one int.
        check("hipThreadExchangeStreamCaptureMode", unsafe { exchange(&raw mut mode) })?;
        Ok(mode)
    }

    fn allocate(&self, len: usize) -> Status<u64> {
        // SAFETY: it writes one pointer.
        output(|address| unsafe { call!(self.hipMalloc(address, len)) }).map(|address| Raw::of(address).0 as u64)
    }

    unsafe fn free(&self, address: u64) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipFree(pointer(address))) }
    }

    unsafe fn pin(&self, host: *mut c_void, len: usize) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipHostRegister(host, len, 0)) }
    }

    unsafe fn unpin(&self, host: *mut c_void) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipHostUnregister(host)) }
    }

    unsafe fn make_copies_synchronous(&self, address: u64) -> Status {
        let (Some(set), on) = (self.hipPointerSetAttribute, 1 as c_uint) else { return Ok(()) };
        // SAFETY: it reads one int.
        match unsafe { set((&raw const on).cast(), POINTER_SYNC_MEMOPS, pointer(address)) } {
            NOT_SUPPORTED => Ok(()),
            code => check("hipPointerSetAttribute", code),
        }
    }

    /// HIP 7's own `hipMemGetHandleForAddressRange` will not do: it exports the whole allocation, and drops the offset.
    unsafe fn export(&self, address: u64, len: usize) -> Option<Status<DmaBuf>> {
        let (export, start, mut offset) = (self.hsa_amd_portable_export_dmabuf?, pointer(address), 0);
        // SAFETY: the range is as the caller promises. The call writes the offset, and a new descriptor.
        unsafe {
            let exported =
                output(|fd| check("hsa_amd_portable_export_dmabuf", export(start, len, fd, &raw mut offset)));
            Some(exported.map(|fd| DmaBuf { descriptor: OwnedFd::from_raw_fd(fd), offset }))
        }
    }

    fn create_stream(&self) -> Status<Raw> {
        // SAFETY: it writes one pointer.
        output(|stream| unsafe { call!(self.hipStreamCreateWithFlags(stream, STREAM_NON_BLOCKING)) }).map(Raw::of)
    }

    unsafe fn destroy_stream(&self, stream: Raw) {
        // SAFETY: as the caller promises.
        let _ = unsafe { call!(self.hipStreamDestroy(stream.pointer())) };
    }

    unsafe fn copy_in(&self, device: u64, host: *mut c_void, len: usize, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipMemcpyHtoDAsync(pointer(device), host, len, stream.pointer())) }
    }

    unsafe fn copy_out(&self, host: *mut c_void, device: u64, len: usize, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipMemcpyDtoHAsync(host, pointer(device), len, stream.pointer())) }
    }

    unsafe fn add_callback(&self, stream: Raw, callback: Callback, argument: *mut c_void) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipStreamAddCallback(stream.pointer(), callback, argument, 0)) }
    }

    unsafe fn query(&self, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipStreamQuery(stream.pointer())) }
    }

    unsafe fn synchronise(&self, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipStreamSynchronize(stream.pointer())) }
    }
}

//! The CUDA driver API.

use super::api::*;
use crate::library::{c_text, function_table};
use std::ffi::{c_char, c_int, c_uint, c_ulonglong, c_void};
use std::os::fd::{FromRawFd, OwnedFd};

/// The release whose header the table is checked against.
pub(super) const BUILT_FOR: &str = "12";
pub(super) const FILES: &[&str] = &["libcuda.so.1"];

function_table!(Cuda {
    fn cuInit(c_uint) -> c_int;
    fn cuDriverGetVersion(*mut c_int) -> c_int;
    fn cuGetErrorName(c_int, *mut *const c_char) -> c_int;
    fn cuDeviceGetCount(*mut c_int) -> c_int;
    fn cuDeviceGet(*mut c_int, c_int) -> c_int;
    fn cuDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
    fn cuDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> c_int;
    fn cuDevicePrimaryCtxRetain(*mut *mut c_void, c_int) -> c_int;
    fn cuDevicePrimaryCtxRelease_v2(c_int) -> c_int;
    fn cuCtxPushCurrent_v2(*mut c_void) -> c_int;
    fn cuCtxPopCurrent_v2(*mut *mut c_void) -> c_int;
    fn cuCtxGetDevice(*mut c_int) -> c_int;
    fn cuCtxGetFlags(*mut c_uint) -> c_int;
    fn cuPointerSetAttribute(*const c_void, c_uint, c_ulonglong) -> c_int;
    fn cuMemAlloc_v2(*mut c_ulonglong, usize) -> c_int;
    fn cuMemFree_v2(c_ulonglong) -> c_int;
    fn cuMemHostRegister_v2(*mut c_void, usize, c_uint) -> c_int;
    fn cuMemHostUnregister(*mut c_void) -> c_int;
    fn cuMemcpyHtoDAsync_v2(c_ulonglong, *const c_void, usize, *mut c_void) -> c_int;
    fn cuMemcpyDtoHAsync_v2(*mut c_void, c_ulonglong, usize, *mut c_void) -> c_int;
    fn cuStreamCreate(*mut *mut c_void, c_uint) -> c_int;
    fn cuStreamDestroy_v2(*mut c_void) -> c_int;
    fn cuStreamAddCallback(*mut c_void, Callback, *mut c_void, c_uint) -> c_int;
    fn cuStreamQuery(*mut c_void) -> c_int;
    fn cuStreamSynchronize(*mut c_void) -> c_int;
    fn cuThreadExchangeStreamCaptureMode(*mut c_int) -> c_int;
    optional fn cuCtxSetFlags(c_uint) -> c_int;
    optional fn cuMemGetHandleForAddressRange(*mut c_void, c_ulonglong, usize, c_uint, c_ulonglong) -> c_int;
});

impl Cuda {
    fn device(&self, index: c_int) -> Status<c_int> {
        // SAFETY: it writes one int.
        output(|device| unsafe { call!(self.cuDeviceGet(device, index)) })
    }
}

impl Api for Cuda {
    fn initialise(&self) -> Status {
        // SAFETY: it takes no pointer.
        unsafe { call!(self.cuInit(0)) }
    }

    fn version(&self) -> Status<String> {
        // SAFETY: it writes one int.
        let version = output(|version| unsafe { call!(self.cuDriverGetVersion(version)) })?;
        Ok(format!("{}.{}", version / 1000, version % 1000 / 10))
    }

    fn error_name(&self, code: c_int) -> Option<String> {
        // SAFETY: it writes one pointer, which is null or to a static string.
        unsafe {
            let name = output(|name| call!(self.cuGetErrorName(code, name))).ok()?;
            (!name.is_null()).then(|| c_text(name))
        }
    }

    fn count(&self) -> Status<c_int> {
        // SAFETY: it writes one int.
        output(|count| unsafe { call!(self.cuDeviceGetCount(count)) })
    }

    fn describe(&self, index: c_int) -> Status<DeviceInfo> {
        let device = self.device(index)?;
        // SAFETY: both write at most `size` bytes.
        unsafe {
            let name = text_output(|room, size| call!(self.cuDeviceGetName(room, size, device)))?;
            let bus_id = text_output(|room, size| call!(self.cuDeviceGetPCIBusId(room, size, device)))?;
            Ok(DeviceInfo::new(index, name, &bus_id))
        }
    }

    fn retain(&self, index: c_int) -> Status<Raw> {
        let device = self.device(index)?;
        // SAFETY: it writes one pointer.
        output(|context| unsafe { call!(self.cuDevicePrimaryCtxRetain(context, device)) }).map(Raw::of)
    }

    unsafe fn release(&self, index: c_int) {
        // SAFETY: the caller has retained it.
        let _ = self.device(index).and_then(|device| unsafe { call!(self.cuDevicePrimaryCtxRelease_v2(device)) });
    }

    unsafe fn enter(&self, context: Raw) -> Status<Raw> {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuCtxPushCurrent_v2(context.pointer())) }.map(|()| context)
    }

    unsafe fn leave(&self, _: Raw) {
        // SAFETY: the caller has pushed a context, and it writes one pointer.
        let _ = output(|context| unsafe { call!(self.cuCtxPopCurrent_v2(context)) });
    }

    fn current_index(&self) -> Status<c_int> {
        // SAFETY: it writes one int.
        let device = output(|device| unsafe { call!(self.cuCtxGetDevice(device)) })?;
        Ok((0..self.count()?).find(|&index| self.device(index).is_ok_and(|found| found == device)).unwrap_or(device))
    }

    fn swap_capture_mode(&self, mut mode: c_int) -> Status<c_int> {
        // SAFETY: it reads and writes one int.
        unsafe { call!(self.cuThreadExchangeStreamCaptureMode(&raw mut mode)) }?;
        Ok(mode)
    }

    fn allocate(&self, len: usize) -> Status<u64> {
        // SAFETY: it writes one address.
        output(|address| unsafe { call!(self.cuMemAlloc_v2(address, len)) })
    }

    unsafe fn free(&self, address: u64) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuMemFree_v2(address)) }
    }

    unsafe fn pin(&self, host: *mut c_void, len: usize) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuMemHostRegister_v2(host, len, 0)) }
    }

    unsafe fn unpin(&self, host: *mut c_void) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuMemHostUnregister(host)) }
    }

    unsafe fn make_copies_synchronous(&self, address: u64) -> Status {
        let on: c_uint = 1;
        // SAFETY: the first call reads one int and the second writes one. The third takes no pointer.
        unsafe {
            match call!(self.cuPointerSetAttribute((&raw const on).cast(), POINTER_SYNC_MEMOPS, address)) {
                // Memory from cuMemMap takes no attribute. From CUDA 12.1 on, its context does.
                Err(Refusal(_, NOT_SUPPORTED)) => self.cuCtxSetFlags.map_or(Ok(()), |set_flags| {
                    let flags = output(|flags| call!(self.cuCtxGetFlags(flags)))?;
                    check("cuCtxSetFlags", set_flags(flags | CONTEXT_SYNC_MEMOPS))
                }),
                status => status,
            }
        }
    }

    unsafe fn export(&self, address: u64, len: usize) -> Option<Status<DmaBuf>> {
        let export = self.cuMemGetHandleForAddressRange?;
        // It takes only whole pages of the host.
        let page = rustix::param::page_size();
        let offset = address % page as u64;
        let (first, size) = (address - offset, (offset as usize + len).next_multiple_of(page));
        // SAFETY: the pages hold the caller's range, and this kind of handle is one int: a new descriptor.
        unsafe {
            let exported = output(|fd: *mut c_int| {
                check("cuMemGetHandleForAddressRange", export(fd.cast(), first, size, RANGE_HANDLE_DMA_BUF, 0))
            });
            Some(exported.map(|fd| DmaBuf { descriptor: OwnedFd::from_raw_fd(fd), offset }))
        }
    }

    fn create_stream(&self) -> Status<Raw> {
        // SAFETY: it writes one pointer.
        output(|stream| unsafe { call!(self.cuStreamCreate(stream, STREAM_NON_BLOCKING)) }).map(Raw::of)
    }

    unsafe fn destroy_stream(&self, stream: Raw) {
        // SAFETY: as the caller promises.
        let _ = unsafe { call!(self.cuStreamDestroy_v2(stream.pointer())) };
    }

    unsafe fn copy_in(&self, device: u64, host: *mut c_void, len: usize, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuMemcpyHtoDAsync_v2(device, host, len, stream.pointer())) }
    }

    unsafe fn copy_out(&self, host: *mut c_void, device: u64, len: usize, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuMemcpyDtoHAsync_v2(host, device, len, stream.pointer())) }
    }

    unsafe fn add_callback(&self, stream: Raw, callback: Callback, argument: *mut c_void) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuStreamAddCallback(stream.pointer(), callback, argument, 0)) }
    }

    unsafe fn query(&self, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuStreamQuery(stream.pointer())) }
    }

    unsafe fn synchronise(&self, stream: Raw) -> Status {
        // SAFETY: as the caller promises.
        unsafe { call!(self.cuStreamSynchronize(stream.pointer())) }
    }
}

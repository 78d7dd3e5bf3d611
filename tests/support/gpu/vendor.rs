//! What an application does with a GPU library by itself, on a double or on the real thing.
//! Tests look at device memory this way, so that the product is not its own witness.

use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vendor {
    Cuda,
    Hip,
}

impl Vendor {
    pub const BOTH: [Vendor; 2] = [Vendor::Cuda, Vendor::Hip];

    pub fn pick<T>(self, cuda: T, hip: T) -> T {
        if self == Vendor::Cuda { cuda } else { hip }
    }

    pub fn file(self) -> &'static str {
        self.pick("libcuda.so.1", "libamdhip64.so")
    }

    /// The variable that gives objring this library's path.
    pub fn variable(self) -> &'static str {
        self.pick("OBJRING_CUDA_LIBRARY", "OBJRING_HIP_LIBRARY")
    }
}

/// Never unloaded.
#[derive(Clone)]
pub struct Library {
    pub vendor: Vendor,
    pub path: PathBuf,
    handle: usize,
}

/// Calls the vendor's form of a function, which must succeed. Addresses and handles go as `usize`.
macro_rules! call {
    ($library:expr, $cuda:literal | $hip:literal ($($argument:expr => $type:ty),*)) => {{
        let name = $library.vendor.pick($cuda, $hip);
        let function = std::mem::transmute::<*mut c_void, extern "C" fn($($type),*) -> c_int>($library.address(name));
        assert_eq!(function($($argument),*), 0, "{name} failed");
    }};
}

impl Library {
    pub fn open(vendor: Vendor, path: &Path) -> Result<Library, String> {
        let name = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the name is a C string, and so is the reason after a failure.
        unsafe {
            match libc::dlopen(name.as_ptr(), libc::RTLD_NOW) as usize {
                0 => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned()),
                handle => Ok(Library { vendor, path: path.to_owned(), handle }),
            }
        }
    }

    fn address(&self, symbol: &str) -> *mut c_void {
        let name = CString::new(symbol).unwrap();
        // SAFETY: the library is open, and the name is a C string.
        let found = unsafe { libc::dlsym(self.handle as *mut c_void, name.as_ptr()) };
        assert!(!found.is_null(), "{} has no {symbol}", self.path.display());
        found
    }

    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn symbol<F: Copy>(&self, name: &str) -> F {
        // SAFETY: as the caller promises.
        unsafe { std::mem::transmute_copy(&self.address(name)) }
    }

    /// A device, in its primary context, which stays retained.
    pub fn device(&self, index: usize) -> Device {
        self.start(index, false)
    }

    /// A device, in a CUDA context of the application's own.
    pub fn device_in_new_context(&self, index: usize) -> Device {
        self.start(index, true)
    }

    fn start(&self, index: usize, new_context: bool) -> Device {
        let (mut handle, mut context) = (0, 0);
        // SAFETY: these are the functions' types, and they write only to the two variables.
        unsafe {
            call!(self, "cuInit" | "hipInit"(0 => c_uint));
            call!(self, "cuDeviceGet" | "hipDeviceGet"(&mut handle => &mut c_int, index as c_int => c_int));
            if new_context {
                call!(self, "cuCtxCreate_v2" | ""(&mut context => &mut usize, 0 => c_uint, handle => c_int));
                call!(self, "cuCtxPopCurrent_v2" | ""(&mut 0 => &mut usize));
            } else if self.vendor == Vendor::Cuda {
                call!(self, "cuDevicePrimaryCtxRetain" | ""(&mut context => &mut usize, handle => c_int));
            }
        }
        Device { library: self.clone(), context: self.vendor.pick(context, index) }
    }

    /// This thread's CUDA context, or its HIP device.
    pub fn current(&self) -> usize {
        let mut current = 0;
        // SAFETY: it writes a pointer, or an int, which on a little-endian machine is the low half.
        unsafe { call!(self, "cuCtxGetCurrent" | "hipGetDevice"(&mut current => &mut usize)) };
        current
    }
}

#[derive(Clone)]
pub struct Device {
    library: Library,
    /// A CUDA context, or a HIP device.
    pub context: usize,
}

/// Holds a stream up until it is dropped.
pub struct Gate(Sender<()>);

impl Device {
    /// Runs `work` with this device current.
    pub fn within<T>(&self, work: impl FnOnce(&Library) -> T) -> T {
        let (library, before) = (&self.library, self.library.current());
        // SAFETY: each takes a context, or an ordinal in the same register.
        unsafe { call!(library, "cuCtxPushCurrent_v2" | "hipSetDevice"(self.context => usize)) };
        let result = work(library);
        // SAFETY: the first takes a place for the context, which may be null, and the second an ordinal.
        unsafe { call!(library, "cuCtxPopCurrent_v2" | "hipSetDevice"(library.vendor.pick(0, before) => usize)) };
        result
    }

    pub fn alloc(&self, len: usize) -> usize {
        let mut address = 0;
        // SAFETY: it writes only the address.
        self.within(|it| unsafe { call!(it, "cuMemAlloc_v2" | "hipMalloc"(&mut address => &mut usize, len => usize)) });
        address
    }

    pub fn free(&self, address: usize) {
        // SAFETY: the library checks the address.
        self.within(|it| unsafe { call!(it, "cuMemFree_v2" | "hipFree"(address => usize)) });
    }

    /// What a kernel that started now would read. It waits for none of objring's streams.
    pub fn peek(&self, address: usize, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let to = bytes.as_mut_ptr();
        if len > 0 {
            // SAFETY: `to` has room for `len` bytes, and the library checks the device's side.
            self.within(|it| unsafe {
                call!(it, "cuMemcpyDtoH_v2" | "hipMemcpyDtoH"(to => *mut u8, address => usize, len => usize));
            });
        }
        bytes
    }

    pub fn poke(&self, address: usize, bytes: &[u8]) {
        let (from, len) = (bytes.as_ptr(), bytes.len());
        if len > 0 {
            // SAFETY: `from` holds `len` bytes, and the library checks the device's side.
            self.within(|it| unsafe {
                call!(it, "cuMemcpyHtoD_v2" | "hipMemcpyHtoD"(address => usize, from => *const u8, len => usize));
            });
            // From memory that is not pinned, a real driver returns before the bytes have arrived.
            self.synchronize(0);
        }
    }

    /// A copy of `bytes` that is pinned for good.
    pub fn pinned(&self, bytes: &[u8]) -> &'static [u8] {
        // Whole pages, since a real driver may refuse a page that is pinned already.
        let mut pages = objring::Buffer::new(bytes.len().next_multiple_of(1 << 20));
        pages[..bytes.len()].copy_from_slice(bytes);
        let pages = Box::leak(Box::new(pages));
        // SAFETY: the memory is never freed.
        unsafe { self.pin(pages) };
        &pages[..bytes.len()]
    }

    /// # Safety
    /// The memory must never be freed.
    pub unsafe fn pin(&self, bytes: &[u8]) {
        let (start, len) = (bytes.as_ptr(), bytes.len());
        // SAFETY: as the caller promises.
        self.within(|it| unsafe {
            call!(it, "cuMemHostRegister_v2" | "hipHostRegister"(start => *const u8, len => usize, 1 => c_uint));
        });
    }

    /// A stream that does not wait for the default one.
    pub fn stream(&self) -> usize {
        let mut stream = 0;
        // SAFETY: it writes only the handle.
        self.within(|it| unsafe {
            call!(it, "cuStreamCreate" | "hipStreamCreateWithFlags"(&mut stream => &mut usize, 1 => c_uint));
        });
        stream
    }

    pub fn copy_later(&self, stream: usize, to: usize, pinned: &'static [u8]) {
        // SAFETY: the source is never freed.
        unsafe { self.start_copy(stream, to, pinned) }
    }

    pub fn copy_and_wait(&self, stream: usize, to: usize, pinned: &[u8]) {
        // SAFETY: the source is borrowed until the stream has finished.
        unsafe { self.start_copy(stream, to, pinned) };
        self.synchronize(stream);
    }

    unsafe fn start_copy(&self, stream: usize, to: usize, pinned: &[u8]) {
        let (from, len) = (pinned.as_ptr(), pinned.len());
        // SAFETY: the caller keeps the source, and the library checks the device's side.
        self.within(|it| unsafe {
            call!(it, "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync"(
                to => usize, from => *const u8, len => usize, stream => usize
            ));
        });
    }

    pub fn synchronize(&self, stream: usize) {
        // SAFETY: it takes a stream.
        self.within(|it| unsafe { call!(it, "cuStreamSynchronize" | "hipStreamSynchronize"(stream => usize)) });
    }

    pub fn gate(&self, stream: usize) -> Gate {
        type Callback = extern "C" fn(usize, c_int, Box<Receiver<()>>);
        extern "C" fn wait(_stream: usize, _status: c_int, opened: Box<Receiver<()>>) {
            let _ = opened.recv();
        }
        let (gate, opened) = channel();
        // SAFETY: the library passes the box to the callback, once.
        self.within(|it| unsafe {
            call!(it, "cuStreamAddCallback" | "hipStreamAddCallback"(
                stream => usize, wait => Callback, Box::new(opened) => Box<Receiver<()>>, 0 => c_uint
            ));
        });
        Gate(gate)
    }
}

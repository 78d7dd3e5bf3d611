//! Test doubles of libcuda and libamdhip64. Include this file with `#[path]`: it needs nothing else from `support`.
//!
//! A program takes its switches from a variable: `GPU_DOUBLE=devices=8,copy_rate=1000000`.
//!
//! | Switch | Meaning |
//! |---|---|
//! | `devices` (1), `version`, `capacity` | Device N is at `0000:{N+1}a:00.0`. `capacity` is the bytes of all together. |
//! | `pinnable` | Later allocations are plain memory, which a NIC can pin. Otherwise the host faults on them. |
//! | `dmabuf` (1) | Whether memory can be exported |
//! | `latency_us` (200), `copy_rate` | How late a stream works; the bytes a second that a device's streams share |
//! | `stuck` | A mask of the devices whose streams do nothing until it is cleared |
//! | `device_error`, `faulty` (all) | The code with which the streams of a mask of devices fail, for good |
//! | `skip_callbacks` | A failed stream calls nobody back, and only a query gives the code |
//! | `capturing` | The application is capturing a graph, in the mode that concerns every thread |
//! | `context_flags` | The flags of every CUDA context |
//! | `exit_us` | The library takes this long to end at exit, and a call meanwhile aborts the process |
//! | `CALL.error`, `CALL.after`, `CALL.times` | A call fails with this code, after so many successes, so many times |
//! | `CALL.delay_us`, `CALL.held` | A call is slow, or waits until the switch is cleared |
//!
//! `core.h` lists the calls. The counters are `CALL.calls`, `allocations`, `allocated_bytes`, `pinned_bytes`,
//! `pinned_peak`, `streams`, `contexts`, `copies_pending`, `bytes_to_device`, `bytes_to_host`,
//! `forked_calls`, `synchronous_ranges` (allocations that were given `SYNC_MEMOPS`), and those in [`MISUSES`].
#![allow(dead_code)]

pub mod vendor;

use objring::GpuVendor;
use objring_runtime::gpu::{Finding, survey};
use std::ffi::{CString, c_char, c_long};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fs, ops};
use tempfile::TempDir;
pub use vendor::{Library, Vendor};

pub const OUT_OF_MEMORY: i32 = 2;
pub const ILLEGAL_ADDRESS: i32 = 700;

/// Counters of what no correct program does.
pub const MISUSES: [(&str, &str); 8] = [
    ("ring_calls", "a ring thread called the library"),
    ("spoilt_captures", "a call spoilt the application's capture of a graph"),
    ("callback_calls", "a callback called the library"),
    ("unpinned_copies", "a stream copied host memory that was not pinned for it"),
    ("context_errors", "the current context was missing or wrong"),
    ("stray_copies", "a copy left its allocation"),
    ("early_releases", "memory or a context was released while in use"),
    ("bad_handles", "something was released twice, or used after its end"),
];

const SOURCES: [(&str, &str); 6] = [
    ("core.h", include_str!("core.h")),
    ("control.c", include_str!("control.c")),
    ("memory.c", include_str!("memory.c")),
    ("streams.c", include_str!("streams.c")),
    ("cuda.c", include_str!("cuda.c")),
    ("hip.c", include_str!("hip.c")),
];

/// A copy of a double under a path of its own, so it shares nothing with another. It is checked for misuse on drop.
pub struct Double {
    library: Library,
    _folder: TempDir,
}

impl Double {
    pub fn new(vendor: Vendor) -> Double {
        Double::without(vendor, &[])
    }

    /// A build that lacks these symbols.
    pub fn without(vendor: Vendor, symbols: &[&str]) -> Double {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(vendor.file());
        let mut bytes = compiled(vendor);
        for symbol in symbols {
            // The loader finds a symbol by this string, and the first is in the table that it reads.
            let name = format!("\0{symbol}\0");
            let at = bytes.windows(name.len()).position(|found| found == name.as_bytes()).expect(symbol);
            bytes[at + 1] = b'_';
        }
        fs::write(&path, bytes).unwrap();
        Double { library: Library::open(vendor, &path).unwrap(), _folder: folder }
    }

    pub fn set(&self, switch: &str, value: i64) -> &Double {
        let switch = CString::new(switch).unwrap();
        // SAFETY: that is the function's type, and it takes a C string.
        unsafe { self.symbol::<extern "C" fn(*const c_char, c_long)>("double_set")(switch.as_ptr(), value) };
        self
    }

    pub fn seen(&self, counter: &str) -> i64 {
        let counter = CString::new(counter).unwrap();
        // SAFETY: that is the function's type, and it takes a C string.
        unsafe { self.symbol::<extern "C" fn(*const c_char) -> c_long>("double_get")(counter.as_ptr()) }
    }

    /// From now on every such call fails with `code`. 0 mends it.
    pub fn fail(&self, call: &str, code: i32) -> &Double {
        self.set(&format!("{call}.error"), code.into())
    }

    /// Makes a program load this double and no other library, with switches such as `devices=2,pinnable=1`.
    pub fn lend_to<'a>(&self, program: &'a mut Command, switches: &str) -> &'a mut Command {
        program.env(self.vendor.variable(), &self.path).env("GPU_DOUBLE", switches)
    }
}

impl Library {
    /// Settings with which objring tries this library and no other.
    pub fn settings(&self) -> objring::GpuBuilder {
        objring::Gpu::builder().library(self.vendor.pick(GpuVendor::Cuda, GpuVendor::Hip), &self.path)
    }
}

impl ops::Deref for Double {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
    }
}

impl Drop for Double {
    fn drop(&mut self) {
        self.set("stuck", 0);
        for (counter, meaning) in MISUSES {
            assert!(std::thread::panicking() || self.seen(counter) == 0, "{:?}: {meaning}", self.vendor);
        }
    }
}

/// The library that objring finds by itself, which a variable can name.
pub fn installed() -> Result<Library, String> {
    let chosen = objring::Gpu::open(0).map_err(|error| error.to_string())?.vendor();
    let vendor = if chosen == GpuVendor::Cuda { Vendor::Cuda } else { Vendor::Hip };
    match survey().into_iter().find(|found| found.vendor == chosen).map(|found| found.finding) {
        Some(Finding::Loaded { file, .. }) => Library::open(vendor, &file),
        other => Err(format!("{other:?}")),
    }
}

/// The library's bytes. Builds are kept by the hash of their source, where the build folder can be written.
fn compiled(vendor: Vendor) -> Vec<u8> {
    static COMPILING: Mutex<()> = Mutex::new(());
    let _alone = COMPILING.lock();
    let mut hasher = DefaultHasher::new();
    (SOURCES, vendor).hash(&mut hasher);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let kept: PathBuf = cache.join(format!("gpu-double-{:016x}.so", hasher.finish()));
    if let Ok(bytes) = fs::read(&kept) {
        return bytes;
    }
    let folder = tempfile::tempdir_in(cache).or_else(|_| tempfile::tempdir()).unwrap();
    for (name, text) in SOURCES {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut cc = Command::new("cc");
    cc.args([
        "-shared",
        "-fPIC",
        "-pthread",
        "-Wall",
        "-Werror",
        "-fvisibility=hidden",
        "-Wl,-Bsymbolic",
        "-o",
        "double.so",
    ]);
    cc.args(["control.c", "memory.c", "streams.c", vendor.pick("cuda.c", "hip.c")]);
    assert!(cc.current_dir(&folder).status().expect("the GPU doubles need cc").success());
    let built = folder.path().join("double.so");
    let bytes = fs::read(&built).unwrap();
    let _ = fs::rename(built, kept);
    bytes
}

//! Builds `double.c`, runs a test in a process that finds it in place of rdma-core, and works its switches.

use crate::program::isolated;
use std::ffi::{CString, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

const IN_CHILD: &str = "TEST_ON_THE_DOUBLE";
pub const DEFAULT_DC_KEY: u64 = 0xffee_ddcc;

/// As `on_both_drivers`, with a process and a fresh double for each test.
macro_rules! on_the_double {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            #[ignore = "needs libibverbs-dev"]
            fn uring() {
                $crate::double::run(module_path!(), "uring", super::$name(objring::Driver::Uring));
            }

            #[test]
            #[ignore = "needs libibverbs-dev"]
            fn epoll() {
                $crate::double::run(module_path!(), "epoll", super::$name(objring::Driver::Epoll));
            }
        }
    )*};
}
pub(crate) use on_the_double;

pub fn run(module: &str, name: &str, test: impl Future<Output = ()>) {
    if std::env::var_os(IN_CHILD).is_some() {
        return crate::support::run(test);
    }
    let mut child = isolated(std::env::current_exe().unwrap());
    child.args([&format!("{}::{name}", module.split_once("::").unwrap().1), "--exact", "--ignored", "--nocapture"]);
    // The child may have to compile the GPU doubles.
    child.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    let output = child.env(IN_CHILD, "1").env("LD_LIBRARY_PATH", libraries()).output().unwrap();
    let passed = output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed");
    assert!(passed, "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}

/// A folder in which the double has every library's name. The loader sees that they are one file, and loads it once.
fn libraries() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("verbs-double");
        std::fs::create_dir_all(&folder).unwrap();
        // Another run may be using the old one.
        let built = folder.join(std::process::id().to_string());
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-pthread", "-Wall", "-Werror", "-o"]).arg(&built);
        assert!(cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dc/double.c")).status().unwrap().success());
        std::fs::rename(built, folder.join("libibverbs.so.1")).unwrap();
        for name in ["libmlx5.so.1", "librdmacm.so.1"].map(|name| folder.join(name)) {
            assert!(std::os::unix::fs::symlink("libibverbs.so.1", &name).is_ok() || name.exists());
        }
        folder
    })
}

fn symbol(name: &str) -> *mut c_void {
    let text = CString::new(name).unwrap();
    // SAFETY: both are C strings, and the double has no initialiser.
    let found = unsafe { libc::dlsym(libc::dlopen(c"libibverbs.so.1".as_ptr(), libc::RTLD_NOW), text.as_ptr()) };
    assert!(!found.is_null(), "the double has no {name}");
    found
}

fn variable(name: &str) -> &'static AtomicI64 {
    // SAFETY: each of the double's variables is an atomic long, and it is never unloaded.
    unsafe { AtomicI64::from_ptr(symbol(name).cast()) }
}

pub fn set(switch: &str, value: i32) {
    variable(switch).store(value.into(), SeqCst);
}

pub fn seen(name: &str) -> i64 {
    variable(name).load(SeqCst)
}

pub fn raise(event: &str) {
    // SAFETY: each of the double's events is a function of this type.
    unsafe { std::mem::transmute::<*mut c_void, extern "C" fn()>(symbol(event))() }
}

/// A token's fields, and the DC key that the server is configured with.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub address: u64,
    pub len: u64,
    pub dc_key: u64,
    pub rkey: u32,
    pub number: u32,
    pub lid: u16,
    pub gid: [u8; 16],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    NoRoute,
    NoTarget,
    WrongDcKey,
    NoRegion,
    OutOfBounds,
    NoRight,
}

impl Window {
    pub fn write(&self, bytes: &[u8]) -> Result<(), Refused> {
        self.initiate(&mut bytes.to_vec(), true)
    }

    pub fn read(&self, len: u64) -> Result<Vec<u8>, Refused> {
        let mut bytes = vec![0; len as usize];
        self.initiate(&mut bytes, false).map(|()| bytes)
    }

    fn initiate(&self, local: &mut [u8], writes: bool) -> Result<(), Refused> {
        use Refused::*;
        type Initiate = extern "C" fn(&Window, *mut u8, usize, bool) -> c_int;
        // SAFETY: that is its type. Beside `local`, it touches only memory that is registered for a peer.
        let initiate = unsafe { std::mem::transmute::<*mut c_void, Initiate>(symbol("initiate")) };
        match initiate(self, local.as_mut_ptr(), local.len(), writes) {
            0 => Ok(()),
            code => Err([NoRoute, NoTarget, WrongDcKey, NoRegion, OutOfBounds, NoRight][code as usize - 1]),
        }
    }
}

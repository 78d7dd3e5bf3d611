//! What a test starts with: a driver and a GPU library.

use crate::gpu::Library;
use crate::prelude::*;
use crate::support::tls::Authority;
use objring::Driver;
use std::io;

/// One request, and four parts of a download with a short one.
pub const SINGLE: usize = 40_001;
pub const LARGE: usize = 4 * PART + 1234;
/// Two parts of an upload.
pub const MULTIPART: usize = UPLOAD_PART + SINGLE;

/// Turns each `async fn name(Rig)` into a test for each double and each driver.
macro_rules! on_the_doubles {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {$(
        mod $name {
            on_the_doubles!(@tests $name [$(#[$attribute])*]);
        }
    )*};
    (@tests $name:ident $attributes:tt) => {
        on_the_doubles!(@test $name $attributes cuda_uring cuda Uring);
        on_the_doubles!(@test $name $attributes cuda_epoll cuda Epoll);
        on_the_doubles!(@test $name $attributes hip_uring hip Uring);
        on_the_doubles!(@test $name $attributes hip_epoll hip Epoll);
    };
    (@test $name:ident [$(#[$attribute:meta])*] $test:ident $library:ident $driver:ident) => {
        #[test]
        $(#[$attribute])*
        fn $test() {
            let rig = $crate::rig::Rig::$library(objring::Driver::$driver);
            $crate::support::run(super::$name(&rig));
        }
    };
}

/// The same, and on the library that `Gpu::open` finds.
macro_rules! on_any_gpu {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {$(
        mod $name {
            on_the_doubles!(@tests $name [$(#[$attribute])*]);
            on_the_doubles!(@test $name [#[ignore = "needs a GPU: see scripts/gpu-check"]] installed_auto installed Auto);
            on_the_doubles!(@test $name [#[ignore = "needs a GPU: see scripts/gpu-check"]] installed_epoll installed Epoll);
        }
    )*};
}

pub struct Rig {
    pub driver: Driver,
    pub library: Library,
    pub double: Option<Double>,
}

impl Rig {
    pub fn cuda(driver: Driver) -> Rig {
        Rig::on(Double::new(Vendor::Cuda), driver)
    }

    pub fn hip(driver: Driver) -> Rig {
        Rig::on(Double::new(Vendor::Hip), driver)
    }

    fn on(double: Double, driver: Driver) -> Rig {
        Rig { driver, library: Library::clone(&double), double: Some(double) }
    }

    pub fn installed(driver: Driver) -> Rig {
        Rig { driver, library: crate::gpu::installed().unwrap(), double: None }
    }

    pub fn double(&self) -> &Double {
        self.double.as_ref().expect("this test needs a double")
    }

    pub fn card(&self) -> Card {
        Card::open(&self.library, 0)
    }

    pub fn bucket(&self) -> Bucket {
        Bucket::start(self.driver)
    }

    /// A bucket on plain TCP and one on TLS, each with this script.
    pub fn buckets(&self, script: impl Fn(&mut Turn) -> io::Result<()> + Clone + Send + Sync + 'static) -> [Bucket; 2] {
        [None, Some(Authority::generate())].map(|authority| Bucket::secured(self.driver, authority, script.clone()))
    }
}

#[track_caller]
pub fn assert_staged(report: &Report) {
    assert_eq!((report.gpu_path(), report.staged_bytes()), (Some(GpuPath::Staged), report.bytes()), "{report:?}");
}

#[track_caller]
pub fn assert_gpu_error(error: &Error, code: i32) {
    assert_eq!((error.kind(), error.gpu_code()), (ErrorKind::Gpu, Some(code)), "{error}");
    assert!(error.to_string().contains(&code.to_string()), "{error}");
}

/// Long enough that something which should not happen would have.
pub async fn a_moment() {
    tokio::time::sleep(Duration::from_millis(60)).await;
}

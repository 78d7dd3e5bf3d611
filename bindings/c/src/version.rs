//! The version of the header, and of the library that was loaded.

use crate::boundary::{Failure, guard};
use crate::status::Status::{self, OBJRING_ERROR_VERSION};
use std::ffi::c_char;

/// The header's major version.
pub const OBJRING_VERSION_MAJOR: u32 = 0;
/// The header's minor version.
pub const OBJRING_VERSION_MINOR: u32 = 1;
/// The header's patch version.
pub const OBJRING_VERSION_PATCH: u32 = 0;

const _: () = {
    const fn is(text: &str, number: u32) -> bool {
        matches!(u32::from_str_radix(text, 10), Ok(found) if found == number)
    }
    assert!(
        is(env!("CARGO_PKG_VERSION_MAJOR"), OBJRING_VERSION_MAJOR)
            && is(env!("CARGO_PKG_VERSION_MINOR"), OBJRING_VERSION_MINOR)
            && is(env!("CARGO_PKG_VERSION_PATCH"), OBJRING_VERSION_PATCH),
        "the constants above must follow Cargo.toml: change them, and run `scripts/c-check update`"
    );
};

/// The library's version, such as "0.1.0". The text is static.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub extern "C" fn objring_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Whether the library serves a program that was built with this version of the header. OBJRING_CHECK_VERSION() asks
/// that for this header.
///
/// The major numbers must match. While the major is 0 the minors must match too; afterwards the library's minor must
/// be at least the header's. Otherwise this gives OBJRING_ERROR_VERSION.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub extern "C" fn objring_check_version(major: u32, minor: u32) -> Status {
    guard(|| {
        let minor_fits = if major == 0 { minor == OBJRING_VERSION_MINOR } else { minor <= OBJRING_VERSION_MINOR };
        if major == OBJRING_VERSION_MAJOR && minor_fits {
            return Ok(());
        }
        let message = format!("the program was built for objring {major}.{minor}, and this is {}", objring::VERSION);
        Err(Failure::new(OBJRING_ERROR_VERSION, message))
    })
}

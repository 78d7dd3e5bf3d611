//! The caller's pointers, checked as far as a pointer can be. `name` is what the header calls the argument.

use super::{Failure, Result};
use crate::status::Status::{OBJRING_ERROR_FORKED, OBJRING_ERROR_LIMIT_EXCEEDED};
use objring::runtime::Process;
use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};

/// The most settings, headers or slices in one array.
const ITEMS_MAX: usize = 65_536;

/// What the caller holds by an opaque pointer.
pub(crate) trait Handle {
    const NAME: &str;

    fn process(&self) -> Process;
}

/// A run of the caller's memory, on the host or on a GPU.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    address: usize,
    pub(crate) len: usize,
}

/// A forked child is refused, since a thread that it lacks may have held any lock in the handle.
///
/// # Safety
/// `pointer` is null, or is from [`create`] and has not been freed.
pub(crate) unsafe fn handle<'a, T: Handle>(pointer: *const T) -> Result<&'a T> {
    // SAFETY: as the caller promises.
    let handle = unsafe { pointer.as_ref() }.ok_or_else(|| Failure::null(T::NAME))?;
    if handle.process().has_forked() {
        let message = format!("the {} belongs to the parent process: make a new client after a fork", T::NAME);
        return Err(Failure::new(OBJRING_ERROR_FORKED, message));
    }
    Ok(handle)
}

/// Stores a new handle at `place`, or null if `make` fails.
///
/// # Safety
/// `place` is null or writable.
pub(crate) unsafe fn create<T: Handle>(place: *mut *mut T, make: impl FnOnce() -> Result<T>) -> Result {
    // SAFETY: as the caller promises.
    let place = unsafe { output(place, T::NAME, ptr::null_mut()) }?;
    *place = Box::into_raw(Box::new(make()?));
    Ok(())
}

/// A place for a result, which holds `initial` from now on.
///
/// # Safety
/// `place` is null or writable.
pub(crate) unsafe fn output<'a, T>(place: *mut T, name: &str, initial: T) -> Result<&'a mut T> {
    let mut place = NonNull::new(place).ok_or_else(|| Failure::null(name))?;
    // SAFETY: as the caller promises. It is initialised before a reference is made.
    unsafe {
        place.write(initial);
        Ok(place.as_mut())
    }
}

/// # Safety
/// `pointer` is null, or points to text that ends in a NUL.
pub(crate) unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: as the caller promises.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| Failure::invalid(format!("{name} is not UTF-8")))
}

/// # Safety
/// As for [`optional_text`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: as the caller promises.
    unsafe { optional_text(pointer, name) }?.ok_or_else(|| Failure::null(name))
}

/// # Safety
/// `first` is null, or points to `count` items.
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(Failure::null(name)),
        // SAFETY: as the caller promises.
        1..=ITEMS_MAX => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
        _ => {
            Err(Failure::new(OBJRING_ERROR_LIMIT_EXCEEDED, format!("{count} {name} are over the limit of {ITEMS_MAX}")))
        }
    }
}

impl Span {
    pub(crate) fn new(data: *const c_void, len: usize) -> Result<Span> {
        let address = data.expose_provenance();
        if address == 0 && len > 0 {
            return Err(Failure::null("data"));
        }
        if len > isize::MAX as usize || address.checked_add(len).is_none() {
            return Err(Failure::invalid(format!("a length of {len} runs past the end of memory")));
        }
        Ok(Span { address, len })
    }

    /// A span with no bytes may have no address, and a slice must have one.
    pub(crate) fn start(self) -> NonNull<u8> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.address)).unwrap_or(NonNull::dangling())
    }

    pub(crate) fn addresses(self) -> Range<usize> {
        self.address..self.address + self.len
    }

    /// Where this lies within `whole`.
    pub(crate) fn within(self, whole: Span) -> Result<Range<usize>> {
        match self.address.checked_sub(whole.address) {
            _ if self.len == 0 => Ok(0..0),
            Some(start) if start + self.len <= whole.len => Ok(start..start + self.len),
            _ => Err(Failure::invalid(format!(
                "the {} bytes at {:#x} are not within the buffer",
                self.len, self.address
            ))),
        }
    }
}

//! Structures that carry their size, so that a program and the library may be of different releases.
//!
//! Of a smaller one, the missing fields read as zero and are not written. Of a larger one, the fields that we lack
//! must be zero if we read it, and are set to zero if we write it.

use super::{Failure, Result};
use crate::status::Status::OBJRING_ERROR_VERSION;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

/// Anything larger is a size that was never set.
const STRUCT_MAX_BYTES: usize = 16 << 10;

/// # Safety
/// It starts with `struct_size: usize`, has the alignment of that, and any bytes are a valid value of one that is read.
pub(crate) unsafe trait Growable {
    /// Its name in the header.
    const NAME: &str;
    /// The bytes that no release lacks.
    const MIN_BYTES: usize;
}

/// One of the caller's structures, to be written.
pub(crate) struct Record<T> {
    start: *mut u8,
    size: usize,
    kind: PhantomData<T>,
}

/// Sets fields of a [`Record`], each only if the caller's structure has it.
macro_rules! set_fields {
    ($record:expr, $kind:ty { $($field:ident: $value:expr),* $(,)? }) => {$(
        $record.set(std::mem::offset_of!($kind, $field), |whole: &$kind| &whole.$field, $value);
    )*};
}
pub(crate) use set_fields;

/// The items of an array whose first has the size of them all.
///
/// # Safety
/// `first` is null, or points to `count` structures of the size that it states. `count` is not zero.
pub(crate) unsafe fn read_array<T: Growable>(first: *const T, count: usize) -> Result<impl Iterator<Item = Result<T>>> {
    // SAFETY: as the caller promises.
    let size = unsafe { stated_size(first) }?;
    let known = size.min(size_of::<T>());
    Ok((0..count).map(move |index| {
        let mut item = MaybeUninit::<T>::zeroed();
        // SAFETY: the caller's item has `size` bytes, ours has `known`, and any bytes are valid for it.
        let (item, unknown) = unsafe {
            let start = first.cast::<u8>().add(index * size);
            ptr::copy_nonoverlapping(start, item.as_mut_ptr().cast(), known);
            (item.assume_init(), slice::from_raw_parts(start.add(known), size - known))
        };
        if unknown.iter().any(|&byte| byte != 0) {
            let message = format!("the {} sets a field that objring {} lacks", T::NAME, objring::VERSION);
            return Err(Failure::new(OBJRING_ERROR_VERSION, message));
        }
        Ok(item)
    }))
}

/// # Safety
/// `first` is null, or its `struct_size` is readable.
unsafe fn stated_size<T: Growable>(first: *const T) -> Result<usize> {
    // SAFETY: as the caller promises.
    let size = *unsafe { first.cast::<usize>().as_ref() }.ok_or_else(|| Failure::null(&format!("the {}", T::NAME)))?;
    if !(T::MIN_BYTES..=STRUCT_MAX_BYTES).contains(&size) || !size.is_multiple_of(align_of::<T>()) {
        return Err(Failure::invalid(format!("struct_size is {size}: set it to sizeof({})", T::NAME)));
    }
    Ok(size)
}

impl<T: Growable> Record<T> {
    /// # Safety
    /// `first` is null, or points to a structure of the size that it states, which outlives the record.
    pub(crate) unsafe fn new(first: *mut T) -> Result<Record<T>> {
        // SAFETY: as the caller promises.
        Ok(Record { start: first.cast(), size: unsafe { stated_size(first) }?, kind: PhantomData })
    }

    /// # Safety
    /// This is the first of an array that has an item at `index`.
    pub(crate) unsafe fn nth(&self, index: usize) -> Record<T> {
        // SAFETY: as the caller promises.
        Record { start: unsafe { self.start.add(index * self.size) }, ..*self }
    }

    /// Sets the size, and zeroes the fields that we lack.
    pub(crate) fn begin(&self) {
        // SAFETY: the structure starts with its size, and has that many bytes.
        unsafe {
            self.start.cast::<usize>().write(self.size);
            let known = self.size.min(size_of::<T>());
            self.start.add(known).write_bytes(0, self.size - known);
        }
    }

    /// `_field` only ties the value's type to the field's.
    pub(crate) fn set<V>(&self, offset: usize, _field: fn(&T) -> &V, value: V) {
        if offset + size_of::<V>() <= self.size {
            // SAFETY: it is within the structure.
            unsafe { self.start.add(offset).cast::<V>().write_unaligned(value) };
        }
    }

    /// Writes text and its NUL into the array of characters at `field`. Text that does not fit is left out.
    pub(crate) fn set_text(&self, field: Range<usize>, text: &[u8]) {
        let Some(room) = field.end.min(self.size).checked_sub(field.start + 1) else { return };
        let text = if text.len() <= room { text } else { &[] };
        // SAFETY: the text and its NUL end within the structure.
        unsafe {
            ptr::copy_nonoverlapping(text.as_ptr(), self.start.add(field.start), text.len());
            self.start.add(field.start + text.len()).write(0);
        }
    }
}

//! `start` and `end`, which mean what they do in a Python slice.

use objring::Get;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use std::ops::Range;

/// No object is this long. Servers mistake ranges near the limit of their numbers.
const FAR: i64 = 1 << 60;

#[derive(Clone, Copy, Default)]
pub struct Slice {
    start: i64,
    end: Option<i64>,
}

impl Slice {
    pub fn new(start: &Bound<'_, PyAny>, end: &Bound<'_, PyAny>) -> PyResult<Slice> {
        Ok(Slice { start: index(start)?.unwrap_or(0), end: index(end)?.filter(|&end| end < FAR) })
    }

    /// Its bytes, unless it counts from the object's end or runs to it.
    pub fn absolute(self) -> Option<Range<u64>> {
        let (start, end) = (u64::try_from(self.start).ok()?, u64::try_from(self.end?).ok()?);
        Some(start..end.max(start))
    }

    /// The most bytes that it can select, whatever the object's size.
    pub fn len_max(self) -> Option<u64> {
        match self.end {
            Some(end) if (self.start < 0) == (end < 0) => Some(end.saturating_sub(self.start).max(0) as u64),
            None if self.start < 0 => Some(self.start.unsigned_abs()),
            _ => None,
        }
    }

    pub fn within(self, size: u64) -> Range<u64> {
        let offset = |index: i64| u64::try_from(index).unwrap_or(size.saturating_add_signed(index)).min(size);
        let start = offset(self.start);
        start..self.end.map_or(size, offset).max(start)
    }

    /// Narrows a download to it. What HTTP has no range for costs a HEAD.
    ///
    /// A slice that starts past the end fails with `InvalidRange`, which its caller turns into no bytes.
    pub async fn select(self, get: Get) -> objring::Result<Get> {
        match (self.absolute(), self.start, self.end) {
            (Some(range), ..) => Ok(get.range(range)),
            (_, 0, None) => Ok(get),
            (_, 1.., None) => Ok(get.range(self.start as u64..)),
            (_, _, None) => Ok(get.suffix(self.start.unsigned_abs())),
            _ => Box::pin(get.open()).await.map(|object| object.get().range(self.within(object.size()))),
        }
    }
}

fn index(value: &Bound<'_, PyAny>) -> PyResult<Option<i64>> {
    match value.extract::<Option<i64>>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => {
            Ok(Some(if value.lt(0)? { -FAR } else { FAR }))
        }
        index => Ok(index?.map(|index| index.clamp(-FAR, FAR))),
    }
}

//! `sync`, between folders and prefixes.

use super::arguments::text;
use crate::failure::{InvalidInputError, Result};
use objring::bulk::{Comparison, Filter};
use pyo3::prelude::*;
use pyo3::types::PyString;

pub fn comparison(name: &str) -> PyResult<Comparison> {
    match &*name.to_ascii_lowercase() {
        "time" => Ok(Comparison::Time),
        "size" => Ok(Comparison::Size),
        "checksum" => Ok(Comparison::Checksum),
        _ => Err(InvalidInputError::new_err(format!("compare is 'time', 'size' or 'checksum', not {name:?}"))),
    }
}

/// The last rule that matches decides, so `include` wins.
pub fn filter(exclude: &Bound<'_, PyAny>, include: &Bound<'_, PyAny>) -> Result<Filter> {
    let filter = patterns(exclude)?.iter().try_fold(Filter::new(), |filter, pattern| filter.exclude(pattern))?;
    Ok(patterns(include)?.iter().try_fold(filter, |filter, pattern| filter.include(pattern))?)
}

fn patterns(given: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if given.is_instance_of::<PyString>() {
        return Ok(vec![given.extract()?]);
    }
    given.try_iter()?.map(|pattern| text("a pattern", &pattern?)).collect()
}

//! Reads the plain arguments, and says which one is wrong.

use crate::failure::{InvalidInputError, InvalidTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList, PyString, PyTuple};
use std::time::Duration;

pub fn seconds(name: &str, value: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(value)
        .map_err(|_| InvalidInputError::new_err(format!("{name} is a number of seconds, not {value}")))
}

pub fn count<T: TryFrom<i128>>(name: &str, value: i128) -> PyResult<T> {
    T::try_from(value).map_err(|_| InvalidInputError::new_err(format!("{name} cannot be {value}")))
}

pub fn text(name: &str, value: &Bound<'_, PyAny>) -> PyResult<String> {
    value.cast::<PyString>().map_err(|_| wrong_type(name, "a str", value))?.extract()
}

/// The items of a mapping from text to text.
pub fn pairs(name: &str, mapping: &Bound<'_, PyAny>) -> PyResult<Vec<(String, String)>> {
    let items = mapping.getattr_opt("items")?.ok_or_else(|| wrong_type(name, "a mapping", mapping))?.call0()?;
    let each = format!("each name and value of {name}");
    let pair = |item: PyResult<Bound<'_, PyAny>>| {
        let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item?.extract()?;
        Ok((text(&each, &name)?, text(&each, &value)?))
    };
    items.try_iter()?.map(pair).collect()
}

/// One URL is iterable too, by mistake.
pub fn many<'py>(items: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyIterator>> {
    if items.is_instance_of::<PyString>() || items.is_instance_of::<PyBytes>() {
        return Err(wrong_type("the argument", "an iterable of many", items));
    }
    items.try_iter()
}

/// The elements of a tuple or a list.
pub fn elements<'py>(item: &Bound<'py, PyAny>) -> Option<Vec<Bound<'py, PyAny>>> {
    let of_tuple = item.cast::<PyTuple>().ok().map(|tuple| tuple.iter().collect());
    of_tuple.or_else(|| item.cast::<PyList>().ok().map(|list| list.iter().collect()))
}

pub fn wrong_item(forms: &str, item: &Bound<'_, PyAny>) -> PyErr {
    wrong_type("each item", forms, item)
}

fn wrong_type(name: &str, wanted: &str, value: &Bound<'_, PyAny>) -> PyErr {
    match value.get_type().name() {
        Ok(found) => InvalidTypeError::new_err(format!("{name} must be {wanted}, not this {found}")),
        Err(error) => error,
    }
}

/// The URL of a bucket that may be given by its name alone.
pub fn bucket_url(bucket: &str) -> String {
    if bucket.contains("://") { bucket.to_owned() } else { format!("s3://{bucket}") }
}

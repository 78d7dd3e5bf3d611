//! The keywords of `CallOptions`, `ReadOptions` and `WriteOptions`.

use super::arguments::{pairs, seconds, text};
use crate::failure::InvalidTypeError;
use objring::{Client, Get, Head, IntoLocation};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::time::Duration;

const CALL: &[&str] = &["headers", "timeout"];
const READ: &[&str] = &["headers", "timeout", "if_match", "if_none_match", "version_id"];
const WRITE: &[&str] =
    &["headers", "timeout", "if_match", "if_none_match", "content_type", "metadata", "storage_class"];

#[derive(Clone, Default)]
pub struct Options {
    pub headers: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
    pub version_id: Option<String>,
    pub content_type: Option<String>,
    pub metadata: Vec<(String, String)>,
    pub storage_class: Option<String>,
}

/// Gives a builder those groups of options that it has the methods for. The engine's builders share no trait.
macro_rules! apply {
    ($builder:expr, $options:expr; $($group:ident),*) => {{
        let (builder, options) = ($builder, &$options);
        let builder = options.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let builder = options.timeout.into_iter().fold(builder, |builder, limit| builder.timeout(limit));
        $(let builder = apply!(@$group builder, options);)*
        builder
    }};
    (@conditions $builder:ident, $options:ident) => {{
        let builder = $options.if_match.iter().fold($builder, |builder, etag| builder.if_match(etag));
        $options.if_none_match.iter().fold(builder, |builder, etag| builder.if_none_match(etag))
    }};
    (@version $builder:ident, $options:ident) => {
        $options.version_id.iter().fold($builder, |builder, id| builder.version(id))
    };
    (@attributes $builder:ident, $options:ident) => {{
        let builder = $options.content_type.iter().fold($builder, |builder, value| builder.content_type(value));
        let builder = $options.storage_class.iter().fold(builder, |builder, class| builder.storage_class(class));
        $options.metadata.iter().fold(builder, |builder, (name, value)| builder.metadata(name, value))
    }};
}

pub(super) use apply;

impl Options {
    pub fn of_call(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
        Options::read(keywords, CALL)
    }

    pub fn of_read(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
        Options::read(keywords, READ)
    }

    pub fn of_write(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
        Options::read(keywords, WRITE)
    }

    pub fn get(&self, client: &Client, object: impl IntoLocation) -> Get {
        apply!(client.get(object), self; conditions, version)
    }

    pub fn head(&self, client: &Client, object: impl IntoLocation) -> Head {
        apply!(client.head(object), self; conditions, version)
    }

    /// Whether a write is to replace no object.
    pub fn creates(&self) -> bool {
        self.if_none_match.as_deref() == Some("*")
    }

    fn read(keywords: &Bound<'_, PyDict>, known: &[&str]) -> PyResult<Options> {
        let mut options = Options::default();
        for (name, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
            let name: &str = name.extract()?;
            match known.contains(&name).then_some(name) {
                Some("headers") => options.headers = pairs(name, &value)?,
                Some("timeout") => options.timeout = Some(seconds(name, value.extract()?)?),
                Some("if_match") => options.if_match = Some(text(name, &value)?),
                Some("if_none_match") => options.if_none_match = Some(text(name, &value)?),
                Some("version_id") => options.version_id = Some(text(name, &value)?),
                Some("content_type") => options.content_type = Some(text(name, &value)?),
                Some("metadata") => options.metadata = pairs(name, &value)?,
                Some("storage_class") => options.storage_class = Some(text(name, &value)?),
                _ => {
                    let message = format!("unexpected keyword '{name}': this call's options are {}", known.join(", "));
                    return Err(InvalidTypeError::new_err(message));
                }
            }
        }
        Ok(options)
    }
}

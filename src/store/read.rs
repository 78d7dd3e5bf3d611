//! Reading objects, and their attributes.

use super::AmazonS3;
use super::error::{convert, generic};
use super::policy::with_headers;
use crate::{ErrorKind, Get, ObjectInfo};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, GetRange, GetResult, GetResultPayload, ObjectMeta, Result};
use std::ops::Range;
use std::time::SystemTime;

/// A body of up to this size comes as one `Bytes`, since `GetResult::bytes` copies a body of several.
const ONE_PIECE_MAX_BYTES: u64 = 64 << 20;
const VERSIONS_MAX: u32 = 4;

const METADATA_PREFIX: &str = "x-amz-meta-";
pub(super) const ATTRIBUTE_HEADERS: &[(&str, Attribute)] = &[
    ("cache-control", Attribute::CacheControl),
    ("content-disposition", Attribute::ContentDisposition),
    ("content-encoding", Attribute::ContentEncoding),
    ("content-language", Attribute::ContentLanguage),
    ("content-type", Attribute::ContentType),
    ("x-amz-storage-class", Attribute::StorageClass),
];

/// Passes the store's headers, and the conditions and version in `$options`, to a `Get` or a `Head`.
macro_rules! with_options {
    ($builder:expr, $store:expr, $options:expr) => {{
        let mut builder = with_headers!($builder, $store.policy.read);
        if let Some(etag) = &$options.if_match {
            builder = builder.if_match(etag);
        }
        if let Some(etag) = &$options.if_none_match {
            builder = builder.if_none_match(etag);
        }
        if let Some(time) = $options.if_modified_since {
            builder = builder.if_modified_since(time.into());
        }
        if let Some(time) = $options.if_unmodified_since {
            builder = builder.if_unmodified_since(time.into());
        }
        if let Some(id) = &$options.version {
            builder = builder.version(id);
        }
        builder
    }};
}

pub(super) async fn get(store: &AmazonS3, path: &Path, options: GetOptions) -> Result<GetResult> {
    options.range.as_ref().map(GetRange::is_valid).transpose().map_err(generic)?;
    if options.head {
        let info = with_options!(store.client.head(store.at(path)), store, options).await.map_err(convert)?;
        return result(path, &options, &info, stream::empty().boxed());
    }
    match of_one_version(|| request(store, path, &options).up_to(ONE_PIECE_MAX_BYTES)).await? {
        Some(object) => result(path, &options, object.info(), stream::iter([Ok(object.bytes().clone())]).boxed()),
        None => Box::pin(get_in_parts(store, path, &options)).await,
    }
}

async fn get_in_parts(store: &AmazonS3, path: &Path, options: &GetOptions) -> Result<GetResult> {
    let reader = request(store, path, options).reader().await.map_err(convert)?;
    if reader.info().size().is_some() {
        return result(path, options, &reader.info().clone(), reader.map_err(convert).boxed());
    }
    // The trait gives the size before the body, and only the body's end will tell it.
    drop(reader);
    let object = request(store, path, options).await.map_err(convert)?;
    result(path, options, object.info(), stream::iter([Ok(object.bytes().clone())]).boxed())
}

pub(super) async fn ranges(store: &AmazonS3, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    if ranges.is_empty() {
        return Ok(Vec::new());
    }
    let read = || request(store, path, &GetOptions::default()).ranges(ranges.iter().cloned());
    Ok(of_one_version(read).await?.into_parts())
}

/// object_store's single request survives an overwrite, so parallel ones start over while nothing has been handed out.
async fn of_one_version<T, F: Future<Output = crate::Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    let mut tries = 1;
    loop {
        match read().await {
            Err(error) if error.kind() == ErrorKind::ObjectChanged && tries < VERSIONS_MAX => tries += 1,
            outcome => return outcome.map_err(convert),
        }
    }
}

fn request(store: &AmazonS3, path: &Path, options: &GetOptions) -> Get {
    let get = with_options!(store.client.get(store.at(path)), store, options);
    match options.range.clone() {
        None => get,
        Some(GetRange::Bounded(range)) => get.range(range),
        Some(GetRange::Offset(start)) => get.range(start..),
        Some(GetRange::Suffix(len)) => get.suffix(len),
    }
}

fn result(
    path: &Path,
    options: &GetOptions,
    info: &ObjectInfo,
    body: BoxStream<'static, Result<Bytes>>,
) -> Result<GetResult> {
    let size =
        info.size().ok_or_else(|| generic(format!("the server did not give the size of {}", info.location())))?;
    let meta = ObjectMeta {
        location: path.clone(),
        last_modified: info.last_modified().unwrap_or(SystemTime::UNIX_EPOCH).into(),
        size,
        e_tag: info.etag().map(str::to_owned),
        version: info.version_id().map(str::to_owned),
    };
    let range = options.range.as_ref().map_or(Ok(0..size), |range| range.as_range(size)).map_err(generic)?;
    let (payload, attributes) = (GetResultPayload::Stream(body), attributes(info));
    Ok(GetResult { payload, meta, range, attributes, extensions: Default::default() })
}

fn attributes(info: &ObjectInfo) -> Attributes {
    let attribute = |(name, value): (&[u8], &[u8])| {
        let name = str::from_utf8(name).ok()?;
        let attribute = match name.split_at_checked(METADATA_PREFIX.len()) {
            Some((prefix, key)) if prefix.eq_ignore_ascii_case(METADATA_PREFIX) => {
                Attribute::Metadata(key.to_ascii_lowercase().into())
            }
            _ => ATTRIBUTE_HEADERS.iter().find(|(header, _)| header.eq_ignore_ascii_case(name))?.1.clone(),
        };
        Some((attribute, String::from_utf8_lossy(value).into_owned()))
    };
    info.fields.iter().filter_map(attribute).collect()
}

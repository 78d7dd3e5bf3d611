//! A bucket and a key. A key is plain text: it is never decoded or normalised, as a URL or a path would be.

#[path = "access_point.rs"]
pub(crate) mod access_point;

use crate::{Error, Result};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) const KEY_MAX_BYTES: usize = 1024;
const BUCKET_MAX_BYTES: usize = 255;
const SCHEME: &str = "s3://";

/// An object, a prefix or a bucket. It parses from and displays as `s3://bucket/key`, and is cheap to clone.
///
/// The ARN of an access point may stand in place of the bucket:
/// `s3://arn:aws:s3:eu-west-1:123456789012:accesspoint/name/key`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// The bucket, a slash and the key.
    path: Arc<str>,
    bucket_len: usize,
}

impl Location {
    /// Checks the bucket's name and the key's length. The key is empty for the bucket itself.
    pub fn new(bucket: &str, key: &str) -> Result<Location> {
        check(bucket, key)?;
        Ok(Location { path: [bucket, "/", key].concat().into(), bucket_len: bucket.len() })
    }

    /// No bucket, for a request to the endpoint itself.
    pub(crate) fn service() -> Location {
        Location { path: "/".into(), bucket_len: 0 }
    }

    /// The bucket's name, or the access point's ARN.
    pub fn bucket(&self) -> &str {
        &self.path[..self.bucket_len]
    }

    /// The key or prefix.
    pub fn key(&self) -> &str {
        &self.path[self.bucket_len + 1..]
    }

    /// Another key in the same bucket.
    pub fn with_key(&self, key: &str) -> Result<Location> {
        Location::new(self.bucket(), key)
    }

    /// Whether the name is that of a directory bucket of S3 Express (`…--x-s3`), or of an access point to one
    /// (`…--xa-s3`).
    pub fn is_directory_bucket(&self) -> bool {
        is_directory_bucket(self.bucket())
    }

    pub(crate) fn without_key(&self) -> Location {
        Location { path: self.path[..=self.bucket_len].into(), bucket_len: self.bucket_len }
    }

    /// Refuses a bare bucket, where the same request would list or delete the bucket.
    pub(crate) fn into_object(self) -> Result<Location> {
        match self.key() {
            "" => Err(Error::invalid(format!("{self} names a bucket, and this call needs a key as well"))),
            _ => Ok(self),
        }
    }
}

pub(crate) fn is_directory_bucket(bucket: &str) -> bool {
    (bucket.ends_with("--x-s3") || bucket.ends_with("--xa-s3")) && !access_point::is_arn(bucket)
}

fn check(bucket: &str, key: &str) -> Result<()> {
    match access_point::is_arn(bucket) {
        true => _ = access_point::AccessPoint::parse(bucket)?,
        false => check_name(bucket)?,
    }
    if bucket.len() > BUCKET_MAX_BYTES {
        return Err(Error::limit(format!("the bucket name is over the limit of {BUCKET_MAX_BYTES} bytes")));
    }
    if key.len() > KEY_MAX_BYTES {
        return Err(Error::limit(format!("the key has {} bytes, over the limit of {KEY_MAX_BYTES}", key.len())));
    }
    Ok(())
}

fn check_name(bucket: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    // Ceph writes `tenant:bucket`, with an empty tenant for the buckets that have none. `host:9000` is a mistake.
    let (tenant, name) =
        bucket.split_once(':').filter(|(_, name)| name.parse::<u16>().is_err()).unwrap_or(("", bucket));
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !tenant.bytes().chain(name.bytes()).all(legal) {
        let rule = "it starts with a letter or digit, and has only those, '.', '-' and '_'";
        return Err(Error::invalid(format!("'{bucket:.80}' is not a bucket name: {rule}")));
    }
    Ok(())
}

/// The bucket and the key, unless no slash follows the bucket.
fn split(path: &str) -> Option<(&str, &str)> {
    let (start, rest) = path.split_once('/')?;
    if !access_point::lacks_its_name(start) {
        return Some((start, rest));
    }
    let (name, key) = rest.split_once('/')?;
    Some((&path[..start.len() + 1 + name.len()], key))
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(url: &str) -> Result<Location> {
        match url.split_at_checked(SCHEME.len()) {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case(SCHEME) => match split(path) {
                Some((bucket, key)) => {
                    check(bucket, key).map(|()| Location { path: path.into(), bucket_len: bucket.len() })
                }
                None => Location::new(path, ""),
            },
            _ => Err(Error::invalid(format!("'{url:.200}' does not have the form s3://bucket/key"))),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", if self.bucket_len == 0 { "" } else { &self.path })
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

/// What a call takes as its target: `"s3://bucket/key"`, a `(bucket, key)` pair or a [`Location`].
///
/// A malformed one is reported when the call is awaited.
pub trait IntoLocation {
    /// Parses and checks it.
    fn into_location(self) -> Result<Location>;
}

impl IntoLocation for Location {
    fn into_location(self) -> Result<Location> {
        Ok(self)
    }
}

impl IntoLocation for &Location {
    fn into_location(self) -> Result<Location> {
        Ok(self.clone())
    }
}

impl IntoLocation for &str {
    fn into_location(self) -> Result<Location> {
        self.parse()
    }
}

impl IntoLocation for String {
    fn into_location(self) -> Result<Location> {
        self.parse()
    }
}

impl IntoLocation for &String {
    fn into_location(self) -> Result<Location> {
        self.parse()
    }
}

impl<B: AsRef<str>, K: AsRef<str>> IntoLocation for (B, K) {
    fn into_location(self) -> Result<Location> {
        Location::new(self.0.as_ref(), self.1.as_ref())
    }
}

/// Lets a stream of listed locations, with its errors, feed another call.
impl<L: IntoLocation> IntoLocation for Result<L> {
    fn into_location(self) -> Result<Location> {
        self?.into_location()
    }
}

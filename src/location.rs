//! A bucket and a key. A key is plain text: it is never decoded or normalised, as a URL or a path would be.

use crate::{Error, Result};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) const KEY_MAX_BYTES: usize = 1024;
const BUCKET_MAX_BYTES: usize = 255;
const SCHEME: &str = "s3://";

/// An object, a prefix or a bucket. It parses from and displays as `s3://bucket/key`, and is cheap to clone.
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

    /// The bucket's name.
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

    /// Refuses a bare bucket, where the same request would list or delete the bucket.
    pub(crate) fn into_object(self) -> Result<Location> {
        match self.key() {
            "" => Err(Error::invalid(format!("{self} names a bucket, and this call needs a key as well"))),
            _ => Ok(self),
        }
    }
}

fn check(bucket: &str, key: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    // Ceph writes `tenant:bucket`, with an empty tenant for the buckets that have none. `host:9000` is a mistake.
    let (tenant, name) =
        bucket.split_once(':').filter(|(_, name)| name.parse::<u16>().is_err()).unwrap_or(("", bucket));
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !tenant.bytes().chain(name.bytes()).all(legal) {
        let rule = "it starts with a letter or digit, and has only those, '.', '-' and '_'";
        return Err(Error::invalid(format!("'{bucket:.80}' is not a bucket name: {rule}")));
    }
    if bucket.len() > BUCKET_MAX_BYTES {
        return Err(Error::limit(format!("the bucket name is over the limit of {BUCKET_MAX_BYTES} bytes")));
    }
    if key.len() > KEY_MAX_BYTES {
        return Err(Error::limit(format!("the key has {} bytes, over the limit of {KEY_MAX_BYTES}", key.len())));
    }
    Ok(())
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(url: &str) -> Result<Location> {
        match url.split_at_checked(SCHEME.len()) {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case(SCHEME) => match path.split_once('/') {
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
        write!(f, "{SCHEME}{}", self.path)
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

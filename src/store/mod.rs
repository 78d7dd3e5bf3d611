//! The [`ObjectStore`] trait of `object_store` 0.14, on a [`Client`].
//!
//! The types have the names of those in `object_store::aws`, so most programs change only an import.
//!
//! ```
//! use object_store::{ObjectStore, ObjectStoreExt, path::Path};
//! use objring::store::AmazonS3Builder; // was: object_store::aws::AmazonS3Builder
//!
//! # #[cfg(not(feature = "server"))] fn main() {}
//! # #[cfg(feature = "server")]
//! # #[tokio::main] async fn main() -> Result<(), objring::BoxError> {
//! # let server = objring::server::Server::builder().start()?;
//! # let endpoint = server.endpoint_url();
//! let store = AmazonS3Builder::new()
//!     .with_url("s3://test")
//!     .with_endpoint(endpoint)
//!     .with_allow_http(true)
//!     .with_skip_signature(true)
//!     .build()?;
//!
//! let path = Path::from("greeting");
//! store.put(&path, "hello, world".into()).await?;
//! assert_eq!(store.get_ranges(&path, &[0..5, 7..12]).await?, ["hello", "world"]);
//! # Ok(()) }
//! ```

mod builder;
mod connect;
mod delete;
mod error;
mod list;
mod multipart;
mod options;
mod policy;
mod read;
mod sign;
mod url;
mod write;

pub use builder::AmazonS3Builder;

use crate::{Client, Location};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};
use policy::Policy;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// One bucket as an [`ObjectStore`]. Clones share everything.
///
/// Wherever an error has a `source`, a call's [`Error`](crate::Error) can be had from it with `downcast_ref`.
#[derive(Clone)]
pub struct AmazonS3 {
    client: Client,
    bucket: Location,
    policy: Arc<Policy>,
}

impl AmazonS3 {
    /// A store on a client that you have, with the default of every option. `bucket` is a name, not a URL.
    pub fn new(client: Client, bucket: &str) -> Result<AmazonS3> {
        let bucket = Location::new(bucket, "").map_err(error::generic)?;
        Ok(AmazonS3 { client, bucket, policy: Arc::default() })
    }

    /// The client, for its [counters](Client::snapshot), for [`Client::idle`], and for calls that the trait lacks.
    pub fn client(&self) -> &Client {
        &self.client
    }

    fn at(&self, path: &Path) -> crate::Result<Location> {
        self.bucket.with_key(path.as_ref())?.into_object()
    }
}

/// Adds each of `$headers` to a call's builder.
macro_rules! with_headers {
    ($builder:expr, $headers:expr) => {
        $headers.iter().fold($builder, |builder, (name, value)| builder.header(name, value))
    };
}
use with_headers;

#[async_trait]
impl ObjectStore for AmazonS3 {
    async fn put_opts(&self, location: &Path, payload: PutPayload, opts: PutOptions) -> Result<PutResult> {
        write::put(self, location, payload, opts).await
    }

    async fn put_multipart_opts(&self, location: &Path, opts: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(multipart::Upload::open(self, location, opts).await?))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        read::get(self, location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read::ranges(self, location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        delete::in_order(self.clone(), locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        list::objects(self, prefix, &Path::ROOT)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        list::objects(self, prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        list::one_level(self, prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        write::copy(self, from, to, options.mode).await
    }
}

impl fmt::Display for AmazonS3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "objring({})", self.bucket.bucket())
    }
}

impl fmt::Debug for AmazonS3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AmazonS3").field("bucket", &self.bucket.bucket()).finish_non_exhaustive()
    }
}

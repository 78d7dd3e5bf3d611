//! The [`ObjectStore`] trait of `object_store` 0.14, on a [`Client`](crate::Client).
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

mod bucket;
mod builder;
mod client_options;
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

pub use bucket::AmazonS3;
pub use builder::AmazonS3Builder;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};
use std::ops::Range;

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

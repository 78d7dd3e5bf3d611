//! Presigned URLs.

use super::AmazonS3;
use super::error::{convert, generic, not_supported};
use async_trait::async_trait;
use object_store::Result;
use object_store::path::Path;
use object_store::signer::{Method, SignedUrlOptions, Signer, Url};
use std::time::Duration;

#[async_trait]
impl Signer for AmazonS3 {
    async fn signed_url(&self, method: Method, path: &Path, expires_in: Duration) -> Result<Url> {
        self.signed_url_opts(method, path, expires_in, &SignedUrlOptions::default()).await
    }

    async fn signed_url_opts(
        &self,
        method: Method,
        path: &Path,
        expires_in: Duration,
        options: &SignedUrlOptions,
    ) -> Result<Url> {
        let mut presign = self.client.presign(self.at(path)).method(method).expires_in(expires_in);
        if options.signed_headers.len() > options.signed_headers.keys_len() {
            return Err(not_supported("objring signs a header with only one value".into()));
        }
        for (name, value) in &options.signed_headers {
            presign = presign.header(name, value.to_str().map_err(generic)?);
        }
        let presign = options.extra_query.iter().fold(presign, |presign, (name, value)| presign.query(name, value));
        presign.await.map_err(convert)?.parse().map_err(generic)
    }
}

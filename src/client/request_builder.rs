//! What every call's builder has in common.

use super::Client;
use crate::engine::job::Control;
use crate::engine::scheduler::Priority;
use crate::engine::{Job, Tenant};
use crate::protocol::s3::headers::Headers;
use crate::{Error, IntoLocation, Location, Result};
use std::sync::Arc;
use std::time::Duration;

/// A call being put together. The first mistake in it is kept, and reported when it is awaited.
pub(super) struct RequestBuilder {
    pub(super) tenant: Arc<Tenant>,
    operation: &'static str,
    location: Result<Location>,
    pub(super) headers: Headers,
    pub(super) timeout: Option<Duration>,
    pub(super) priority: Priority,
    pub(super) control: Option<Control>,
}

impl RequestBuilder {
    pub(super) fn object(client: &Client, operation: &'static str, location: impl IntoLocation) -> RequestBuilder {
        RequestBuilder::bucket(client, operation, location.into_location().and_then(Location::into_object))
    }

    /// A call for which the key may be empty.
    pub(super) fn bucket(client: &Client, operation: &'static str, location: impl IntoLocation) -> RequestBuilder {
        let (tenant, location) = (Arc::clone(&client.tenant), location.into_location());
        RequestBuilder {
            tenant,
            operation,
            location,
            headers: Headers::default(),
            timeout: None,
            priority: Priority::Normal,
            control: None,
        }
    }

    /// Another call like `job`.
    pub(super) fn like(job: Job, headers: Headers) -> RequestBuilder {
        let Job { tenant, operation, location, timeout, priority, control, .. } = job;
        RequestBuilder { tenant, operation, location: Ok(location), headers, timeout, priority, control }
    }

    pub(super) fn header(&mut self, name: &str, value: &str) {
        if let Err(error) = self.headers.set_checked(name, value) {
            self.refuse(error);
        }
    }

    /// Some servers take an empty id for the latest version.
    pub(super) fn version(&mut self, id: String) -> Option<String> {
        if id.is_empty() {
            self.refuse(Error::invalid("a version's id cannot be empty"));
        }
        Some(id)
    }

    pub(super) fn refuse(&mut self, error: Error) {
        if let Ok(location) = &self.location {
            self.location = Err(error.during(self.operation, location));
        }
    }

    pub(super) fn finish(self) -> Result<(Job, Headers)> {
        let RequestBuilder { tenant, operation, location, headers, timeout, priority, control } = self;
        Ok((Job { tenant, operation, location: location?, timeout, priority, control, outlives_close: false }, headers))
    }

    pub(super) fn location(&self) -> Option<&Location> {
        self.location.as_ref().ok()
    }
}

/// Gives builders that have a `request` field the options of every call, and a `Debug` that shows no header.
macro_rules! call_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Adds a header that has no method of its own, or replaces one. It is signed.
            pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
                self.request.header(name.as_ref(), value.as_ref());
                self
            }

            /// Sets a deadline for the whole call, its waits and retries included.
            pub fn timeout(mut self, limit: std::time::Duration) -> Self {
                self.request.timeout = Some(limit);
                self
            }

            /// Sets how soon its requests go while others queue.
            pub fn priority(mut self, priority: $crate::Priority) -> Self {
                self.request.priority = priority;
                self
            }

            /// Lets `control` show its progress, and cancel it.
            pub fn control(mut self, control: &$crate::Control) -> Self {
                self.request.control = Some(control.clone());
                self
            }
        }

        impl std::fmt::Debug for $builder {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($builder)).field("location", &self.request.location()).finish_non_exhaustive()
            }
        }
    )*};
}

/// Gives builders the conditions on an ETag, and the means to name a customer's encryption key.
macro_rules! object_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Goes ahead only if the object has this ETag, with or without its quotes.
            pub fn if_match(self, etag: impl AsRef<str>) -> Self {
                self.header("if-match", $crate::protocol::s3::headers::quote_etag(etag.as_ref()))
            }

            /// Goes ahead only if the object does not have this ETag. With `"*"`, only if there is no object.
            ///
            /// On a write, AWS takes only `"*"`.
            pub fn if_none_match(self, etag: impl AsRef<str>) -> Self {
                self.header("if-none-match", $crate::protocol::s3::headers::quote_etag(etag.as_ref()))
            }

            /// The object is encrypted by the server with this key of yours (SSE-C).
            pub fn customer_key(self, key: &[u8; 32]) -> Self {
                let headers = $crate::protocol::s3::headers::customer_key(key);
                headers.into_iter().fold(self, |builder, (name, value)| builder.header(name, value))
            }
        }
    )*};
}

/// Gives builders what describes a new object.
macro_rules! attribute_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Sets the Content-Type.
            pub fn content_type(self, value: impl AsRef<str>) -> Self {
                self.header("content-type", value)
            }

            /// Adds user metadata. S3 keeps the name in lower case, and takes only printable ASCII as the value.
            pub fn metadata(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
                self.header(format!("x-amz-meta-{}", name.as_ref()), value)
            }

            /// Sets the storage class, such as `STANDARD_IA`.
            pub fn storage_class(self, class: impl AsRef<str>) -> Self {
                self.header("x-amz-storage-class", class.as_ref().to_ascii_uppercase())
            }

            /// Asks for server-side encryption: `AES256`, `aws:kms` or `aws:kms:dsse`.
            pub fn server_side_encryption(self, method: impl AsRef<str>) -> Self {
                self.header("x-amz-server-side-encryption", method)
            }

            /// Encrypts with this KMS key, as `aws:kms` unless another method is asked for.
            pub fn kms_key_id(mut self, id: impl AsRef<str>) -> Self {
                if self.request.headers.get("x-amz-server-side-encryption").is_none() {
                    self = self.server_side_encryption("aws:kms");
                }
                self.header("x-amz-server-side-encryption-aws-kms-key-id", id)
            }
        }
    )*};
}

pub(super) use {attribute_options, call_options, object_options};

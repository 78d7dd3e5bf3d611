//! The options that all transfers of a run share.

use crate::protocol::s3::copy;
use crate::protocol::s3::headers::{self, Headers};
use crate::{Client, Error, Head, Location, Result};
use objring_runtime::unblock;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) client: Client,
    pub(super) source_client: Option<Client>,
    pub(super) headers: Headers,
    /// The first wrong option, which is reported when the call is awaited.
    pub(super) mistake: Option<Error>,
    pub(super) dry_run: bool,
    pub(super) resume: bool,
    pub(super) no_overwrite: bool,
    pub(super) remove_source: bool,
    pub(super) guess_content_type: bool,
}

/// The bucket at one end, and what requests to it carry besides a new object's attributes.
#[derive(Clone)]
pub(super) struct Side {
    pub(super) client: Client,
    pub(super) headers: Headers,
}

impl Settings {
    pub(super) fn new(client: &Client) -> Settings {
        Settings {
            client: client.clone(),
            source_client: None,
            headers: Headers::default(),
            mistake: None,
            dry_run: false,
            resume: false,
            no_overwrite: false,
            remove_source: false,
            guess_content_type: true,
        }
    }

    pub(super) fn header(&mut self, name: &str, value: &str) {
        if let Err(error) = self.headers.set_checked(name, value) {
            self.mistake.get_or_insert(error);
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.mistake.clone().map_or(Ok(()), Err)
    }

    pub(super) fn source(&self, is_copy: bool) -> Side {
        let headers = match is_copy {
            true => copy::source_headers(&self.headers),
            false => self.headers.filtered(|name| !headers::is_attribute(name)),
        };
        Side { client: self.source_client.as_ref().unwrap_or(&self.client).clone(), headers }
    }

    pub(super) fn destination(&self) -> Side {
        let is_of_the_write = |name: &str| {
            headers::is_attribute(name)
                || headers::is_condition(name)
                || headers::is_checksum(name)
                || name.starts_with("x-amz-copy-source-")
        };
        Side { client: self.client.clone(), headers: self.headers.filtered(|name| !is_of_the_write(name)) }
    }

    /// Runs a call on the file system off the caller's executor.
    pub(super) async fn unblock<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ring = self.client.rings().nth(fastrand::usize(..self.client.rings().len())).expect("it is in range");
        ring.spawn(async move || unblock(call).await).await??
    }
}

impl Side {
    pub(super) fn head(&self, object: &Location) -> Head {
        with_headers(self.client.head(object), &self.headers, Head::header)
    }

    /// For listings and deletions, which take no object's key or condition.
    pub(super) fn bucket_headers(&self) -> Headers {
        self.headers.filtered(|name| {
            !name.starts_with("x-amz-server-side-encryption")
                && !headers::is_condition(name)
                && !headers::is_checksum(name)
        })
    }
}

pub(super) fn endpoint_of(client: &Client, any: &Location) -> String {
    client.call("", any.clone()).tenant.sender.endpoint().name()
}

pub(super) fn with_headers<'a, B>(builder: B, headers: &'a Headers, header: impl Fn(B, &'a str, &'a str) -> B) -> B {
    headers.iter().fold(builder, |builder, (name, value)| header(builder, name, value))
}

/// Gives builders that have a `settings()` the options of every bulk call.
macro_rules! common_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Adds a header. One that describes an object, such as `content-type`, `x-amz-meta-*`, `x-amz-tagging` or
            /// `x-amz-acl`, goes only on what is written.
            pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
                self.settings().header(name.as_ref(), value.as_ref());
                self
            }

            /// Only reports what would be done.
            pub fn dry_run(mut self, on: bool) -> Self {
                self.settings().dry_run = on;
                self
            }
        }

        impl std::fmt::Debug for $builder {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($builder)).finish_non_exhaustive()
            }
        }
    )*};
}

/// The same for the options of every transfer.
macro_rules! transfer_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Reads the source through another client, as for another endpoint or identity. A copy then streams
            /// through memory, verified as any download and upload, with its content headers, metadata and tags.
            pub fn source_client(mut self, client: &$crate::Client) -> Self {
                self.settings().source_client = Some(client.clone());
                self
            }

            /// Goes on from what a failed or killed run had moved: see [`Get::resume`](crate::Get::resume) and
            /// [`Put::resume`](crate::Put::resume). A destination whose checksum shows it to be whole already is kept.
            pub fn resume(mut self, on: bool) -> Self {
                self.settings().resume = on;
                self
            }

            /// Keeps a destination that exists, even one that appears during the transfer.
            pub fn no_overwrite(mut self, on: bool) -> Self {
                self.settings().no_overwrite = on;
                self
            }

            /// Whether an upload that is given no Content-Type gets one from its file's extension. On by default.
            pub fn guess_content_type(mut self, on: bool) -> Self {
                self.settings().guess_content_type = on;
                self
            }
        }
    )*};
}

pub(super) use {common_options, transfer_options};

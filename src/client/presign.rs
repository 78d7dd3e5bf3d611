//! Presigned URLs.

use super::Client;
use super::request_builder::{RequestBuilder, call_options};
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::{Error, IntoLocation, Result};
use futures_util::future::BoxFuture;
use std::time::Duration;

const EXPIRY_MAX_SECONDS: u64 = 7 * 24 * 3600;
/// The parameters that carry the signature, after their `X-Amz-`.
const SIGNATURE: &[&str] =
    &["algorithm", "credential", "date", "expires", "region-set", "security-token", "signature", "signedheaders"];

impl Client {
    /// Makes a URL with which anyone can send one kind of request: by default a GET, for an hour.
    ///
    #[doc = example_with_client!()]
    /// let ten_minutes = std::time::Duration::from_secs(600);
    /// let url = client.presign("s3://test/inbox").method(objring::Method::PUT).expires_in(ten_minutes).await?;
    /// assert!(url.contains("/test/inbox"));
    /// # Ok(()) }
    /// ```
    pub fn presign(&self, object: impl IntoLocation) -> Presign {
        Presign {
            request: RequestBuilder::object(self, "PRESIGN", object),
            method: Method::Get,
            query: Vec::new(),
            seconds: 3600,
        }
    }
}

/// A URL to be signed. Awaiting it sends no request, but may wait for credentials.
///
/// Whoever uses the URL must send the headers that were set here.
#[must_use = "a call does nothing until it is awaited"]
pub struct Presign {
    request: RequestBuilder,
    method: Method,
    query: Vec<(String, String)>,
    seconds: u64,
}

call_options!(Presign);

impl Presign {
    /// GET, HEAD, PUT, POST or DELETE.
    pub fn method(mut self, method: ::http::Method) -> Presign {
        let offered = [Method::Get, Method::Head, Method::Put, Method::Post, Method::Delete];
        match offered.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method.as_str())) {
            Some(method) => self.method = method,
            None => self.request.refuse(Error::invalid("only GET, HEAD, PUT, POST and DELETE can be presigned")),
        }
        self
    }

    /// How long the URL works: from a second to seven days, and never longer than temporary credentials do.
    pub fn expires_in(mut self, time: Duration) -> Presign {
        self.seconds = time.as_secs();
        if !(1..=EXPIRY_MAX_SECONDS).contains(&self.seconds) {
            self.request.refuse(Error::limit("a presigned URL's life is limited to between 1 second and 7 days"));
        }
        self
    }

    /// Names a version, not the latest.
    pub fn version(mut self, id: impl Into<String>) -> Presign {
        let id = self.request.version(id.into());
        self.query("versionId", id.unwrap_or_default())
    }

    /// Adds a signed parameter, such as `response-content-disposition`, or replaces one. Both are plain text.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<String>) -> Presign {
        let name: String = name.into();
        let reserved = name.to_ascii_lowercase().strip_prefix("x-amz-").is_some_and(|rest| SIGNATURE.contains(&rest));
        if reserved {
            self.request.refuse(Error::invalid(format!("the parameter {name} is set by objring itself")));
        }
        self.query.retain(|(earlier, _)| *earlier != name);
        self.query.push((name, value.into()));
        self
    }
}

impl IntoFuture for Presign {
    type Output = Result<String>;
    type IntoFuture = BoxFuture<'static, Result<String>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let ((job, headers), seconds) = (self.request.finish()?, self.seconds);
            let request = Request::new(self.method, &job.location, headers);
            let request = self.query.into_iter().fold(request, |request, (name, value)| request.query(name, value));
            Ok(job.run(async move |call| call.tenant.sender.presign(&request, seconds, &call.trace).await).await?.0)
        })
    }
}

//! The tags of an object.

use super::Client;
use super::request_builder::{RequestBuilder, call_options};
use crate::engine::tags;
use crate::protocol::s3::get::ObjectRef;
use crate::{Error, IntoLocation, Result};
use futures_util::future::BoxFuture;
use std::collections::BTreeMap;

impl Client {
    /// Reads an object's tags.
    ///
    #[doc = example_with_client!()]
    /// client.set_tags("s3://test/greeting", [("language", "en")]).await?;
    /// assert_eq!(client.tags("s3://test/greeting").await?["language"], "en");
    /// # Ok(()) }
    /// ```
    pub fn tags(&self, object: impl IntoLocation) -> GetTags {
        GetTags { request: RequestBuilder::object(self, "GET tags of", object), version: None }
    }

    /// Replaces all of an object's tags with these, which may be none. AWS takes up to 10.
    pub fn set_tags<K, V>(&self, object: impl IntoLocation, tags: impl IntoIterator<Item = (K, V)>) -> SetTags
    where
        K: Into<String>,
        V: Into<String>,
    {
        let (mut request, mut checked) = (RequestBuilder::object(self, "SET tags of", object), BTreeMap::new());
        for (key, value) in tags {
            let (key, value): (String, String) = (key.into(), value.into());
            if key.is_empty() {
                request.refuse(Error::invalid("a tag needs a name"));
            } else if key.chars().chain(value.chars()).any(char::is_control) {
                request.refuse(Error::invalid(format!("the tag '{key:.80}' has a control character")));
            } else if checked.contains_key(&key) {
                request.refuse(Error::invalid(format!("the tag '{key:.80}' is given twice")));
            }
            checked.insert(key, value);
        }
        SetTags { request, version: None, tags: checked }
    }
}

/// The reading of an object's tags. Awaiting it gives them by name.
#[must_use = "a call does nothing until it is awaited"]
pub struct GetTags {
    request: RequestBuilder,
    version: Option<String>,
}

/// The replacing of an object's tags.
#[must_use = "a call does nothing until it is awaited"]
pub struct SetTags {
    request: RequestBuilder,
    version: Option<String>,
    tags: BTreeMap<String, String>,
}

call_options!(GetTags, SetTags);

impl GetTags {
    /// Reads those of this version, not the latest.
    pub fn version(mut self, id: impl Into<String>) -> GetTags {
        self.version = self.request.version(id.into());
        self
    }
}

impl SetTags {
    /// Sets those of this version, not the latest.
    pub fn version(mut self, id: impl Into<String>) -> SetTags {
        self.version = self.request.version(id.into());
        self
    }
}

impl IntoFuture for GetTags {
    type Output = Result<BTreeMap<String, String>>;
    type IntoFuture = BoxFuture<'static, Result<BTreeMap<String, String>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            let object = ObjectRef { location: job.location.clone(), version: self.version, headers };
            Ok(job.run(async move |call| tags::get(&call, &object).await).await?.0)
        })
    }
}

impl IntoFuture for SetTags {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            let object = ObjectRef { location: job.location.clone(), version: self.version, headers };
            job.run(async move |call| tags::set(&call, &object, &self.tags).await).await.map(drop)
        })
    }
}

//! Finds one setting: in its variable, and behind that in the profile.

use crate::{Error, Result};
use std::fmt::Display;
use std::path::PathBuf;

/// The keys of a profile. An empty one counts as unset.
pub(crate) trait Keys: Display {
    fn get(&self, _key: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn under_s3(&self, _key: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The `endpoint_url` of `service` in the profile's `services` section.
    fn service_endpoint(&self, _service: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

impl Keys for &str {}

#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a>(pub(crate) &'a dyn Keys);

impl Lookup<'_> {
    #[cfg(any(feature = "object_store", not(feature = "aws-config")))]
    pub(crate) const VARIABLES: Lookup<'static> = Lookup(&"no profile");

    pub(crate) fn text(self, key: &str) -> Result<Option<String>> {
        variable(&variable_of(key)).map_or_else(|| self.0.get(key), |value| Ok(Some(value)))
    }

    /// `read` gives `None` for a value that is not what is `wanted`.
    pub(crate) fn parsed<T>(self, key: &str, wanted: &str, read: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        read(&text.to_ascii_lowercase()).map(Some).ok_or_else(|| {
            let name = variable_of(key);
            let setting = if variable(&name).is_some() { name } else { format!("in {}, {key}", self.0) };
            Error::invalid(format!("{setting} is '{text:.40}', not {wanted}"))
        })
    }

    /// To the AWS CLI all but `true` is off. That would silently include `true # a comment`, which is refused.
    pub(crate) fn switch(self, key: &str) -> Result<bool> {
        let read = |text: &str| text.strip_prefix("true").map_or(Some(false), |rest| rest.is_empty().then_some(true));
        Ok(self.parsed(key, "true or false", read)?.unwrap_or(false))
    }

    /// `service` is named as in a `services` section. `shared` lets the URL that is set for all services apply.
    pub(crate) fn endpoint(self, service: &str, shared: bool) -> Result<Option<String>> {
        if self.switch("ignore_configured_endpoint_urls")? {
            return Ok(None);
        }
        let own = variable(&variable_of(&format!("endpoint_url_{service}")));
        match own.or_else(|| variable("AWS_ENDPOINT_URL").filter(|_| shared)) {
            Some(url) => Ok(Some(url)),
            None => self.0.service_endpoint(service)?.map_or_else(|| self.0.get("endpoint_url"), |url| Ok(Some(url))),
        }
    }
}

fn variable_of(key: &str) -> String {
    format!("AWS_{}", key.to_ascii_uppercase())
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

/// Puts the home folder in place of a leading `~`.
pub(crate) fn at_home(path: &str) -> PathBuf {
    let path = PathBuf::from(path);
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path)
}

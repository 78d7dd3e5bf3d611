//! The AWS config and credentials files, and the profiles that they make together.

use super::ini::{self, Section};
use super::words;
use crate::client::environment::{Keys, at_home, first_of, variable};
use crate::{Error, Result};
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

const DEFAULT: &str = "default";

#[derive(Default)]
pub(crate) struct Files {
    config_path: PathBuf,
    credentials_path: PathBuf,
    /// The profiles of each file.
    config: HashMap<String, Section>,
    credentials: HashMap<String, Section>,
    services: HashMap<String, Section>,
    pub(super) sso_sessions: HashMap<String, Section>,
}

#[derive(Clone, Copy)]
pub(crate) struct Profile<'a> {
    pub(super) files: &'a Files,
    pub(super) name: &'a str,
    pub(super) config: Option<&'a Section>,
    pub(super) credentials: Option<&'a Section>,
}

impl Files {
    pub(crate) fn read() -> Result<Files> {
        let (config_path, config) = read("AWS_CONFIG_FILE", "~/.aws/config")?;
        let (credentials_path, credentials) = read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
        let credentials = credentials.into_iter().collect();
        let mut files = Files { config_path, credentials_path, credentials, ..Files::default() };
        // Of `[default]` and `[profile default]`, the later replaces the earlier.
        for (heading, section) in config {
            let (group, name) = match words::split(&heading).as_deref() {
                _ if heading == DEFAULT => (&mut files.config, heading),
                Some([_, name]) if heading.starts_with("profile") => (&mut files.config, name.clone()),
                Some([_, name]) if heading.starts_with("services") => (&mut files.services, name.clone()),
                Some([_, name]) if heading.starts_with("sso-session") => (&mut files.sso_sessions, name.clone()),
                _ => continue,
            };
            group.insert(name, section);
        }
        Ok(files)
    }

    /// The profile `named`, or else the one that the variables name. Only `default` may be missing.
    pub(crate) fn select(&self, named: Option<&str>) -> Result<Profile<'_>> {
        let name = named.map(str::to_owned).or_else(|| first_of(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]));
        match name.filter(|name| name != DEFAULT) {
            Some(name) => self.profile(&name),
            None => Ok(self.default_profile()),
        }
    }

    pub(super) fn default_profile(&self) -> Profile<'_> {
        self.sections_of(DEFAULT)
    }

    pub(super) fn profile(&self, name: &str) -> Result<Profile<'_>> {
        match self.config.get_key_value(name).or(self.credentials.get_key_value(name)) {
            Some((name, _)) => Ok(self.sections_of(name)),
            None => {
                let (config, keys) = (self.config_path.display(), self.credentials_path.display());
                let quoted = if name.contains(' ') { format!("'{name}'") } else { name.to_owned() };
                Err(Error::invalid(format!("there is no [profile {quoted}] in {config}, and no [{name}] in {keys}")))
            }
        }
    }

    fn sections_of<'a>(&'a self, name: &'a str) -> Profile<'a> {
        Profile { files: self, name, config: self.config.get(name), credentials: self.credentials.get(name) }
    }
}

/// Reads the file that `path_variable` names, or else the one at `default_path`.
pub(super) fn read(path_variable: &str, default_path: &str) -> Result<(PathBuf, Vec<(String, Section)>)> {
    let given = variable(path_variable);
    let path = given.as_deref().unwrap_or(default_path);
    let path = at_home(&shellexpand::env_with_context_no_errors(path, |name| std::env::var(name).ok()));
    ini::read(&path, given.is_none()).map(|sections| (path, sections))
}

impl<'a> Profile<'a> {
    /// As written, which may be empty or several lines. The credentials file comes first.
    pub(super) fn raw(&self, key: &str) -> Option<&'a str> {
        [self.credentials, self.config].into_iter().flatten().find_map(|section| section.get(key)).map(String::as_str)
    }

    /// The value stays out of the message, as the line that it swallowed may hold a secret.
    pub(super) fn one_line<'v>(&self, key: &str, value: Option<&'v str>) -> Result<Option<&'v str>> {
        match value {
            Some(value) if value.contains('\n') => {
                Err(Error::invalid(format!("in {self}, the line after {key} must not be indented further")))
            }
            _ => Ok(value.filter(|value| !value.is_empty())),
        }
    }

    fn under(&self, parent: &str, value: Option<&str>, key: &str) -> Result<Option<String>> {
        let misplaced =
            || Error::invalid(format!("for {self}, the keys of {parent} must be on indented lines below it"));
        Ok(ini::nested(value.unwrap_or_default()).ok_or_else(misplaced)?.remove(key).filter(|value| !value.is_empty()))
    }
}

impl Keys for Profile<'_> {
    fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(self.one_line(key, self.raw(key))?.map(str::to_owned))
    }

    fn under_s3(&self, key: &str) -> Result<Option<String>> {
        self.under("s3", self.raw("s3"), key)
    }

    fn service_endpoint(&self, service: &str) -> Result<Option<String>> {
        let Some(name) = self.get("services")? else { return Ok(None) };
        // Going on would send signed requests to AWS, which the section was there to prevent.
        let section = self.files.services.get(&name).filter(|section| !section.is_empty()).ok_or_else(|| {
            let path = self.files.config_path.display();
            Error::invalid(format!("{self} names [services {name}], which is missing from {path}, or empty"))
        })?;
        self.under(service, section.get(service).map(String::as_str), "endpoint_url")
    }
}

impl fmt::Display for Profile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the profile '{}'", self.name)?;
        let paths =
            [self.config.and(Some(&self.files.config_path)), self.credentials.and(Some(&self.files.credentials_path))];
        paths
            .into_iter()
            .flatten()
            .zip(["of", "and"])
            .try_for_each(|(path, word)| write!(f, " {word} {}", path.display()))
    }
}

//! The options that a builder was given. Each is taken by the code that honours it, and whatever is left is refused.

use super::error::{generic, not_supported};
use object_store::aws::AmazonS3ConfigKey;
use object_store::{Error, Result};
use std::collections::BTreeMap;
use std::time::Duration;

/// Switches that objring cannot move, and where each stands.
const FIXED: &[(&str, bool)] = &[
    ("allow_invalid_certificates", false),
    ("disable_system_certificates", false),
    ("http2_keep_alive_while_idle", false),
    ("http2_only", false),
    ("randomize_addresses", true),
];

/// Under object_store's names, less their `aws_`.
#[derive(Clone, Default)]
pub(super) struct Options(BTreeMap<String, String>);

pub(super) fn name_of(key: &AmazonS3ConfigKey) -> &str {
    key.as_ref().strip_prefix("aws_").unwrap_or(key.as_ref())
}

/// The value stays out of the message: it may be a secret.
pub(super) fn refusal(name: &str, reason: &str) -> Error {
    not_supported(format!("objring cannot honour the option {name} (AWS_{}): {reason}", name.to_ascii_uppercase()))
}

impl Options {
    pub(super) fn set(&mut self, name: &str, value: String) {
        self.0.insert(name.to_owned(), value);
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// An empty value counts as none.
    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// One of `choices`, in any letter case.
    pub(super) fn choice(&mut self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&text));
        chosen.map(|&choice| Some(choice)).ok_or_else(|| refusal(name, &format!("it takes {}", choices.join(" or "))))
    }

    pub(super) fn switch(&mut self, name: &str) -> Result<Option<bool>> {
        let parse = |text: String| match text.to_ascii_lowercase().as_str() {
            "true" | "1" | "on" | "yes" | "y" => Ok(true),
            "false" | "0" | "off" | "no" | "n" => Ok(false),
            _ => Err(generic(format!("the option {name} is '{text:.40}', not true or false"))),
        };
        self.text(name).map(parse).transpose()
    }

    pub(super) fn is_on(&mut self, name: &str) -> Result<bool> {
        Ok(self.switch(name)? == Some(true))
    }

    pub(super) fn duration(&mut self, name: &str) -> Result<Option<Duration>> {
        let parse = |text: String| {
            let wrong = |cause| generic(format!("the option {name} is '{text:.40}', not a duration: {cause}"));
            humantime::parse_duration(&text).map_err(wrong)
        };
        self.text(name).map(parse).transpose()
    }

    pub(super) fn refuse_the_rest(mut self) -> Result<()> {
        // Off, it allows HTTP/2 and does not demand it.
        self.switch("http1_only")?;
        for &(name, fixed) in FIXED {
            if self.switch(name)? == Some(!fixed) {
                return Err(refusal(name, &format!("it can only be {fixed}")));
            }
        }
        match self.0.iter().find(|(_, value)| !value.trim().is_empty()) {
            Some((name, _)) => Err(refusal(name, "leave it unset")),
            None => Ok(()),
        }
    }
}

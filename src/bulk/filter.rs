//! `--include` and `--exclude`.

use super::place::Place;
use crate::{Error, Result};
use glob::Pattern;

/// Chooses among the names below a folder, as the AWS CLI does: all are taken at first, and the last rule that matches
/// decides.
///
/// A pattern matches a whole name, such as `logs/2024/a.txt`. `*` stands for any text, slashes included, `?` for one
/// character, and `[a-z]` or `[!a-z]` for one of a set. `logs/` means `logs/*`. A pattern may start with `./`, or with
/// the absolute path or the URL of the folder.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    includes: bool,
    pattern: Pattern,
}

impl Filter {
    /// Takes everything.
    pub fn new() -> Filter {
        Filter::default()
    }

    /// Takes what matches, whatever the earlier rules say.
    pub fn include(self, pattern: &str) -> Result<Filter> {
        self.with(true, pattern)
    }

    /// Leaves out what matches, whatever the earlier rules say.
    pub fn exclude(self, pattern: &str) -> Result<Filter> {
        self.with(false, pattern)
    }

    /// Whether a name below the folder is taken.
    pub fn takes(&self, name: &str) -> bool {
        self.rules.iter().rev().find(|rule| rule.pattern.matches(name)).is_none_or(|rule| rule.includes)
    }

    fn with(mut self, includes: bool, typed: &str) -> Result<Filter> {
        let malformed = |why: &str| Error::invalid(format!("the pattern '{typed}' is malformed: {why}"));
        if typed.is_empty() {
            return Err(malformed("it is empty"));
        }
        let is_backwards = |set: &str| {
            let members: Vec<char> = set.chars().take_while(|&member| member != ']').collect();
            members.windows(3).any(|range| range[1] == '-' && range[0] > range[2] && range[0] != '!')
        };
        if typed.contains("[^") {
            return Err(malformed("a set is negated by !, as in [!a]"));
        } else if typed.split("[[]").flat_map(|piece| piece.split('[').skip(1)).any(is_backwards) {
            return Err(malformed("a range ends before it starts"));
        }
        let mut text: Vec<char> = typed.trim_start_matches("./").chars().collect();
        if text.last().is_none_or(|&last| last == '/') {
            text.push('*');
        }
        // One star crosses slashes already, and the parser gives two another meaning.
        text.dedup_by(|next, last| (*last, *next) == ('*', '*'));
        let pattern = Pattern::new(&String::from_iter(text));
        let pattern = pattern.map_err(|_| malformed("a [ has no ], and the character itself is written [[]"))?;
        self.rules.push(Rule { includes, pattern });
        Ok(self)
    }

    /// Makes absolute patterns relative. One that could match nothing is refused, since it may be meant to protect.
    pub(super) fn below(&self, folders: &[&Place]) -> Result<Filter> {
        let root = |folder: &&Place| match folder {
            Place::S3(folder) => Some(folder.to_string()),
            Place::Path(folder) => {
                Some(format!("{}/", std::path::absolute(folder).ok()?.to_str()?.trim_end_matches('/')))
            }
        };
        let roots: Vec<String> = folders.iter().filter_map(root).collect();
        self.rules.iter().try_fold(Filter::new(), |filter, rule| {
            let text = rule.pattern.as_str();
            match roots.iter().find_map(|root| text.strip_prefix(root)) {
                Some(rest) => filter.with(rule.includes, rest),
                None if ["/", "../", "s3://"].iter().any(|start| text.starts_with(start)) => {
                    Err(Error::invalid(format!("the pattern '{text}' is outside the folder: give it relative to that")))
                }
                None => filter.with(rule.includes, text),
            }
        })
    }

    /// Whether no name that starts with `folder`, which ends in a slash, can be taken.
    pub(super) fn shuts_out(&self, folder: &str) -> bool {
        let deciding = self.rules.iter().rev().find(|rule| {
            let text = rule.pattern.as_str();
            let literal = text.split(['*', '?', '[']).next().unwrap_or_default();
            match rule.includes {
                true => literal.starts_with(folder) || folder.starts_with(literal),
                false => text.ends_with('*') && rule.pattern.matches(folder),
            }
        });
        deciding.is_some_and(|rule| !rule.includes)
    }
}

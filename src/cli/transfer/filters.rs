//! `--include` and `--exclude`, whose order among each other matters.

use crate::failure::Outcome;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use objring::bulk::Filter;

const OPTIONS: [(&str, &str); 2] = [
    ("exclude", "Leave out the names below the folder that match, such as '*.tmp'. Later filters win"),
    ("include", "Take those that match after all"),
];

/// Each option with its pattern, as they were typed.
pub struct Filters(Vec<(&'static str, String)>);

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn filter(&self) -> Outcome<Filter> {
        let add = |filter: Filter, (option, pattern): &(&str, String)| match *option {
            "include" => filter.include(pattern),
            _ => filter.exclude(pattern),
        };
        Ok(self.0.iter().try_fold(Filter::new(), add)?)
    }
}

impl Args for Filters {
    fn augment_args(command: Command) -> Command {
        let option =
            |(name, help)| Arg::new(name).long(name).help(help).value_name("PATTERN").action(ArgAction::Append);
        command.args(OPTIONS.map(option))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Filters::augment_args(command)
    }
}

impl FromArgMatches for Filters {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Filters, clap::Error> {
        let mut rules = Vec::new();
        for (name, _) in OPTIONS {
            let patterns =
                matches.get_many::<String>(name).into_iter().flatten().map(|pattern| (name, pattern.clone()));
            rules.extend(matches.indices_of(name).into_iter().flatten().zip(patterns));
        }
        rules.sort();
        Ok(Filters(rules.into_iter().map(|(_, rule)| rule).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Filters::from_arg_matches(matches).map(|filters| *self = filters)
    }
}

//! A selection of writes to leave out, for commands in which `--until` and `--match` mean something
//! else. Each option of [`Selection`] is there with `skip-` before its name, so the two cannot differ.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches, value_parser};

use super::Selection;
use crate::Selectors;

const PREFIX: &str = "skip-";
const HEADING: &str = "Leaving out the writes that pass all of these";
/// `--skip` is there for that.
const NOT_OFFERED: &str = "skip-id";

#[derive(Debug, Clone, Default)]
pub struct SkipArgs(Option<Selection>);

impl SkipArgs {
    /// `None` if no such option was given.
    pub(crate) fn selection(&self) -> Option<&Selection> {
        self.0.as_ref()
    }
}

/// The parser of a selection, with the longer names.
fn renamed() -> Command {
    Selection::augment_args(Command::new("aof-tools").no_binary_name(true)).mut_args(|option| {
        let name: &str = format!("{PREFIX}{}", option.get_long().unwrap_or_default()).leak();
        option.long(name)
    })
}

fn offered(parser: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let named = parser.get_arguments().filter_map(|option| Some((option.get_long()?, option)));
    named.filter(|(name, _)| *name != NOT_OFFERED)
}

impl Args for SkipArgs {
    /// These only gather the words. A selection's own parser then reads them.
    fn augment_args(command: Command) -> Command {
        let parser = renamed();
        command.args(offered(&parser).map(|(name, option)| {
            let name: &str = name.to_owned().leak();
            let gatherer = Arg::new(name).long(name).help_heading(HEADING).group(Selectors::GROUP);
            let gatherer = gatherer.help(option.get_help().cloned().unwrap_or_default());
            match option.get_action().takes_values() {
                true => gatherer
                    .action(ArgAction::Append)
                    .value_names(option.get_value_names().unwrap_or_default())
                    .value_parser(value_parser!(OsString)),
                false => gatherer.action(ArgAction::SetTrue),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SkipArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let parser = renamed();
        let mut words = Vec::new();
        let is_given = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        for (name, option) in offered(&parser).filter(|(name, _)| is_given(*name)) {
            if !option.get_action().takes_values() {
                words.push(OsString::from(format!("--{name}")));
                continue;
            }
            for value in matches.get_raw(name).into_iter().flatten() {
                // A variable that is not set must not select everything.
                if value.is_empty() {
                    return Err(Error::raw(ErrorKind::InvalidValue, format!("--{name} is empty")));
                }
                words.push(OsString::from_iter([format!("--{name}=").as_ref(), value]));
            }
        }
        if words.is_empty() {
            return Ok(Self(None));
        }
        Ok(Self(Some(Selection::from_arg_matches(&parser.try_get_matches_from(words)?)?)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

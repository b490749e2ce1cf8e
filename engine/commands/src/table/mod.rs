//! The table of commands. It feeds dispatch, arity checks, `COMMAND`, `HELP`, ACLs and key lookup.
//! It knows no handler, so that every part may read it. `registry` fills it.

mod command;
mod keys;
mod renames;
mod tips;

use bstr::ByteSlice;

pub(crate) use command::{
    Arity, Categories, ClusterRefusal, Command, Flags, ScriptArgument, Secrets,
};
pub(crate) use keys::{Begin, Find, KeyFinder, KeyFlags, KeyList, KeySpec};
pub use renames::Renames;
pub(crate) use tips::Tips;

use crate::args::Args;

pub(crate) struct Table {
    commands: Vec<Command>,
    /// Top-level commands by their first letter and length, which leaves very few to compare.
    buckets: Vec<Vec<usize>>,
}

impl Table {
    pub(crate) fn new() -> Self {
        Self { commands: Vec::new(), buckets: vec![Vec::new(); 32 * 32] }
    }

    /// Gives it the next id. A subcommand's container must have been added.
    pub(crate) fn add(&mut self, command: Command) {
        let id = self.commands.len();
        match command.container_name() {
            Some(name) => {
                let container = self.top_level(name.as_bytes()).expect("it comes first").id;
                self.commands[container].subcommands.push(id);
            }
            None => self.buckets[bucket(command.name.as_bytes())].push(id),
        }
        self.commands.push(Command { id, ..command });
    }

    /// Every command and subcommand, in the order of their ids.
    pub(crate) fn all(&self) -> &[Command] {
        &self.commands
    }

    #[inline]
    pub(crate) fn top_level(&self, name: &[u8]) -> Option<&Command> {
        let mut candidates = self.buckets[bucket(name)].iter().map(|&id| &self.commands[id]);
        candidates.find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
    }

    /// By a full name such as `get` or `client|id`, in any case.
    pub(crate) fn named(&self, name: &[u8]) -> Option<&Command> {
        match name.split_once_str("|") {
            Some((container, name)) => self.subcommand(self.top_level(container)?, name),
            None => self.top_level(name),
        }
    }

    /// The command or subcommand that a request asks for.
    #[inline]
    pub(crate) fn find(&self, args: Args<'_>) -> Option<&Command> {
        self.descend(self.top_level(args.first()?)?, args)
    }

    pub(crate) fn subcommands(
        &self,
        container: &Command,
    ) -> impl ExactSizeIterator<Item = &Command> {
        container.subcommands.iter().map(|&id| &self.commands[id])
    }

    /// The command itself, or the subcommand that the request goes on to name.
    #[inline]
    fn descend<'a>(&'a self, command: &'a Command, args: Args<'_>) -> Option<&'a Command> {
        match args.get(1) {
            Some(name) if command.has_subcommands() => self.subcommand(command, name),
            _ => Some(command),
        }
    }

    fn subcommand(&self, container: &Command, name: &[u8]) -> Option<&Command> {
        self.subcommands(container)
            .find(|command| command.short_name().as_bytes().eq_ignore_ascii_case(name))
    }
}

#[inline]
fn bucket(name: &[u8]) -> usize {
    usize::from(name.first().unwrap_or(&0) % 32) * 32 + name.len() % 32
}

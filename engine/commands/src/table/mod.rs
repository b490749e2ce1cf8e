//! The one table of commands. It feeds dispatch, arity checks, `COMMAND`, `HELP` and key lookup.

mod command;
mod keys;
mod renames;

use std::sync::LazyLock;

use bstr::ByteSlice;

pub(crate) use command::{Arity, Categories, Command, Flags, Handler};
pub(crate) use keys::{Begin, Find, KeyFlags, KeyList, KeySpec};
pub use renames::Renames;

use crate::args::Args;
use crate::context::Context;
use crate::diagnostics::before_secrets;
use crate::error::Outcome;
use crate::{Error, families};

/// Related commands, and the ACL category that they all have.
pub(crate) struct Family {
    pub(crate) group: &'static str,
    pub(crate) category: Categories,
    pub(crate) commands: Vec<Command>,
}

struct Table {
    commands: Vec<Command>,
    /// Top-level commands by their first letter and length, which leaves very few to compare.
    buckets: Vec<Vec<usize>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table { commands: Vec::new(), buckets: vec![Vec::new(); 32 * 32] };
    for Family { group, category, commands } in families::all() {
        for command in commands {
            table.add(Command { group, ..command.acl(category) });
        }
    }
    table
});

impl Table {
    fn add(&mut self, command: Command) -> usize {
        let container = command.container_name().map(|name| self.container(name, &command));
        let id = self.commands.len();
        match container {
            Some(container) => self.commands[container].subcommands.push(id),
            None => self.buckets[bucket(command.name.as_bytes())].push(id),
        }
        self.commands.push(Command { id, ..command });
        id
    }

    /// Finds or makes the container of that name, with its `HELP`.
    fn container(&mut self, name: &'static str, member: &Command) -> usize {
        let id = self.named(name.as_bytes()).map(|container| container.id).unwrap_or_else(|| {
            let container = Command::new(name, Arity::AtLeast(2), Flags::empty(), help);
            self.add(Command { group: member.group, ..container })
        });
        if self.commands[id].subcommands.is_empty() && member.short_name() != "help" {
            let name = format!("{name}|help").leak();
            let row = Command::new(name, Arity::Exactly(2), Flags::LOADING | Flags::STALE, help);
            let row = row.acl(member.categories & Categories::TOPICS).help("", "Print this help.");
            self.add(Command { group: member.group, ..row });
        }
        id
    }

    #[inline]
    fn named(&self, name: &[u8]) -> Option<&Command> {
        let mut candidates = self.buckets[bucket(name)].iter().map(|&id| &self.commands[id]);
        candidates.find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
    }
}

#[inline]
fn bucket(name: &[u8]) -> usize {
    usize::from(name.first().unwrap_or(&0) % 32) * 32 + name.len() % 32
}

/// Every command and subcommand, in the order of their ids.
pub(crate) fn all() -> &'static [Command] {
    &TABLE.commands
}

/// By a full name such as `get` or `client|id`, in any case.
pub(crate) fn named(name: &[u8]) -> Option<&'static Command> {
    match name.split_once_str("|") {
        Some((container, subcommand)) => TABLE.named(container)?.subcommand(subcommand),
        None => TABLE.named(name),
    }
}

/// The command or subcommand that a request asks for.
#[inline]
pub(crate) fn find(args: Args<'_>) -> Option<&'static Command> {
    TABLE.named(args.first()?)?.row_for(args)
}

/// The error for a request that [`find`] found nothing for.
pub(crate) fn unknown(args: Args<'_>, renames: &Renames) -> Error {
    let cut = |word: &[u8], max: usize| word[..word.len().min(max)].to_str_lossy().into_owned();
    let shown = before_secrets(args, 128);
    let name = cut(shown[0], 128);
    if renames.top_level(args[0]).is_some() {
        let (subcommand, name) =
            (cut(before_secrets(&args[1..], 128)[0], 128), name.to_uppercase());
        return Error::new(format!("ERR unknown subcommand '{subcommand}'. Try {name} HELP."));
    }
    let mut quoted = String::new();
    for arg in &shown[1..] {
        let Some(room @ 1..) = 128_usize.checked_sub(quoted.len()) else { break };
        quoted += &format!("'{}' ", cut(arg, room));
    }
    Error::new(format!("ERR unknown command '{name}', with args beginning with: {quoted}"))
}

impl Command {
    pub(crate) fn subcommands(&self) -> impl ExactSizeIterator<Item = &'static Command> {
        self.subcommands.iter().map(|&id| &all()[id])
    }

    /// Itself, or the subcommand that the request goes on to name.
    #[inline]
    fn row_for(&'static self, args: Args<'_>) -> Option<&'static Command> {
        match args.get(1) {
            Some(name) if !self.subcommands.is_empty() => self.subcommand(name),
            _ => Some(self),
        }
    }

    fn subcommand(&self, name: &[u8]) -> Option<&'static Command> {
        self.subcommands()
            .find(|command| command.short_name().as_bytes().eq_ignore_ascii_case(name))
    }
}

fn help(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let container = TABLE.named(args[0]).ok_or(Error::SYNTAX)?;
    let name = container.name.to_uppercase();
    cx.reply.array(1 + 2 * container.subcommands().len());
    cx.reply.simple(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for command in container.subcommands() {
        let (arguments, purpose) = command.help;
        cx.reply.simple(format!("{} {arguments}", command.short_name().to_uppercase()).trim_end());
        cx.reply.simple(format!("    {purpose}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_reached_by_its_name_and_subcommands_have_help() {
        for command in all() {
            assert_eq!(command.name, command.name.to_lowercase());
            let found = named(command.name.to_uppercase().as_bytes()).map(|found| found.id);
            assert_eq!(found, Some(command.id), "{}", command.name);
            let is_subcommand = command.container_name().is_some();
            assert_eq!(is_subcommand, !command.help.1.is_empty(), "{}", command.name);
        }
    }
}

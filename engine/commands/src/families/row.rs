//! How a family declares its commands.

use crate::args::Args;
use crate::context::Handler;
use crate::table::{
    Arity, Begin, Categories, ClusterRefusal, Command, Find, Flags, KeyFinder, KeyFlags, KeySpec,
    Secrets, Tips,
};

/// Related commands, and the ACL category that they all have.
pub(crate) struct Family {
    pub(crate) group: &'static str,
    pub(crate) category: Categories,
    pub(crate) commands: Vec<Row>,
}

pub(crate) struct Row {
    pub(crate) command: Command,
    pub(crate) run: Handler,
}

impl Row {
    pub(crate) fn new(name: &'static str, arity: Arity, flags: Flags, run: Handler) -> Self {
        Self { command: Command::new(name, arity, flags), run }
    }

    /// One key at `index`.
    pub(crate) fn key(self, index: usize, flags: KeyFlags) -> Self {
        self.key_spec(Begin::At(index), Find::ONE, flags)
    }

    /// Every `step`th argument from `first` to `last`, which counts from the end if negative.
    pub(crate) fn keys(self, first: usize, last: isize, step: usize, flags: KeyFlags) -> Self {
        let last = if last < 0 { last } else { last - first as isize };
        self.key_spec(Begin::At(first), Find::Range { last, step, share: 0 }, flags)
    }

    /// A number of keys at `index`, and then those keys.
    pub(crate) fn counted_keys(self, index: usize, flags: KeyFlags) -> Self {
        self.key_spec(Begin::At(index), Find::Counted { step: 1 }, flags)
    }

    pub(crate) fn key_spec(mut self, begin: Begin, find: Find, flags: KeyFlags) -> Self {
        let command = &mut self.command;
        match (begin, find) {
            (Begin::At(index), Find::Range { .. }) if command.first_key == 0 => {
                command.first_key = index
            }
            (Begin::At(_), Find::Range { .. }) => {}
            _ => command.flags |= Flags::MOVABLEKEYS,
        }
        command.key_specs.push(KeySpec { begin, find, flags });
        self
    }

    /// For a command whose options decide which arguments are keys, or how they are used.
    pub(crate) fn keys_found_by(mut self, finder: KeyFinder) -> Self {
        self.command.key_finder = Some(finder);
        self
    }

    /// A node of a cluster answers with the error `text`.
    pub(crate) fn not_in_cluster(self, text: &'static str) -> Self {
        self.not_in_cluster_if(|_| true, text)
    }

    pub(crate) fn not_in_cluster_if(
        mut self,
        applies: fn(Args<'_>) -> bool,
        text: &'static str,
    ) -> Self {
        self.command.cluster_refusal = Some(ClusterRefusal { text, applies });
        self
    }

    /// Flags beyond those that it shares with similar rows. They imply no category.
    pub(crate) fn also(mut self, flags: Flags) -> Self {
        self.command.flags |= flags;
        self
    }

    /// Categories beyond those that its flags and its family imply.
    pub(crate) fn acl(mut self, categories: Categories) -> Self {
        self.command.categories |= categories;
        self
    }

    pub(crate) fn tips(mut self, tips: Tips) -> Self {
        self.command.tips |= tips;
        self
    }

    /// Keeps those words out of the slow log, `MONITOR` and the server's log.
    pub(crate) fn secrets(mut self, secrets: Secrets) -> Self {
        self.command.secrets = secrets;
        self
    }

    pub(crate) fn help(mut self, arguments: &'static str, purpose: &'static str) -> Self {
        self.command.help = (arguments, purpose);
        self
    }
}

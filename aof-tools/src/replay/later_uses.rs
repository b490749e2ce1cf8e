//! Finds out, before anything is sent, up to which command each key is still needed.

use std::collections::HashMap;
use std::hash::BuildHasher;

use amber_cli::Failure;
use amber_commands::logged;

use crate::{Entry, Player};

/// Commands are numbered from 1, in the order in which they are played. The base comes at 0.
#[derive(Default)]
pub(super) struct LaterUses {
    commands: u64,
    /// By a hash of the key's name, in whichever database. A collision only keeps a key for longer.
    last_uses: HashMap<u64, u64>,
    /// The last command that may use keys which it does not name.
    last_use_of_any: u64,
}

impl LaterUses {
    /// For a log whose end is not known yet.
    pub(super) fn of_every_key() -> Self {
        Self { last_use_of_any: u64::MAX, ..Self::default() }
    }

    pub(super) fn is_needed_after(&self, key: &[u8], command: u64) -> bool {
        let last_use = self.last_uses.get(&self.last_uses.hasher().hash_one(key));
        self.last_use_of_any > command || last_use.is_some_and(|&last| last > command)
    }
}

impl Player for LaterUses {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        for entry in entries {
            self.commands += 1;
            let is_any = |names: &[&str]| names.iter().any(|name| entry.is(name));
            let has_pattern = || entry.args.iter().any(|word| word.contains(&b'*'));
            if is_any(&["eval", "evalsha"]) || entry.is("sort") && has_pattern() {
                self.last_use_of_any = self.commands;
            }
            // That is how an expiry is logged. It makes no difference whether it finds anything.
            if is_any(&["del", "unlink", "hdel"]) {
                continue;
            }
            for key in logged::keys(entry.args) {
                self.last_uses.insert(self.last_uses.hasher().hash_one(key), self.commands);
            }
        }
        Ok(())
    }
}

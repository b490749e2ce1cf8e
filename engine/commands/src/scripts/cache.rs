//! The scripts of `EVAL` and `SCRIPT LOAD`, compiled and kept by their SHA-1.

use std::collections::HashMap;

use amber_lua::{Code, ScriptFlags, Sha};

use super::interpreter::InterpreterSlot;

/// How many scripts are kept that only `EVAL` has brought.
const MAX_EVICTABLE: usize = 500;

#[derive(Default)]
pub(crate) struct Cache {
    pub(super) interpreter: InterpreterSlot,
    scripts: HashMap<Sha, Script>,
    evictable: Vec<Sha>,
    source_bytes: usize,
    /// Counts the runs, to tell which script was used longest ago.
    runs: u64,
}

struct Script {
    source: Box<[u8]>,
    code: Code,
    flags: ScriptFlags,
    last_run: u64,
}

/// How long a script stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheLifetime {
    UntilEvicted,
    UntilFlushed,
}

impl Cache {
    pub(crate) fn contains(&self, sha: &Sha) -> bool {
        self.scripts.contains_key(sha)
    }

    pub(crate) fn flags(&self, sha: &Sha) -> Option<ScriptFlags> {
        self.scripts.get(sha).map(|script| script.flags)
    }

    pub(crate) fn source(&self, sha: &Sha) -> Option<&[u8]> {
        self.scripts.get(sha).map(|script| &*script.source)
    }

    pub(super) fn len(&self) -> usize {
        self.scripts.len()
    }

    /// The memory outside the interpreter.
    pub(super) fn overhead(&self) -> usize {
        self.scripts.capacity() * size_of::<(Sha, Script)>() + self.source_bytes
    }

    /// Tells whether the script is here. If so, it now stays for at least `lifetime`.
    pub(crate) fn extend(&mut self, sha: &Sha, lifetime: CacheLifetime) -> bool {
        let is_here = self.contains(sha);
        if is_here && lifetime == CacheLifetime::UntilFlushed {
            self.evictable.retain(|evictable| evictable != sha);
        }
        is_here
    }

    /// Returns the code of the script that has made room for it.
    pub(crate) fn insert(
        &mut self,
        sha: Sha,
        source: &[u8],
        code: Code,
        flags: ScriptFlags,
        lifetime: CacheLifetime,
    ) -> Option<Code> {
        let is_evictable = lifetime == CacheLifetime::UntilEvicted;
        let evicted = is_evictable.then(|| self.evict()).flatten();
        self.evictable.extend(is_evictable.then_some(sha));
        self.source_bytes += source.len();
        self.scripts
            .insert(sha, Script { source: source.into(), code, flags, last_run: self.runs });
        evicted
    }

    /// Finds a script, and counts that as a use of it.
    #[inline]
    pub(crate) fn begin_run(&mut self, sha: &Sha) -> Option<(Code, ScriptFlags)> {
        let script = self.scripts.get_mut(sha)?;
        self.runs += 1;
        script.last_run = self.runs;
        Some((script.code, script.flags))
    }

    /// Makes room for one more evictable script, and returns the code that is no longer needed.
    fn evict(&mut self) -> Option<Code> {
        if self.evictable.len() < MAX_EVICTABLE {
            return None;
        }
        let last_run = |&index: &usize| self.scripts[&self.evictable[index]].last_run;
        let oldest = (0..self.evictable.len()).min_by_key(last_run)?;
        let script = self.scripts.remove(&self.evictable.swap_remove(oldest))?;
        self.source_bytes -= script.source.len();
        Some(script.code)
    }
}

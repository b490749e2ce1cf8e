//! The stream of deterministic commands that says what has changed. It feeds the log and
//! the replicas.

use amber_resp::{EffectOffset, write_command};
use amber_store::Store;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
const KEPT_CAPACITY: usize = 64 * 1024;

#[derive(Debug, Default)]
pub struct Effects {
    bytes: Vec<u8>,
    /// The offset at which `bytes` begins, and the database that is selected there.
    start: EffectOffset,
    start_db: usize,
    selected: Option<usize>,
    /// For the log, or for the feed alone.
    is_recording: bool,
    is_logging: bool,
    is_feeding: bool,
    /// What the running request has published, which goes to replicas and not to the log.
    messages: Vec<u8>,
    /// Where the effects of the running request begin, and how many commands they are.
    unit_start: usize,
    unit_commands: usize,
    /// The database that is selected at `unit_start`.
    unit_db: usize,
    /// The length and the selection before the `SELECT` that the request may have needed.
    before_unit: (usize, Option<usize>),
}

/// The effects so far of a request that has been interrupted.
#[derive(Default)]
pub(crate) struct SuspendedUnit {
    messages: Vec<u8>,
    bytes: Vec<u8>,
    commands: usize,
    first_db: usize,
    selected: Option<usize>,
}

/// What a request has left for the replicas.
pub(crate) enum ForFeed<'a> {
    Effects { commands: &'a [u8], first_db: usize, last_db: usize },
    Messages(&'a [u8]),
}

/// What [`EngineData::take_effects`](crate::EngineData::take_effects) handed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Taken {
    /// The database that is selected before the first command.
    pub first_db: usize,
    /// The one that is selected after the last.
    pub last_db: usize,
    /// The offset just past the last command.
    pub end: EffectOffset,
}

impl Effects {
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// The offset just past the newest effect.
    #[inline]
    pub fn end(&self) -> EffectOffset {
        self.start + self.bytes.len()
    }

    /// An offset that the log reaches only with the next effect.
    #[inline]
    pub(crate) fn next_offset(&self) -> EffectOffset {
        self.end() + 1
    }

    /// How many bytes wait to be taken.
    #[inline]
    pub fn pending(&self) -> usize {
        self.bytes.len()
    }

    /// The memory of its buffer.
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Replaces the content of `buffer` with the waiting commands, and reuses its memory.
    pub(crate) fn take(&mut self, buffer: &mut Vec<u8>) -> Taken {
        debug_assert_eq!(self.unit_commands, 0);
        let last_db = self.selected.unwrap_or(self.start_db);
        let taken = Taken { first_db: self.start_db, last_db, end: self.end() };
        self.start = taken.end;
        self.start_db = last_db;
        buffer.clear();
        std::mem::swap(&mut self.bytes, buffer);
        taken
    }

    /// Makes the next effect begin with `SELECT`, as a new file must. Call it just after a take.
    /// While logging is off, there is nothing to take and the offset stands still.
    pub fn restart(&mut self, is_logging: bool) {
        debug_assert!(self.bytes.is_empty());
        self.selected = None;
        self.is_logging = is_logging;
        self.is_recording = is_logging || self.is_feeding;
    }

    /// Whether the replicas' feed wants each request's effects and messages.
    #[inline]
    pub(crate) fn set_feeding(&mut self, is_feeding: bool) {
        self.is_feeding = is_feeding;
        self.is_recording = self.is_logging || is_feeding;
    }

    pub(crate) fn push_message(&mut self, words: &[&[u8]]) {
        if self.is_feeding {
            write_command(&mut self.messages, words);
        }
    }

    #[inline]
    pub(crate) fn push<W: AsRef<[u8]>>(&mut self, db: usize, words: &[W]) {
        if self.is_recording {
            self.begin_commands(db, 1);
            write_command(&mut self.bytes, words);
        }
    }

    /// Adds what a handler has logged, or else the command itself if it changed anything.
    #[inline]
    pub(crate) fn push_command(&mut self, db: usize, args: &[&[u8]], log: &mut CommandLog) {
        if log.commands > 0 && self.is_recording {
            self.begin_commands(db, log.commands);
            if self.bytes.is_empty() && log.bytes.len() > KEPT_CAPACITY {
                std::mem::swap(&mut self.bytes, &mut log.bytes);
            } else {
                self.bytes.extend_from_slice(&log.bytes);
            }
        } else if log.changed && !log.replaced {
            self.push(db, args);
        }
        log.reset(self.is_recording);
    }

    /// Ends a request. If it had several effects, they become one transaction. While
    /// feeding, `feed` is shown what the request has left.
    #[inline]
    pub(crate) fn end_unit(&mut self, feed: impl FnMut(ForFeed<'_>)) {
        let commands = std::mem::take(&mut self.unit_commands);
        if commands > 1 {
            self.bytes.splice(self.unit_start..self.unit_start, MULTI.iter().copied());
            self.bytes.extend_from_slice(EXEC);
        }
        if self.is_feeding {
            self.feed_unit(commands > 0, feed);
        }
    }

    fn feed_unit(&mut self, has_effects: bool, mut feed: impl FnMut(ForFeed<'_>)) {
        if has_effects {
            let last_db = self.selected.unwrap_or(self.unit_db);
            let commands = &self.bytes[self.unit_start..];
            feed(ForFeed::Effects { commands, first_db: self.unit_db, last_db });
            if !self.is_logging {
                self.bytes.truncate(self.before_unit.0);
                self.bytes.shrink_to(KEPT_CAPACITY);
            }
        }
        if !self.messages.is_empty() {
            feed(ForFeed::Messages(&std::mem::take(&mut self.messages)));
        }
    }

    /// Drops the running request's effects, whose changes are to be taken back. Tells whether it had
    /// any.
    pub(crate) fn abandon_unit(&mut self) -> bool {
        self.suspend_unit().commands > 0
    }

    /// Hides the running request's effects, so that a take cannot split them. Its `SELECT` goes too:
    /// securing even one byte of it would release the reads of the request's first key.
    pub(crate) fn suspend_unit(&mut self) -> SuspendedUnit {
        let commands = std::mem::take(&mut self.unit_commands);
        let messages = std::mem::take(&mut self.messages);
        if commands == 0 {
            return SuspendedUnit { messages, ..SuspendedUnit::default() };
        }
        let bytes = match self.unit_start {
            0 => std::mem::take(&mut self.bytes),
            start => self.bytes.split_off(start),
        };
        let (len_before, selected_before) = self.before_unit;
        self.bytes.truncate(len_before);
        let selected = std::mem::replace(&mut self.selected, selected_before);
        SuspendedUnit { bytes, commands, first_db: self.unit_db, selected, messages }
    }

    pub(crate) fn resume_unit(&mut self, unit: SuspendedUnit) {
        let SuspendedUnit { mut bytes, commands, first_db, selected, messages } = unit;
        self.messages = messages;
        if commands == 0 {
            return;
        }
        self.begin_commands(first_db, commands);
        if self.bytes.is_empty() {
            std::mem::swap(&mut self.bytes, &mut bytes);
        }
        self.bytes.append(&mut bytes);
        self.selected = selected;
    }

    #[inline]
    fn begin_commands(&mut self, db: usize, commands: usize) {
        if self.unit_commands == 0 {
            self.before_unit = (self.bytes.len(), self.selected);
        }
        if self.selected != Some(db) {
            self.selected = Some(db);
            write_command(&mut self.bytes, &["SELECT", itoa::Buffer::new().format(db)]);
        }
        if self.unit_commands == 0 {
            self.unit_start = self.bytes.len();
            self.unit_db = db;
        }
        self.unit_commands += commands;
    }
}

/// Has a replica expire a key by itself. The log gets a `TOUCH` for it, which is otherwise never
/// logged, so that this outlives a restart.
#[cold]
pub(crate) fn own_key(store: &mut Store, effects: &mut Effects, db: usize, key: &[u8]) {
    if store.own_key(db, key) {
        effects.push(db, &[b"TOUCH", key]);
    }
}

/// What the running command wants in the log. One that changes data is logged as it came, unless
/// it calls something here: it must, if it would not do the same at another time.
#[derive(Debug, Default)]
pub(crate) struct CommandLog {
    bytes: Vec<u8>,
    commands: usize,
    is_recording: bool,
    replaced: bool,
    pub(crate) changed: bool,
    /// The keys that a replica's own client has changed, each with its database.
    pub(crate) written_on_replica: Vec<(usize, Vec<u8>)>,
}

impl CommandLog {
    /// Logs `words` in place of the command. Each call adds one more.
    #[inline]
    pub(crate) fn instead(&mut self, words: &[&[u8]]) {
        self.replaced = true;
        if self.is_recording {
            self.commands += 1;
            write_command(&mut self.bytes, words);
        }
    }

    /// Logs `head` followed by `items`, as several commands if they are many.
    pub(crate) fn instead_in_batches(&mut self, head: &[&[u8]], items: &[impl AsRef<[u8]>]) {
        const ITEMS_PER_COMMAND: usize = 1024;
        for batch in items.chunks(ITEMS_PER_COMMAND) {
            let words = head.iter().copied().chain(batch.iter().map(AsRef::as_ref));
            self.instead(&words.collect::<Vec<_>>());
        }
    }

    #[inline]
    pub(crate) fn has_effects(&self) -> bool {
        self.commands > 0 || (self.changed && !self.replaced)
    }

    /// False if effects are being dropped, so that costly ones need not be made.
    pub(crate) fn is_recording(&self) -> bool {
        self.is_recording
    }

    #[inline]
    pub(crate) fn reset(&mut self, is_recording: bool) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
        self.commands = 0;
        self.replaced = false;
        self.changed = false;
        self.is_recording = is_recording;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspended_request_shows_no_byte_of_its_effects() {
        let (mut effects, mut taken) = (Effects::default(), Vec::new());
        effects.restart(true);
        effects.push(0, &["A"]);
        effects.end_unit(|_| {});
        let end_before = effects.end();
        effects.push(1, &["B"]);
        let unit = effects.suspend_unit();
        assert_eq!(effects.take(&mut taken), Taken { first_db: 0, last_db: 0, end: end_before });
        effects.resume_unit(unit);
        effects.end_unit(|_| {});
        effects.take(&mut taken);
        assert_eq!(taken, b"*2\r\n$6\r\nSELECT\r\n$1\r\n1\r\n*1\r\n$1\r\nB\r\n");
    }
}

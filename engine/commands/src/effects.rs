//! The stream of deterministic commands that says what has changed. It feeds the log and
//! the replicas. For the log alone, `#W` lines between the commands say who made them.

use amber_resp::writer::{Request, without_writer_lines};
use amber_resp::{EffectOffset, write_command};
use amber_store::Store;

use crate::writer_line::{Attribution, WriterLine};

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
    records_writers: bool,
    attribution: Attribution,
    /// What the running request has published, which goes to replicas and not to the log.
    messages: Vec<u8>,
    /// Where the effects of the running request begin, and how many commands they are.
    unit_start: usize,
    unit_commands: usize,
    /// The database that is selected at `unit_start`.
    unit_db: usize,
    /// The writer at `unit_start`, once a line has come after that.
    unit_writer: Option<WriterLine>,
    before_unit: BeforeUnit,
}

/// How things stood before the `SELECT` and the `#W` line that a request may have needed.
#[derive(Debug, Default, Clone, Copy)]
struct BeforeUnit {
    len: usize,
    selected: Option<usize>,
    may_mislead: bool,
}

/// The effects so far of a request that has been interrupted.
#[derive(Default)]
pub(crate) struct SuspendedUnit {
    messages: Vec<u8>,
    /// Its effects begin at `start`.
    bytes: Vec<u8>,
    start: usize,
    commands: usize,
    first_db: usize,
    selected: Option<usize>,
    first_writer: WriterLine,
    has_inner_lines: bool,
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

    /// Replaces the content of `buffer` with the waiting commands, and reuses its memory. They
    /// name their writers without the help of an earlier take.
    pub(crate) fn take(&mut self, buffer: &mut Vec<u8>) -> Taken {
        debug_assert_eq!(self.unit_commands, 0);
        let last_db = self.selected.unwrap_or(self.start_db);
        let taken = Taken { first_db: self.start_db, last_db, end: self.end() };
        self.start = taken.end;
        self.start_db = last_db;
        self.attribution.begin_anew();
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
        self.set_records_writers(self.records_writers);
    }

    pub(crate) fn set_records_writers(&mut self, records_writers: bool) {
        self.records_writers = records_writers;
        self.attribution.set_on(records_writers && self.is_logging);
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
    pub(crate) fn push<W: AsRef<[u8]>>(&mut self, writer: &WriterLine, db: usize, words: &[W]) {
        if self.is_recording {
            self.begin_commands(writer, db, 1);
            write_command(&mut self.bytes, words);
        }
    }

    /// Adds what a handler has logged, or else the command itself if it changed anything.
    #[inline]
    pub(crate) fn push_command(
        &mut self,
        writer: &WriterLine,
        db: usize,
        args: &[&[u8]],
        log: &mut CommandLog,
    ) {
        if log.commands > 0 && self.is_recording {
            let with_request = log.request.as_ref().map(|field| writer.with_request(field));
            self.begin_commands(with_request.as_ref().unwrap_or(writer), db, log.commands);
            self.append(&mut log.bytes, 0);
        } else if log.changed && !log.replaced {
            self.push(writer, db, args);
        }
        log.reset(self.is_recording);
    }

    /// Ends a request. If it had several effects, they become one transaction. While
    /// feeding, `feed` is shown what the request has left.
    #[inline]
    pub(crate) fn end_unit(&mut self, feed: impl FnMut(ForFeed<'_>)) {
        let commands = std::mem::take(&mut self.unit_commands);
        let mut has_inner_lines = false;
        if commands > 1 {
            has_inner_lines = self.unit_writer.take().is_some();
            self.bytes.splice(self.unit_start..self.unit_start, MULTI.iter().copied());
            self.bytes.extend_from_slice(EXEC);
        }
        if self.is_feeding {
            self.feed_unit(commands > 0, has_inner_lines, feed);
        }
    }

    fn feed_unit(
        &mut self,
        has_effects: bool,
        has_inner_lines: bool,
        mut feed: impl FnMut(ForFeed<'_>),
    ) {
        if has_effects {
            let last_db = self.selected.unwrap_or(self.unit_db);
            let unit = &self.bytes[self.unit_start..];
            let stripped = has_inner_lines.then(|| without_writer_lines(unit));
            let commands = stripped.as_deref().unwrap_or(unit);
            feed(ForFeed::Effects { commands, first_db: self.unit_db, last_db });
            if !self.is_logging {
                self.bytes.truncate(self.before_unit.len);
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

    /// Hides the running request's effects, so that a take cannot split them. Its `SELECT` and `#W`
    /// line go too: securing even one byte of them would release the reads of the request's first key.
    pub(crate) fn suspend_unit(&mut self) -> SuspendedUnit {
        let commands = std::mem::take(&mut self.unit_commands);
        let messages = std::mem::take(&mut self.messages);
        if commands == 0 {
            return SuspendedUnit { messages, ..SuspendedUnit::default() };
        }
        let before = self.before_unit;
        // A busy script is suspended again and again, so its effects must not be copied each time.
        let start = if self.unit_start <= KEPT_CAPACITY { self.unit_start } else { 0 };
        let bytes = if start == self.unit_start {
            let earlier = self.bytes[..before.len].to_vec();
            std::mem::replace(&mut self.bytes, earlier)
        } else {
            self.bytes.split_off(self.unit_start)
        };
        self.bytes.truncate(before.len);
        let selected = std::mem::replace(&mut self.selected, before.selected);
        let has_inner_lines = self.unit_writer.is_some();
        let first_writer = self.unit_writer.take().unwrap_or_else(|| self.current_writer());
        self.attribution.reset(before.may_mislead);
        let first_db = self.unit_db;
        SuspendedUnit {
            messages,
            bytes,
            start,
            commands,
            first_db,
            selected,
            first_writer,
            has_inner_lines,
        }
    }

    pub(crate) fn resume_unit(&mut self, mut unit: SuspendedUnit) {
        self.messages = unit.messages;
        if unit.commands == 0 {
            return;
        }
        self.begin_commands(&unit.first_writer, unit.first_db, unit.commands);
        self.append(&mut unit.bytes, unit.start);
        self.selected = unit.selected;
        if unit.has_inner_lines {
            self.unit_writer = Some(unit.first_writer);
            self.attribution.reset(true);
        }
    }

    /// Adds `more` from `start` on. If that is large, its memory is taken over.
    #[inline]
    fn append(&mut self, more: &mut Vec<u8>, start: usize) {
        if more.len() > KEPT_CAPACITY && self.bytes.len() <= KEPT_CAPACITY {
            more.reserve_exact(self.bytes.len().saturating_sub(start));
            more.splice(..start, self.bytes.drain(..));
            std::mem::swap(&mut self.bytes, more);
        } else {
            self.bytes.extend_from_slice(&more[start..]);
        }
    }

    #[inline]
    fn begin_commands(&mut self, writer: &WriterLine, db: usize, commands: usize) {
        if self.unit_commands == 0 {
            let may_mislead = self.attribution.may_mislead();
            self.before_unit =
                BeforeUnit { len: self.bytes.len(), selected: self.selected, may_mislead };
        }
        if self.selected != Some(db) {
            self.selected = Some(db);
            write_command(&mut self.bytes, &["SELECT", itoa::Buffer::new().format(db)]);
        }
        if self.attribution.is_due(writer) {
            if self.unit_commands > 0 && self.unit_writer.is_none() {
                self.unit_writer = Some(self.current_writer());
            }
            self.attribution.state(&mut self.bytes, writer);
        }
        if self.unit_commands == 0 {
            self.unit_start = self.bytes.len();
            self.unit_db = db;
        }
        self.unit_commands += commands;
    }

    fn current_writer(&self) -> WriterLine {
        self.attribution.current().cloned().unwrap_or_default()
    }
}

/// Has a replica expire a key by itself. The log gets a `TOUCH` for it, which is otherwise never
/// logged, so that this outlives a restart.
#[cold]
pub(crate) fn own_key(
    store: &mut Store,
    effects: &mut Effects,
    writer: &WriterLine,
    db: usize,
    key: &[u8],
) {
    if store.own_key(db, key) {
        effects.push(writer, db, &[b"TOUCH", key]);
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
    /// The field for the `#W` line, if the command has called [`Self::result_of`].
    request: Option<Vec<u8>>,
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

    /// Notes that what is logged [`instead`](Self::instead) holds only for the data as it is. An undo
    /// of an earlier write needs that, and the `argument`, to work out another result.
    pub(crate) fn result_of(&mut self, command: &str, argument: &[u8]) {
        if self.is_recording {
            self.request = Some(Request { name: command.as_bytes(), argument }.field());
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
        self.request = None;
        self.changed = false;
        self.is_recording = is_recording;
    }
}

#[cfg(test)]
mod tests;

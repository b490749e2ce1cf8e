//! From what the scanner reads to what a player is given.

use std::path::Path;

use amber_aof::{Attributed, FileNames, FileReport, Kind, Rdb, Role, Run, Visitor};
use amber_cli::{Failure, Progress};
use amber_disk::{DiskError, File};

use super::entry::{CommandId, Entry, FileTag, time};
use super::position::LogPosition;

/// Receives the content of a log, in order.
pub trait Player {
    /// Not for a player that prints as it goes.
    const SHOWS_PROGRESS: bool = true;

    /// Reads the RDB data at the start of `file`. By default it is passed over.
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        pass_over(file)
    }

    /// Whole transactions, with their `MULTI` and `EXEC`.
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure>;

    /// A command is left out of the next ones, so the data parts from what the server had.
    fn skips(&mut self) {}

    /// Once this is true, the player is given nothing more.
    fn is_done(&self) -> bool {
        false
    }
}

/// Finds the end of RDB data, without reading it unless commands may follow.
pub(crate) fn pass_over(file: &dyn File) -> Result<Rdb, Failure> {
    match is_rewritten(file.path()) && file.path().extension().is_some_and(|end| end == "rdb") {
        true => Ok(Rdb::Read { len: file.size()? }),
        false => Ok(Rdb::inspect_or_pass(file, |_, _| {})?.0),
    }
}

/// A base of any other name is a log of Redis 6.2 that a later version has taken over.
pub(super) fn is_rewritten(base: &Path) -> bool {
    base.file_name().and_then(|name| FileNames::of(name.to_str()?)).is_some()
}

/// Why a scan ended before the log did.
pub(super) enum Halt {
    Done,
    Failed(Failure),
}

impl From<DiskError> for Halt {
    fn from(error: DiskError) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Feed<'p, P> {
    player: &'p mut P,
    file: FileTag,
    /// How many files have been begun.
    files: usize,
    in_base: bool,
    /// The commands before this place in the file have been played already.
    pub(super) from_offset: u64,
    progress: Option<Progress>,
}

impl<'p, P: Player> Feed<'p, P> {
    pub(super) fn new(player: &'p mut P) -> Self {
        Self {
            player,
            file: FileTag::default(),
            files: 0,
            in_base: false,
            from_offset: 0,
            progress: None,
        }
    }
}

impl<P: Player> Visitor for Feed<'_, P> {
    type Error = Halt;

    fn file(&mut self, file: &FileReport) -> Result<(), Halt> {
        self.file = FileTag::of(file);
        self.files += 1;
        self.in_base = file.role == Role::Base && is_rewritten(&file.path);
        Ok(())
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, Halt> {
        self.player.base(file).map_err(Halt::Failed)
    }

    fn commands(&mut self, run: &Run<'_>) -> Result<(), Halt> {
        let new = run.attributed().filter(|Attributed { command, .. }| {
            command.offset >= self.from_offset && command.kind != Kind::Select
        });
        let entries = new.map(|Attributed { command, writer, .. }| Entry {
            id: CommandId { file: self.file, offset: command.offset },
            args: command.args,
            kind: command.kind,
            db: command.db,
            time: command.time_ms.map(time),
            writer,
            len: command.len,
            in_base: self.in_base,
            place: LogPosition { file: self.files - 1, offset: command.offset },
            stepped_ms: 0,
        });
        self.player.commands(&entries.collect::<Vec<_>>()).map_err(Halt::Failed)?;
        if self.player.is_done() { Err(Halt::Done) } else { Ok(()) }
    }

    fn progress(&mut self, done: u64, total: u64) {
        if P::SHOWS_PROGRESS {
            self.progress.get_or_insert_with(|| Progress::new(total)).reach(done);
        }
    }
}

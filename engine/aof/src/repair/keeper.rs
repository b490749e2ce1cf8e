//! Decides what becomes of each intact command, and keeps the account of what is lost.

use std::ops::Range;
use std::path::PathBuf;

use amber_disk::{DiskError, File};
use amber_rdb::support::Unsupported;
use amber_resp::parse_command;

use super::sink::Sink;
use super::{Gap, Keys, Options, Outcome, Refused, RepairError};
use crate::scan::salvage::Salvager;
use crate::{Command, Fault, Kind, Loader, Run, Visitor};

/// So much of a gap is searched for the names of keys.
const MAX_SEARCHED: u64 = 1 << 20;
const MAX_COMMAND_SEARCHED: usize = 16 << 10;
const MAX_NAMED_REFUSALS: usize = 1000;

pub(super) struct Keeper<'a> {
    pub(super) sink: Sink<'a>,
    pub(super) options: Options,
    pub(super) data: &'a mut dyn Loader,
    pub(super) outcome: Outcome,
    /// The original of the file that is being read.
    pub(super) file: PathBuf,
    last_ms: Option<u64>,
    /// The gaps from this one on have had no command after them.
    open_gaps: usize,
}

impl<'a> Keeper<'a> {
    pub(super) fn new(sink: Sink<'a>, options: Options, data: &'a mut dyn Loader) -> Self {
        let (outcome, file) = Default::default();
        Self { sink, options, data, outcome, file, last_ms: None, open_gaps: 0 }
    }

    pub(super) fn note_gap(&mut self, file: PathBuf, bytes: Range<u64>, fault: Fault, keys: Keys) {
        match self.outcome.gaps[self.open_gaps..].last_mut() {
            Some(last) if last.file == file && last.bytes.end == bytes.start => {
                last.bytes.end = bytes.end;
                last.keys.extend(keys.names.iter().map(Vec::as_slice));
            }
            _ => {
                let (after_ms, before_ms, assumed_db) = (self.last_ms, None, None);
                self.outcome.gaps.push(Gap {
                    file,
                    bytes,
                    fault,
                    after_ms,
                    before_ms,
                    keys,
                    assumed_db,
                });
            }
        }
    }

    /// Without `salvage`, nothing is kept after the first gap.
    pub(super) fn keeps_commands(&self) -> bool {
        self.options.salvage || self.outcome.gaps.is_empty()
    }

    fn close_gaps(&mut self, next: &Command<'_>) {
        let is_assumed = self.options.salvage && !next.is_framed && next.kind != Kind::Select;
        for gap in &mut self.outcome.gaps[self.open_gaps..] {
            gap.before_ms = next.time_ms.filter(|&ms| next.is_framed || Some(ms) > gap.after_ms);
            gap.assumed_db = is_assumed.then_some(next.db);
        }
        self.open_gaps = self.outcome.gaps.len();
    }

    /// Whether a server would run it.
    fn admit(&mut self, command: &Command<'_>) -> Result<bool, RepairError> {
        let tried = if self.options.untried { Ok(()) } else { self.data.apply(command) };
        let Err(unsupported) = tried else { return Ok(true) };
        let file = self.file.clone();
        if !self.options.salvage {
            return Err(RepairError::Unloadable { file, cause: unsupported.into() });
        }
        let Unsupported { offset, problem, .. } = unsupported;
        self.outcome.refused_count += 1;
        if self.outcome.refused.len() < MAX_NAMED_REFUSALS {
            let mut keys = Keys::default();
            keys.extend(self.data.written_keys(command.args));
            self.outcome.refused.push(Refused { file, offset, problem, keys });
        }
        Ok(false)
    }

    /// The keys of the whole commands in `bytes`, and the first argument of the broken ones.
    fn keys_in(&self, bytes: &[u8]) -> Keys {
        let mut keys = Keys::default();
        for start in memchr::memchr_iter(b'*', bytes) {
            let rest = &bytes[start..bytes.len().min(start + MAX_COMMAND_SEARCHED)];
            let mut args = Vec::new();
            if let Ok(Some(_)) = parse_command(rest, &mut args) {
                keys.extend(self.data.written_keys(&args));
            } else if let Some(line_end) = memchr::memchr(b'\r', &rest[..rest.len().min(8)]) {
                let (head, mut args) = ([b"*2", &rest[line_end..]].concat(), Vec::new());
                if let Ok(Some(_)) = parse_command(&head, &mut args) {
                    keys.extend([args[1]]);
                }
            }
        }
        keys
    }
}

impl Visitor for Keeper<'_> {
    type Error = RepairError;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), RepairError> {
        for attributed in run.attributed() {
            let command = attributed.command;
            self.close_gaps(&command);
            self.last_ms = command.time_ms.or(self.last_ms);
            let is_write = command.kind == Kind::Other;
            if self.keeps_commands() {
                if !is_write || self.admit(&command)? {
                    self.outcome.commands += u64::from(is_write);
                    self.sink.put(&attributed)?;
                }
            } else if is_write {
                let dropped = &mut self.outcome.dropped;
                dropped.commands += 1;
                dropped.last_ms = command.time_ms;
                dropped.keys.extend(self.data.written_keys(command.args));
            }
        }
        Ok(())
    }
}

impl Salvager for Keeper<'_> {
    fn gap(&mut self, file: &dyn File, bytes: Range<u64>, fault: Fault) -> Result<(), DiskError> {
        let mut remains = vec![0; (bytes.end - bytes.start).min(MAX_SEARCHED) as usize];
        let len = file.read_at(&mut remains, bytes.start)?;
        let keys = self.keys_in(&remains[..len]);
        self.note_gap(self.file.clone(), bytes, fault, keys);
        Ok(())
    }
}

//! What a backup learns from reading a log, besides the verdict.

use amber_aof::{Rdb, Run, Visitor};
use amber_cli::{Failure, warn};
use amber_disk::File;
use amber_rdb::Record;

use super::written_keys::WrittenKeys;
use crate::shown;
use crate::timeline::pass_over;

#[derive(Default)]
pub(super) struct Judge {
    verifies_base: bool,
    base_keys: Option<u64>,
    written: WrittenKeys,
}

impl Judge {
    pub(super) fn new(verifies_base: bool) -> Self {
        Self { verifies_base, ..Self::default() }
    }

    /// `None` unless it has decoded a base.
    pub(super) fn base_keys(&self) -> Option<u64> {
        self.base_keys
    }

    pub(super) fn peak_keys(&self) -> u64 {
        self.written.peak()
    }
}

impl Visitor for Judge {
    type Error = Failure;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), Failure> {
        run.iter().for_each(|command| self.written.note(command.db, command.args));
        Ok(())
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        if !self.verifies_base {
            return pass_over(file);
        }
        let mut keys = 0;
        let (read, undecoded) = Rdb::inspect_or_pass(file, |record, _| {
            keys += u64::from(matches!(record, Record::Key(..)))
        })?;
        match undecoded {
            Some(undecoded) => {
                let base = shown(file.path());
                warn(format_args!(
                    "aof-tools: note: {base} {}, and is stored as it is",
                    undecoded.caveat()
                ));
            }
            None => self.base_keys = Some(keys),
        }
        Ok(read)
    }
}

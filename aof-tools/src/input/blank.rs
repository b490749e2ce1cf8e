//! The empty log of a new server that then got its data from a leader or a primary.
//!
//! It is no part of that data's history. It would show as a gap, and as another data set.

use amber_aof::archive::{self, Generation};
use amber_aof::{Rdb, Run, Source, Verdict, Visitor};
use amber_disk::{Disk, DiskError, File};
use amber_rdb::Record;

/// A larger generation is not read to find out.
const MAX_SIZE: u64 = 16 << 10;

/// Whether the oldest generation never had any data, and `next` does not continue it. One that
/// cannot be read is not, so that its fault is reported.
pub(super) fn is_blank_start(disk: &dyn Disk, oldest: &Generation, next: &Source) -> bool {
    let is_blank = || {
        let mut content = Content::default();
        let report = amber_aof::scan(disk, &oldest.source, &mut content);
        report.is_ok_and(|report| report.verdict == Verdict::Clean) && !content.has_data
    };
    oldest.name.number == 1
        && oldest.size <= MAX_SIZE
        && archive::predecessor(disk, next).is_ok_and(|stated| stated.is_none())
        && is_blank()
}

#[derive(Default)]
struct Content {
    has_data: bool,
}

impl Visitor for Content {
    type Error = DiskError;

    fn commands(&mut self, _: &Run<'_>) -> Result<(), DiskError> {
        self.has_data = true;
        Ok(())
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, DiskError> {
        let (read, undecoded) = Rdb::inspect_or_pass(file, |record, _| {
            self.has_data |= !matches!(record, Record::Aux { .. });
        })?;
        self.has_data |= undecoded.is_some();
        Ok(read)
    }
}

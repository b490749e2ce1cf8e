//! Reads a file again and again as it grows.

use amber_disk::{DiskError, File};

use super::Visitor;
use super::reader::Reader;
use super::window::end_before_zeros;
use crate::frame::{MAX_ANNOTATION, Opening};
use crate::{Fault, FileReport, Predecessor, RdbInfo, Role};

pub struct Tail {
    file: Box<dyn File>,
    reader: Reader,
    predecessor: Option<Predecessor>,
}

impl Tail {
    /// The commands begin at `start`: 0, or the end of the RDB data.
    pub fn new(file: Box<dyn File>, start: u64) -> Result<Self, DiskError> {
        let mut line = [0; MAX_ANNOTATION];
        let len = file.read_at(&mut line, 0)?;
        let opening = Opening::parse(&line[..len]);
        let id = opening.map(|opening| opening.id);
        let predecessor = opening.and_then(|opening| opening.predecessor);
        let empty = FileReport::new(file.path().to_owned(), Role::Segment, file.size()?);
        let identity = RdbInfo::read(&*file, start)?.identity;
        let report = FileReport { id, identity, end: start, ..empty };
        Ok(Self { file, reader: Reader::new(report, id), predecessor })
    }

    pub fn file(&self) -> &dyn File {
        &*self.file
    }

    /// The file that its opening frame says it continues.
    pub fn predecessor(&self) -> Option<Predecessor> {
        self.predecessor
    }

    /// What has been read so far.
    pub fn report(&self) -> &FileReport {
        &self.reader.report
    }

    /// Where the file ends now, without its zero padding.
    pub fn written_end(&self) -> Result<u64, DiskError> {
        end_before_zeros(&*self.file, self.file.size()?, self.reader.cursor.offset)
    }

    /// Hands over what is new and whole. A fault may be no more than a write in progress.
    pub fn read<V: Visitor>(&mut self, visitor: &mut V) -> Result<Option<Fault>, V::Error> {
        self.read_to(self.written_end()?, visitor)
    }

    /// The same for what lies before `end`.
    pub fn read_to<V: Visitor>(
        &mut self,
        end: u64,
        visitor: &mut V,
    ) -> Result<Option<Fault>, V::Error> {
        Ok(self.reader.read(&*self.file, end, visitor, |_, _| {})?.map(|stop| stop.fault))
    }
}

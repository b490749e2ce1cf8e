//! Saves the base: as it is, from the archive, or key by key.

use std::io;
use std::path::Path;

use amber_disk::{DiskError, File, folder_of};
use amber_rdb::Cause;
use amber_rdb::salvage::{Salvage, Suspects};
use amber_rdb::support::Unloadable;

use super::listing::opening;
use super::segments::Job;
use super::{Mend, RepairError};
use crate::frame::Opening;
use crate::scan::salvage;
use crate::{
    BaseLabel, Expired, Fault, FileReport, Loaded, Rdb, RdbInfo, Role, Verdict, archive, base, load,
};

impl Job<'_> {
    pub(super) fn read_base(&mut self) -> Result<(), RepairError> {
        let Some(path) = &self.listing.base else { return Ok(()) };
        let Some(file) = self.open(path)? else {
            if !self.replace_base(&Fault::MissingFile)? {
                self.note_missing(path, 0, Fault::MissingFile);
            }
            return Ok(());
        };
        // With nothing after it, a base may be a lone log that Redis has taken in, tail and all.
        let role = if self.listing.segments.is_empty() { Role::Lone } else { Role::Base };
        let mut report = FileReport::new(path.clone(), role, file.size()?);
        let (bytes, id) = (file.map()?, opening(&*file)?.map(|opening| opening.id));
        if id.is_some() || !base::is_rdb(path, &bytes) {
            return self.read_command_base(&*file, report);
        }
        match self.try_rdb(&*file)? {
            Rdb::Read { len } => {
                self.keeper.sink.write_base(true, |out| out.write_all(&bytes[..len as usize]))?;
                (report.end, report.label) = (len, RdbInfo::read(&*file, len)?.label);
                self.follow(report.label)?;
            }
            Rdb::Damaged { problem, .. } => match self.salvage_rdb(path, &bytes, problem)? {
                Some(end) => report.end = end,
                None => return Ok(()),
            },
        }
        self.read_commands(&*file, report, None)
    }

    fn try_rdb(&mut self, file: &dyn File) -> Result<Rdb, RepairError> {
        if self.keeper.options.untried {
            // What looks like damage in a version that we do not know may be none.
            let unknown =
                RdbInfo::read(file, file.size()?)?.version.filter(|found| !found.is_known());
            if let Some(version) = unknown {
                return Err(
                    base::unsupported(file, &Cause::NewerVersion(version.to_string())).into()
                );
            }
            return Ok(Rdb::verify(file)?);
        }
        match self.keeper.data.load_snapshot(&file.map()?, Expired::Keep) {
            Ok(len) => Ok(Rdb::Read { len }),
            Err(Unloadable::Damaged { offset, problem }) => Ok(Rdb::Damaged { offset, problem }),
            Err(cause) => Err(RepairError::Unloadable { file: file.path().to_owned(), cause }),
        }
    }

    fn read_command_base(
        &mut self,
        file: &dyn File,
        report: FileReport,
    ) -> Result<(), RepairError> {
        let id = opening(file)?.map(|opening| opening.id);
        if report.role == Role::Lone {
            return self.read_commands(file, report, id);
        }
        let (read, fault) = salvage::first_fault(file, FileReport { id, ..report.clone() }, id)?;
        let is_cut = id.is_some() && read.label.is_none();
        let Some(fault) = fault.or(is_cut.then_some(Fault::CutFrame)) else {
            if !self.keeper.options.untried {
                let source = crate::Source::File(report.path);
                if let Some((file, cause)) = load(self.disk, &source, self.keeper.data)?.unsupported
                {
                    return Err(RepairError::Unloadable { file, cause: cause.into() });
                }
            }
            self.keeper.sink.write_base(false, |out| out.write_all(&file.map()?))?;
            self.follow(read.label)?;
            self.previous = Some(read);
            return Ok(());
        };
        // Changed line ends are undone like a segment's, and lose nothing.
        if fault != Fault::LineEnds && self.replace_base(&fault)? {
            return Ok(());
        }
        self.read_commands(file, report, id)?;
        if self.keeper.outcome.gaps.is_empty() && self.keeper.outcome.mends.is_empty() {
            self.note_missing(file.path(), read.end, fault.clone());
        }
        self.previous = None;
        match self.keeper.options.salvage || self.keeper.outcome.gaps.is_empty() {
            true => Ok(()),
            false => Err(RepairError::NoBase(fault.to_string())),
        }
    }

    /// Returns where commands follow the RDB data, if they do.
    fn salvage_rdb(
        &mut self,
        path: &Path,
        bytes: &[u8],
        problem: String,
    ) -> Result<Option<u64>, RepairError> {
        let fault = Fault::Rdb(problem);
        self.keeper.data.clear();
        let mut salvage = Salvage::new(bytes, Suspects::LeaveOut).ok();
        // Where the end mark is lost, commands are sought from the last gap on.
        let end = salvage
            .as_ref()
            .map(Salvage::findings)
            .and_then(|findings| findings.end.or(findings.gaps.last().map(|gap| gap.bytes.start)));
        if let Some(salvage) = salvage.as_mut().filter(|_| !self.keeper.options.untried) {
            let data = &mut *self.keeper.data;
            salvage.try_records(|dump| {
                !matches!(data.load_snapshot(dump, Expired::Keep), Err(Unloadable::Damaged { .. }))
            });
            data.clear();
        }
        let is_exact = salvage.as_ref().map(Salvage::findings).is_some_and(|findings| {
            findings.gaps.is_empty() && findings.unverified_keys == 0 && !findings.mended.is_empty()
        });
        if !is_exact && self.replace_base(&fault)? {
            return Ok(None);
        }
        let Some(salvage) = salvage else { return Err(RepairError::NoBase(fault.to_string())) };
        let mut keys = 0;
        let written = self.keeper.sink.write_base(true, |out| {
            keys = salvage.write(out, &[]).map_err(io::Error::other)?.keys;
            Ok(())
        })?;
        if !self.keeper.options.untried
            && let Err(cause) = self.keeper.data.load_snapshot(&written, Expired::Keep)
        {
            return Err(RepairError::Unloadable { file: path.to_owned(), cause });
        }
        self.follow(RdbInfo::of(&written, written.len() as u64).label)?;
        let findings = salvage.findings().clone();
        let mend = Mend::BaseSalvaged { file: path.to_owned(), keys, findings };
        self.keeper.outcome.mends.push(mend);
        let is_preamble = path.extension().is_none_or(|extension| extension != "rdb");
        Ok(end.filter(|&end| end > 0 && is_preamble))
    }

    /// Returns whether the archive has replaced the base. If not, going on takes `salvage`.
    fn replace_base(&mut self, fault: &Fault) -> Result<bool, RepairError> {
        if self.replay_archive()? {
            return Ok(true);
        }
        self.keeper.data.clear();
        match self.keeper.options.salvage {
            true => Ok(false),
            false => Err(RepairError::NoBase(fault.to_string())),
        }
    }

    /// The base was cut at the end of the generation whose last segment the first one continues.
    fn replay_archive(&mut self) -> Result<bool, RepairError> {
        let Some(Opening { id, predecessor: Some(stated), .. }) = self.first_opening()? else {
            return Ok(false);
        };
        let generations = archive::list(self.disk, folder_of(self.listing.source.path()))?;
        let Some(generation) = generations.into_iter().rfind(|found| found.name.next == id) else {
            return Ok(false);
        };
        let data = &mut *self.keeper.data;
        let Loaded { report, unsupported } = load(self.disk, &generation.source, data)?;
        let last = report.files.last().map(FileReport::as_predecessor);
        if unsupported.is_some() || report.verdict != Verdict::Clean || last != Some(stated) {
            return Ok(false);
        }
        let label = BaseLabel { time_ms: report.last_time_ms().unwrap_or(0), next: id };
        self.keeper.sink.write_base(true, |out| data.write_snapshot(out, Some(label)))?;
        self.follow(Some(label))?;
        self.keeper.outcome.mends.push(Mend::BaseFromArchive { generation: generation.folder });
        Ok(true)
    }

    fn first_opening(&self) -> Result<Option<Opening>, DiskError> {
        let first = self.listing.segments.first().map(|segment| self.open(&segment.path));
        Ok(first.transpose()?.flatten().map(|file| opening(&*file)).transpose()?.flatten())
    }

    /// Has the new log's first segment take the identity that the base names.
    fn follow(&mut self, label: Option<BaseLabel>) -> Result<(), DiskError> {
        let Some(label) = label.filter(|_| !self.listing.is_lone()) else { return Ok(()) };
        let opening = self.first_opening()?.filter(|opening| opening.id == label.next);
        self.keeper.sink.first = Some((label.next, opening.and_then(|first| first.predecessor)));
        self.keeper.sink.note_time(label.time_ms);
        Ok(())
    }
}

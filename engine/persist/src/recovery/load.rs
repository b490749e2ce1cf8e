//! Reads a dump or a log into memory, and changes nothing on disk.

use std::path::{Path, PathBuf};

use amber_aof::{Rdb, Report, Run, Source, Verdict, Visitor};
use amber_disk::{Access, Disk, File};

use super::Refusal;
use crate::{Expired, Loader, Unloadable};

pub(super) fn dump(
    disk: &dyn Disk,
    path: &Path,
    data: &mut dyn Loader,
    expired: Expired,
) -> Result<(), Refusal> {
    let bytes = disk.open(path, Access::Read)?.map()?;
    let loaded = if bytes.is_empty() {
        Err(Unloadable::Damaged { offset: 0, problem: "the file is empty".into() })
    } else {
        data.load_snapshot(&bytes, expired)
    };
    let path = path.to_owned();
    match loaded {
        Ok(_) => Ok(()),
        Err(Unloadable::Damaged { offset, problem }) => {
            Err(Refusal::DamagedDump { path, offset, problem })
        }
        Err(Unloadable::Unsupported { offset, problem }) => {
            Err(Refusal::Unsupported { path, offset, problem })
        }
    }
}

/// The verdict in the report is clean or torn.
pub(super) fn log(
    disk: &dyn Disk,
    source: &Source,
    data: &mut dyn Loader,
) -> Result<Report, Refusal> {
    let has_spare_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let scan = if has_spare_core { amber_aof::scan_ahead } else { amber_aof::scan };
    let report = scan(disk, source, &mut Visit(data))?;
    data.reached(report.position());
    match report.verdict {
        Verdict::Damaged(damage) => {
            Err(Refusal::DamagedLog { damage: damage.into(), log: place(source) })
        }
        _ => Ok(report),
    }
}

/// What to move in order to move the log.
pub(super) fn place(source: &Source) -> PathBuf {
    match source {
        Source::Manifest(path) => path.parent().unwrap_or(path).to_owned(),
        Source::File(path) => path.clone(),
    }
}

struct Visit<'a>(&'a mut dyn Loader);

impl Visitor for Visit<'_> {
    type Error = Refusal;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), Refusal> {
        self.0.replay(run).map_err(|failure| {
            let (Unloadable::Damaged { offset, problem }
            | Unloadable::Unsupported { offset, problem }) = failure;
            Refusal::Unsupported { path: run.path().to_owned(), offset, problem }
        })
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, Refusal> {
        match self.0.load_snapshot(&file.map()?, Expired::Keep) {
            Ok(len) => Ok(Rdb::Read { len }),
            Err(Unloadable::Damaged { offset, problem }) => Ok(Rdb::Damaged { offset, problem }),
            Err(Unloadable::Unsupported { offset, problem }) => {
                Err(Refusal::Unsupported { path: file.path().to_owned(), offset, problem })
            }
        }
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.0.loading(done, total);
    }
}

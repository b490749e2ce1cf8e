//! Reads a dump or a log into memory, and changes nothing on disk.

use std::path::{Path, PathBuf};

use amber_aof::{CommitPoint, Loaded, Report, Source, Verdict};
use amber_disk::{Access, Disk};
use amber_rdb::support::Unloadable;

use super::Refusal;
use crate::{Expired, Loader};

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
        Err(Unloadable::Unsupported(cause)) => {
            let way_out = cause.way_out_of_dump(&path);
            Err(Refusal::Unsupported {
                path,
                offset: cause.offset,
                problem: cause.problem,
                way_out,
            })
        }
    }
}

/// The verdict in the report is clean or torn.
pub(super) fn log(
    disk: &dyn Disk,
    source: &Source,
    end: Option<&CommitPoint>,
    data: &mut dyn Loader,
) -> Result<Report, Refusal> {
    let Loaded { report, unsupported } = amber_aof::load_until(disk, source, data, end)?;
    if let Some((path, cause)) = unsupported {
        let way_out = cause.way_out_of_log(&place(source));
        return Err(Refusal::Unsupported {
            path,
            offset: cause.offset,
            problem: cause.problem,
            way_out,
        });
    }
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

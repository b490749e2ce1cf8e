//! Reads a whole log, and reaches the verdict on it.

mod ahead;
pub(crate) mod annotation;
pub(crate) mod chain;
mod evidence;
mod file;
mod plan;
mod reader;
pub(crate) mod salvage;
mod tail;
mod walker;
pub(crate) mod window;

use amber_disk::{Access, Disk, DiskError, File};

use crate::frame::{MAX_ANNOTATION, Opening};
use crate::verdict::{Evidence, Place, damage_rule};
use crate::{Damage, FileReport, Rdb, Report, Role, Run, Source, Torn, Verdict, base};
pub use ahead::scan_ahead;
use chain::Break;
use file::{Finding, Job};
use plan::{Plan, Planned};
pub(crate) use reader::read_content;
pub use tail::Tail;

/// Receives the content of a log, in order. What it was given stands unless the verdict is damage.
pub trait Visitor {
    type Error: From<DiskError>;

    /// Commands from verified frames, or ones that Redis wrote; always in whole transactions.
    fn commands(&mut self, run: &Run<'_>) -> Result<(), Self::Error>;

    /// A file is about to be read. The report has only its path, role, size and identity so far.
    fn file(&mut self, _file: &FileReport) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Reads the RDB data at the start of `file`. By default it is only verified.
    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, Self::Error> {
        Ok(Rdb::verify(file)?)
    }

    /// `done` of the log's `total` bytes have been read.
    fn progress(&mut self, _done: u64, _total: u64) {}
}

struct Ignore;

impl Visitor for Ignore {
    type Error = DiskError;

    fn commands(&mut self, _: &Run<'_>) -> Result<(), DiskError> {
        Ok(())
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, DiskError> {
        Ok(Rdb::inspect_or_pass(file, |_, _| {})?.0)
    }
}

/// The verdict alone. A base that cannot be decoded is judged by its checksum.
pub fn check(disk: &dyn Disk, source: &Source) -> Result<Report, DiskError> {
    scan(disk, source, &mut Ignore)
}

/// Reads the log up to its end or its first fault, and changes nothing. An error means that there
/// is no verdict: a file could not be read, or the visitor gave up.
pub fn scan<V: Visitor>(
    disk: &dyn Disk,
    source: &Source,
    visitor: &mut V,
) -> Result<Report, V::Error> {
    let mut report = Report { verdict: Verdict::Clean, manifest: None, files: Vec::new() };
    let plan = match source {
        Source::File(path) => Plan::lone(disk, path)?,
        Source::Manifest(path) => match Plan::listed(disk, path, &mut report.manifest)? {
            Ok(plan) => plan,
            Err(damage) => return Ok(Report { verdict: Verdict::Damaged(damage), ..report }),
        },
    };
    let total = plan.files.iter().map(|file| file.size).sum::<u64>();
    let mut done = 0_u64;
    for planned in &plan.files {
        let progress = |visitor: &mut V, offset: u64| {
            visitor.progress((done + offset).min(total), total);
        };
        progress(visitor, 0);
        report.verdict = read_file(disk, &plan, planned, &mut report, visitor, progress)?;
        if report.verdict != Verdict::Clean {
            break;
        }
        done += planned.size;
    }
    Ok(report)
}

fn read_file<V: Visitor>(
    disk: &dyn Disk,
    plan: &Plan,
    planned: &Planned,
    report: &mut Report,
    visitor: &mut V,
    progress: impl FnMut(&mut V, u64),
) -> Result<Verdict, V::Error> {
    let Planned { path, role, place, .. } = planned;
    let file = disk.open(path, Access::Read)?;
    let mut start = [0; MAX_ANNOTATION];
    let len = file.read_at(&mut start, 0)?;
    let opening = Opening::parse(&start[..len]);

    let id = match role {
        Role::Base | Role::Lone => Ok(opening.map(|opening| opening.id)),
        Role::Segment => chain::link(report.files.last(), planned.id, opening),
    };
    let (path, finding) = match id {
        Ok(id) => {
            let mut file_report = FileReport::new(path.clone(), *role, file.size()?);
            file_report.id = opening.map(|opening| opening.id);
            visitor.file(&file_report)?;
            let is_rdb = base::is_rdb(path, &start[..len]) && id.is_none();
            let redis_wrote_manifest = plan.redis_wrote_manifest;
            let job = Job { file: &*file, place: *place, id, is_rdb, redis_wrote_manifest };
            let (file_report, finding) = job.read(file_report, visitor, progress)?;
            report.files.push(file_report);
            (path, finding)
        }
        Err(Break::This(fault)) => (path, Some(Finding::certain(0, fault))),
        Err(Break::Previous { offset, fault }) => {
            let rule = damage_rule(&fault, Place::Middle, Evidence::default());
            let previous = report.files.last().map_or(path, |file| &file.path);
            (previous, Some(Finding { offset, intact: offset, fault, rule }))
        }
    };

    let Some(Finding { offset, intact, fault: cause, rule }) = finding else {
        return Ok(Verdict::Clean);
    };
    let (path, intact_commands) = (path.clone(), report.commands());
    Ok(match rule {
        None => Verdict::Torn(Torn { path, keep: intact, cause }),
        Some(rule) => Verdict::Damaged(Damage {
            path,
            offset,
            cause,
            rule,
            intact_bytes: intact,
            intact_commands,
        }),
    })
}

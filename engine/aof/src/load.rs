//! Loads a log: what a server's start-up, a check and a repair all do.

use std::path::PathBuf;
use std::thread;

use amber_disk::{Disk, DiskError, File};
use amber_rdb::support::{MAX_DATABASES, Remedy, Unloadable, Unsupported};

use crate::scan::{scan, scan_ahead};
use crate::{
    Command, CommitPoint, Expired, FileReport, Kind, Loader, Rdb, Report, Run, Source, Verdict,
    Visitor,
};

/// The data is fit to serve if the verdict is clean or torn, and nothing is unsupported.
pub struct Loaded {
    pub report: Report,
    /// The first thing that the loader refused, and its file. Damage anywhere outranks it.
    pub unsupported: Option<(PathBuf, Unsupported)>,
}

/// Adds the log to `data`, and changes nothing on disk. Its files must not be replaced meanwhile.
pub fn load(disk: &dyn Disk, source: &Source, data: &mut dyn Loader) -> Result<Loaded, DiskError> {
    load_until(disk, source, data, None)
}

/// The same, but the commands from `end` on are only verified.
pub fn load_until(
    disk: &dyn Disk,
    source: &Source,
    data: &mut dyn Loader,
    end: Option<&CommitPoint>,
) -> Result<Loaded, DiskError> {
    let has_spare_core = thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let scan = if has_spare_core { scan_ahead } else { scan };
    let mut loading = Loading { data, unsupported: None, databases: 0, end, has_met_end: false };
    let report = scan(disk, source, &mut loading)?;
    report.tell_end(loading.data);
    let mut unsupported = loading.unsupported;
    unsupported.take_if(|_| matches!(report.verdict, Verdict::Damaged(_)));
    if let Some((_, cause)) = &mut unsupported {
        cause.databases = cause.databases.max(loading.databases);
    }
    Ok(Loaded { report, unsupported })
}

/// The least `databases` under which the command can run, unless no setting is enough.
pub fn databases_needed(command: &Command<'_>) -> Option<u32> {
    let is = |word: &[u8], wanted: &str| word.eq_ignore_ascii_case(wanted.as_bytes());
    let named = match command.args {
        [name, _, target @ ..] if is(name, "MOVE") => target,
        [name, both @ ..] if is(name, "SWAPDB") => both,
        [name, _, _, options @ ..] if is(name, "COPY") => options,
        _ => &[],
    };
    let numbers = named.iter().filter_map(|word| amber_resp::parse_i64(word));
    let highest = u32::try_from(numbers.fold(command.db.into(), i64::max)).ok()?;
    (highest < MAX_DATABASES).then(|| highest + 1)
}

/// After a refusal the scan goes on without loading, to find any damage and all that the way out
/// must allow for.
struct Loading<'a> {
    data: &'a mut dyn Loader,
    unsupported: Option<(PathBuf, Unsupported)>,
    /// How many the commands since the refusal need.
    databases: u32,
    end: Option<&'a CommitPoint>,
    /// The file with `end` has been begun.
    has_met_end: bool,
}

impl Loading<'_> {
    fn replay(&mut self, run: &Run<'_>) -> Result<(), Unsupported> {
        let Some(end) = self.end.filter(|_| self.has_met_end) else {
            return self.data.replay(run);
        };
        let is_wanted =
            |command: &Command<'_>| run.path() == end.path && command.offset < end.offset;
        if run.iter().all(|command| is_wanted(&command)) {
            return self.data.replay(run);
        }
        let mut writes =
            run.iter().take_while(is_wanted).filter(|command| command.kind == Kind::Other);
        writes.try_for_each(|command| self.data.apply(&command))
    }
}

impl Visitor for Loading<'_> {
    type Error = DiskError;

    fn file(&mut self, file: &FileReport) -> Result<(), DiskError> {
        self.has_met_end |= self.end.is_some_and(|end| end.path == file.path);
        Ok(())
    }

    fn commands(&mut self, run: &Run<'_>) -> Result<(), DiskError> {
        if self.unsupported.is_none() {
            let Err(cause) = self.replay(run) else { return Ok(()) };
            self.unsupported = Some((run.path().to_owned(), cause));
        }
        let writes = run.iter().filter(|command| command.kind == Kind::Other);
        let needed = writes.filter_map(|command| databases_needed(&command));
        self.databases = needed.fold(self.databases, u32::max);
        Ok(())
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, DiskError> {
        let cause = match self.data.load_snapshot(&file.map()?, Expired::Keep) {
            Ok(len) => return Ok(Rdb::Read { len }),
            Err(Unloadable::Damaged { offset, problem }) => {
                return Ok(Rdb::Damaged { offset, problem });
            }
            Err(Unloadable::Unsupported(cause)) => cause,
        };
        let read = match cause.remedy {
            // Where it ends cannot be told, so none of the file is judged.
            Remedy::OtherRelease => Rdb::Read { len: file.size()? },
            _ => Rdb::verify(file)?,
        };
        self.unsupported.get_or_insert((file.path().to_owned(), cause));
        Ok(read)
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.data.loading(done, total);
    }
}

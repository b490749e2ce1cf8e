//! Scans on a second thread, so that the caller's does nothing but visit.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{mem, panic, thread};

use amber_disk::{Access, Disk, DiskError, File};

use super::{Visitor, scan};
use crate::run::Parcel;
use crate::{FileReport, Rdb, Report, Run, Source};

/// Runs are gathered up to this size, so that the threads seldom have to wake each other.
const PARCEL_BYTES: usize = 128 << 10;
/// The scan waits while more than this is yet to be visited.
const MAX_LEAD_BYTES: usize = 8 * PARCEL_BYTES;

/// [`scan`], with reading, verifying and parsing done on another thread. The visitor is called on
/// this one, with the same commands in longer runs. RDB data is opened anew for it, so the log's
/// files must not be replaced meanwhile.
pub fn scan_ahead<V: Visitor>(
    disk: &dyn Disk,
    source: &Source,
    visitor: &mut V,
) -> Result<Report, V::Error> {
    thread::scope(|scope| {
        let (calls, incoming) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let relay = Relay { calls, answers, gathered: Parcel::default(), progress: None, lead: 0 };
        let builder = thread::Builder::new().name("log-scan".into());
        let Ok(scanner) = builder.spawn_scoped(scope, || relay.scan(disk, source)) else {
            return scan(disk, source, visitor);
        };
        // An error drops both channels, which ends the scan.
        visit(disk, incoming, answer, visitor)?;
        match scanner.join().unwrap_or_else(|cause| panic::resume_unwind(cause)) {
            Ok(report) => Ok(report),
            Err(Interrupted::Disk(error)) => Err(error.into()),
            Err(Interrupted::Abandoned) => unreachable!("the visitor has not given up"),
        }
    })
}

/// What the visitor is to be told.
enum Call {
    File(Box<FileReport>),
    Rdb(PathBuf),
    Commands(Parcel),
    Progress(u64, u64),
}

enum Answer {
    Rdb(Rdb),
    /// It goes back to be freed by the thread that has time for that.
    Visited(Parcel),
}

fn visit<V: Visitor>(
    disk: &dyn Disk,
    calls: Receiver<Call>,
    answers: Sender<Answer>,
    visitor: &mut V,
) -> Result<(), V::Error> {
    let mut path = PathBuf::new();
    for call in calls {
        let answer = match call {
            Call::File(report) => {
                visitor.file(&report)?;
                path = report.path;
                continue;
            }
            Call::Progress(done, total) => {
                visitor.progress(done, total);
                continue;
            }
            Call::Rdb(path) => Answer::Rdb(visitor.rdb(&*disk.open(&path, Access::Read)?)?),
            Call::Commands(mut parcel) => {
                parcel.lend(&path, |run| visitor.commands(run))?;
                Answer::Visited(parcel)
            }
        };
        // A scan that has ended needs no answer.
        answers.send(answer).ok();
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
enum Interrupted {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("the visitor gave up")]
    Abandoned,
}

/// Stands in for the visitor on the scanning thread.
struct Relay {
    calls: Sender<Call>,
    answers: Receiver<Answer>,
    gathered: Parcel,
    /// To be told after what is gathered.
    progress: Option<Call>,
    /// The bytes that were sent and are not known to be visited.
    lead: usize,
}

impl Relay {
    fn scan(mut self, disk: &dyn Disk, source: &Source) -> Result<Report, Interrupted> {
        let report = scan(disk, source, &mut self);
        self.flush()?;
        report
    }

    fn send(&self, call: Call) -> Result<(), Interrupted> {
        self.calls.send(call).map_err(|_| Interrupted::Abandoned)
    }

    fn flush(&mut self) -> Result<(), Interrupted> {
        let parcel = mem::take(&mut self.gathered);
        if parcel.byte_len() > 0 {
            self.lead += parcel.byte_len();
            self.send(Call::Commands(parcel))?;
        }
        self.progress.take().map_or(Ok(()), |progress| self.send(progress))
    }

    fn await_answer(&mut self) -> Result<Option<Rdb>, Interrupted> {
        match self.answers.recv().map_err(|_| Interrupted::Abandoned)? {
            Answer::Rdb(rdb) => Ok(Some(rdb)),
            Answer::Visited(parcel) => {
                self.lead -= parcel.byte_len();
                Ok(None)
            }
        }
    }
}

impl Visitor for Relay {
    type Error = Interrupted;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), Interrupted> {
        self.gathered.extend(run);
        if self.gathered.byte_len() >= PARCEL_BYTES {
            self.flush()?;
        }
        while self.lead > MAX_LEAD_BYTES {
            self.await_answer()?;
        }
        Ok(())
    }

    fn file(&mut self, file: &FileReport) -> Result<(), Interrupted> {
        self.flush()?;
        self.send(Call::File(Box::new(file.clone())))
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, Interrupted> {
        self.send(Call::Rdb(file.path().to_owned()))?;
        loop {
            if let Some(rdb) = self.await_answer()? {
                return Ok(rdb);
            }
        }
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.progress = Some(Call::Progress(done, total));
    }
}

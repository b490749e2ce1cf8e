//! Reads all of a dump, as a server's start-up would.

mod findings;
mod fingerprints;
mod repeats;
mod report;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, io, iter, thread};

use amber_rdb::{
    Error, Key, Kind, Part, Reader, Record, Section, Sections, Undecoded, ValueReader, Version,
};
use amber_store::snapshot::{Libraries, verify_module_value};

use self::findings::Findings;
pub use self::fingerprints::Fingerprints;
use self::repeats::Repeats;
pub use self::report::Report;
use crate::{Dump, Pass, Problem};

const SECTION_LEN: u64 = 1 << 20;
/// Each thread has its own fingerprints of members, so this also bounds memory.
const MAX_THREADS: usize = 4;
const NO_PANIC: &str = "no checking thread panics";

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot use a temporary file in {folder}: {0}. Set TMPDIR to a folder with room for 8 bytes a key",
    folder = env::temp_dir().display()
)]
struct ScratchError(io::Error);

/// Why checking ends early.
enum Stop {
    Read(Error),
    Repeat(Box<Problem>),
    Scratch(io::Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Read(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Scratch(error)
    }
}

pub fn check(dump: &Dump) -> Result<Report, crate::Error> {
    let mut findings = Findings::default();
    let problem = match check_all(dump, &mut findings) {
        Ok(()) => None,
        Err(Stop::Read(error)) => Some(Problem::new(dump, &error)),
        Err(Stop::Repeat(problem)) => Some(*problem),
        Err(Stop::Scratch(error)) => {
            return Err(crate::Error::Unable(ScratchError(error).to_string()));
        }
    };
    Ok(Report::new(dump, findings, dump.compression_problem().or(problem)))
}

/// For a command that must not pass damage on. Returns the dump's version.
pub fn require_sound(dump: &Dump) -> Result<Version, crate::Error> {
    match problem_in(dump)? {
        Some(problem) => Err(problem.into_error(dump)),
        None => Ok(Reader::new(dump.bytes())?.version()),
    }
}

/// The same for a command that can do without decoding the dump. Tells if it has to.
pub fn require_undamaged(dump: &Dump) -> Result<Option<Undecoded>, crate::Error> {
    match problem_in(dump)? {
        Some(Problem { undecoded: Some(undecoded), .. }) => Ok(Some(undecoded)),
        Some(problem) => Err(problem.into_error(dump)),
        None => Ok(None),
    }
}

fn problem_in(dump: &Dump) -> Result<Option<Problem>, crate::Error> {
    let report = check(dump)?;
    let trailer = report.seal().and_then(|seal| seal.trailer());
    let problem = report.into_problem();
    if let Some(trailer) = trailer.filter(|_| problem.is_none()) {
        dump.observer().note(format_args!("{trailer}"));
    }
    Ok(problem)
}

/// Leaves in `findings` what lies before the first problem.
fn check_all(dump: &Dump, findings: &mut Findings) -> Result<(), Stop> {
    let shared = SharedState {
        sections: Mutex::new(Sections::new(dump.bytes(), SECTION_LEN)?),
        failed: AtomicBool::new(false),
        repeats: Repeats::new(dump),
        keys: Mutex::default(),
        libraries: Mutex::default(),
        progress: dump.progress(),
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut checked_sections: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| shared.work())).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect(NO_PANIC)).collect()
    });
    checked_sections.sort_by_key(|section| section.offset);
    for section in checked_sections {
        findings.append(section.findings);
        section.result?;
    }
    check_libraries(shared.libraries.into_inner().expect(NO_PANIC))?;
    shared.repeats.check_keys(&mut shared.keys.into_inner().expect(NO_PANIC))
}

fn check_libraries(mut first_lines: Vec<(u64, Vec<u8>)>) -> Result<(), Error> {
    first_lines.sort();
    let mut libraries = Libraries::default();
    first_lines.iter().try_for_each(|(offset, line)| libraries.add(line, *offset))
}

/// What the threads share.
struct SharedState<'a> {
    sections: Mutex<Sections<'a>>,
    failed: AtomicBool,
    repeats: Repeats<'a>,
    keys: Mutex<Fingerprints>,
    /// The offset of each, and the line that names it.
    libraries: Mutex<Vec<(u64, Vec<u8>)>>,
    progress: Box<dyn Pass>,
}

struct SectionResult {
    offset: u64,
    findings: Findings,
    result: Result<(), Stop>,
}

impl<'a> SharedState<'a> {
    fn work(&self) -> Vec<SectionResult> {
        let mut worker =
            Worker { shared: self, keys: Vec::new(), members: Fingerprints::default() };
        iter::from_fn(|| self.next_section()).map(|section| worker.check(section)).collect()
    }

    fn next_section(&self) -> Option<Section<'a>> {
        if self.failed.load(Relaxed) { None } else { self.sections.lock().expect(NO_PANIC).next() }
    }
}

struct Worker<'shared, 'file> {
    shared: &'shared SharedState<'file>,
    /// Fingerprints on their way to the shared ones.
    keys: Vec<u64>,
    members: Fingerprints,
}

impl Worker<'_, '_> {
    const KEY_BATCH: usize = 4096;

    fn check(&mut self, section: Section<'_>) -> SectionResult {
        let mut reader = section.reader();
        let mut findings = Findings::default();
        let result = self.check_records(&mut reader, &mut findings);
        findings.note_end(&reader);
        self.shared.failed.fetch_or(result.is_err(), Relaxed);
        self.shared.progress.reach(reader.offset());
        SectionResult { offset: section.start().offset, findings, result }
    }

    fn check_records(
        &mut self,
        reader: &mut Reader<&[u8]>,
        findings: &mut Findings,
    ) -> Result<(), Stop> {
        loop {
            let offset = reader.offset();
            let Some(mut record) = reader.next_record()? else { break };
            findings.needs.note(&mut record, offset)?;
            match record {
                Record::Key(key, value) => self.check_key(&key, value, findings)?,
                Record::Function(source) => {
                    findings.functions += 1;
                    let line = source.text().iter().copied().take_while(|&b| b != b'\n').collect();
                    self.shared.libraries.lock().expect(NO_PANIC).push((offset, line));
                }
                _ => {}
            }
        }
        Ok(self.hand_in_keys()?)
    }

    #[inline]
    fn check_key(
        &mut self,
        key: &Key<'_>,
        value: &mut ValueReader<&[u8]>,
        findings: &mut Findings,
    ) -> Result<(), Stop> {
        // Servers pass over an empty collection, so it repeats no key.
        if !self.check_value(key, value)? {
            return Ok(());
        }
        findings.keys += 1;
        findings.highest_db = findings.highest_db.max(key.db);
        self.keys.push(self.shared.repeats.of_key(key));
        if self.keys.len() == Self::KEY_BATCH {
            self.hand_in_keys()?;
        }
        Ok(())
    }

    /// Returns whether the value holds anything.
    #[inline]
    fn check_value(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<bool, Stop> {
        verify_module_value(value)?;
        if key.kind == Kind::String {
            return Ok(value.verify().map(|()| true)?);
        }
        let mut exists = !key.kind.is_collection();
        while let Some(part) = value.next_part()? {
            exists = true;
            // The reader finds the repeats in a packed collection.
            if let Part::Item(item) = part
                && key.kind != Kind::List
            {
                self.members.push(self.shared.repeats.of_member(item))?;
            }
        }
        if !self.members.is_empty() {
            self.shared.repeats.check_members(key, &mut self.members)?;
        }
        Ok(exists)
    }

    fn hand_in_keys(&mut self) -> io::Result<()> {
        let mut all = self.shared.keys.lock().expect(NO_PANIC);
        self.keys.drain(..).try_for_each(|fingerprint| all.push(fingerprint))
    }
}

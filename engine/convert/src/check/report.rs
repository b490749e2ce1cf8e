//! The result of a check, as text and as JSON.

use std::fmt;

use amber_rdb::Version;
use amber_text::{Count, Counted, Size};
use serde::Serialize;

use super::findings::Findings;
use crate::fit::Fit;
use crate::seal::Seal;
use crate::{Dump, Problem, Verdict};

#[derive(Debug, Serialize)]
pub struct Report {
    file: String,
    bytes: u64,
    verdict: Verdict,
    format: Option<String>,
    rdb_version: Option<u16>,
    /// With a problem, those that were read before it showed.
    keys: u64,
    functions: u64,
    highest_database: u32,
    #[serde(flatten)]
    seal: Option<Seal>,
    #[serde(flatten)]
    fit: Fit,
    problem: Option<Problem>,
    /// With a problem, the bytes before it that block sums vouch for.
    intact_bytes: Option<u64>,
}

impl Report {
    pub(super) fn new(dump: &Dump, findings: Findings, problem: Option<Problem>) -> Self {
        let Findings { end, verified_blocks, .. } = findings;
        let stopped_reading = problem.is_some() && findings.checksum.is_none();
        Self {
            file: dump.path().display().to_string(),
            bytes: dump.size(),
            verdict: problem.as_ref().map_or(Verdict::Sound, |problem| problem.verdict),
            format: findings.version.map(|version| version.to_string()),
            rdb_version: findings.version.map(Version::number),
            keys: findings.keys,
            functions: findings.functions,
            highest_database: findings.highest_db,
            seal: findings.checksum.map(|sum| Seal::new(dump, end, sum, verified_blocks)),
            fit: Fit::new(&findings.needs, findings.version, dump.path()),
            problem,
            intact_bytes: findings.verified_offset.filter(|_| stopped_reading),
        }
    }

    pub fn into_problem(self) -> Option<Problem> {
        self.problem
    }

    pub(crate) fn seal(&self) -> Option<&Seal> {
        self.seal.as_ref()
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    fn write_problem(&self, f: &mut fmt::Formatter<'_>, problem: &Problem) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Damaged => "DAMAGED",
            Verdict::Unsupported => "unsupported",
            _ => "unreadable",
        };
        writeln!(f, "{}: {verdict}: {}.", self.file, problem.message)?;
        if self.keys > 0 {
            writeln!(f, "Read before the problem showed: {}.", Counted(self.keys, "key"))?;
        }
        if let Some(intact) = self.intact_bytes {
            writeln!(f, "Block sums show that the first {} bytes are intact.", Count(intact))?;
        }
        writeln!(f, "{}.", problem.next_step)
    }

    fn write_sound(&self, f: &mut fmt::Formatter<'_>, seal: &Seal) -> fmt::Result {
        let format = self.format.as_deref().unwrap_or_default();
        let (keys, size) = (Counted(self.keys, "key"), Size(self.bytes));
        writeln!(f, "{}: OK: {keys} in {size}, format {format}.", self.file)?;
        writeln!(f, "Checksum: {seal}.")?;
        if let Some(trailer) = seal.trailer() {
            writeln!(f, "{trailer}")?;
        }
        write!(f, "{}", self.fit)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.problem, &self.seal) {
            (Some(problem), _) => self.write_problem(f, problem),
            (None, Some(seal)) => self.write_sound(f, seal),
            (None, None) => unreachable!("a dump without a problem was read to its end"),
        }
    }
}

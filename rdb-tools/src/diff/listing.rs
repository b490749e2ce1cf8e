//! Prints differences as they are found, and then their totals.

use std::fmt;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::ops::AddAssign;

use amber_cli::Align::{Left, Right};
use amber_cli::{Answer, Failure, Table};
use amber_rdb::Kind;
use amber_text::{Count, Counted, Escaped, Size};
use serde::Serialize;

use crate::as_text;
use crate::memory::Server;
use crate::prefixes::{Figures, Others, Prefix, Tree, walk};

const SHOWN_LEVELS: usize = 3;
const SHOWN_PER_PREFIX: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Added,
    Removed,
    Changed,
}

impl Change {
    pub(super) fn between(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Added,
            (_, false) => Self::Removed,
            _ => Self::Changed,
        }
    }

    fn sign(self) -> char {
        match self {
            Self::Added => '+',
            Self::Removed => '-',
            Self::Changed => '~',
        }
    }
}

#[derive(Serialize)]
pub(super) struct Difference {
    pub(super) change: Change,
    pub(super) database: u32,
    #[serde(rename = "type", serialize_with = "as_text")]
    pub(super) kind: Kind,
    pub(super) key: Escaped<Vec<u8>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) differs_in: Vec<&'static str>,
    #[serde(skip)]
    pub(super) growth: Growth,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Growth {
    added: u64,
    removed: u64,
    changed: u64,
    growth_bytes: i64,
    /// Growth and shrinkage both count here.
    #[serde(skip)]
    movement: u64,
}

impl Growth {
    pub(super) fn of(change: Change, bytes: i64) -> Self {
        Self {
            added: (change == Change::Added).into(),
            removed: (change == Change::Removed).into(),
            changed: (change == Change::Changed).into(),
            growth_bytes: bytes,
            movement: bytes.unsigned_abs() + 1,
        }
    }

    fn keys(self) -> u64 {
        self.added + self.removed + self.changed
    }
}

impl AddAssign for Growth {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.removed += other.removed;
        self.changed += other.changed;
        self.growth_bytes += other.growth_bytes;
        self.movement += other.movement;
    }
}

impl Figures for Growth {
    fn weight(&self) -> u64 {
        self.movement
    }
}

#[derive(Serialize)]
struct Library {
    change: Change,
    name: Escaped<Vec<u8>>,
}

pub(super) struct Listing {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    limit: u64,
    listed: u64,
    libraries: Vec<Library>,
    prefixes: Tree<Growth>,
}

impl Listing {
    pub(super) fn new(limit: u64, json: bool) -> Self {
        let out = BufWriter::new(io::stdout().lock());
        Self { out, json, limit, listed: 0, libraries: Vec::new(), prefixes: Tree::default() }
    }

    pub(super) fn add_library(&mut self, change: Change, name: Escaped<Vec<u8>>) {
        self.libraries.push(Library { change, name });
    }

    pub(super) fn add(&mut self, difference: &Difference) -> Result<(), Failure> {
        self.prefixes.add(&difference.key.0, difference.growth);
        if self.listed < self.limit {
            despite_closed_pipe(self.print(difference))?;
            self.listed += 1;
        }
        Ok(())
    }

    fn print(&mut self, difference: &Difference) -> io::Result<()> {
        if self.json {
            write!(self.out, "{}\n    ", if self.listed == 0 { "{\n  \"keys\": [" } else { "," })?;
            return Ok(serde_json::to_writer(&mut self.out, difference)?);
        }
        let Difference { change, database, kind, key, differs_in, .. } = difference;
        write!(self.out, "{} db {database}  {kind:6}  \"{key}\"", change.sign())?;
        match &differs_in[..] {
            [] => writeln!(self.out),
            parts => writeln!(self.out, "  ({})", parts.join(", ")),
        }
    }

    pub(super) fn finish(mut self, same: u64, server: Server) -> Result<Answer, Failure> {
        let mut all = self.prefixes.finish();
        all.prune(SHOWN_LEVELS, SHOWN_PER_PREFIX, 0);
        let totals = Totals {
            equal: all.figures.keys() == 0 && self.libraries.is_empty(),
            same,
            all: all.figures,
            not_listed: all.figures.keys() - self.listed,
            libraries: self.libraries,
            server,
            prefixes: all.within,
            other_prefixes: all.others,
        };
        let printed = if self.json {
            let head = if self.listed == 0 { "{\n  \"keys\": []," } else { "\n  ]," };
            // The totals go on in the object that the keys began.
            writeln!(self.out, "{head}{}", &serde_json::to_string_pretty(&totals)?[1..])
        } else {
            write!(self.out, "{totals}")
        };
        despite_closed_pipe(printed.and_then(|()| self.out.flush()))?;
        Ok(if totals.equal { Answer::Yes } else { Answer::No })
    }
}

/// The exit status gives the answer even if nobody reads on.
fn despite_closed_pipe(printed: io::Result<()>) -> Result<(), Failure> {
    match printed.map_err(Failure::output) {
        Err(Failure::PipeClosed) => Ok(()),
        other => other,
    }
}

#[derive(Serialize)]
struct Totals {
    equal: bool,
    same: u64,
    #[serde(flatten)]
    all: Growth,
    not_listed: u64,
    libraries: Vec<Library>,
    #[serde(serialize_with = "as_text")]
    server: Server,
    prefixes: Vec<Prefix<Growth>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    other_prefixes: Option<Others<Growth>>,
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.equal {
            return writeln!(f, "No difference in {}.", Counted(self.same, "key"));
        }
        if self.not_listed > 0 {
            writeln!(f, "… and {} more; raise --limit to list them", Count(self.not_listed))?;
        }
        for Library { change, name } in &self.libraries {
            writeln!(f, "{} function library \"{name}\"", change.sign())?;
        }
        let mut table = Table::new([
            ("added", Right),
            ("removed", Right),
            ("changed", Right),
            ("memory", Right),
            ("prefix", Left),
        ]);
        let mut add = |growth: Growth, name: String| {
            let sign = ["-", "", "+"][(growth.growth_bytes.signum() + 1) as usize];
            let memory = format!("{sign}{}", Size(growth.growth_bytes.unsigned_abs()));
            let [added, removed, changed] =
                [growth.added, growth.removed, growth.changed].map(Count);
            table.row([&added, &removed, &changed, &memory, &name]);
        };
        add(self.all, format!("(all, in {})", self.server));
        walk(&self.prefixes, self.other_prefixes.as_ref(), &mut |row| {
            add(row.figures, format!("{}{}", row.indent(), row.name));
        });
        writeln!(f, "\n{table}\nUnchanged: {}.", Counted(self.same, "key"))
    }
}

//! `rdb-tools prefixes`: memory by key prefix. The summary, `diff` and `report` use the same tree.

mod labels;
mod lasting;
mod prefix;
mod tree;

use std::fmt;
use std::ops::AddAssign;

use amber_cli::Align::{Left, Right};
use amber_cli::{Answer, Failure, Table, print_report};
use amber_convert::Filter;
use amber_rdb::Key;
use amber_text::{Count, Size};
use serde::Serialize;

pub(crate) use self::lasting::{LastingPrefix, lasting_prefixes};
pub(crate) use self::prefix::{Others, Prefix, walk};
pub(crate) use self::tree::{Figures, Tree};
use crate::memory::{Server, ServerChoice};
use crate::{Input, Tally, as_text};

/// Show memory by key prefix, as a tree with ids folded (user:*:cart)
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    /// Show at most this many levels
    #[arg(long, value_name = "N", default_value_t = 6)]
    depth: usize,
    /// Show at most this many prefixes under each
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    server: ServerChoice,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open()?;
        let mut estimator = self.server.estimator(&dump)?;
        let mut tree = Tree::default();
        estimator.survey(&dump, &self.filter, |key, footprint| {
            tree.add(key.header.name, Usage::of(key, footprint.bytes));
            Ok(())
        })?;
        let mut all = tree.finish();
        all.prune(self.depth, self.top, 0);
        print_report(&Report { server: estimator.server, all }, self.json)?;
        Ok(Answer::Yes)
    }
}

/// Keys and their memory, and how much of that never expires.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub(crate) struct Usage {
    #[serde(flatten)]
    pub(crate) all: Tally,
    pub(crate) without_ttl: Tally,
}

impl Usage {
    pub(crate) fn of(key: &Key<'_>, bytes: u64) -> Self {
        let all = Tally::one(bytes);
        Self { all, without_ttl: key.header.expires_at.map_or(all, |_| Tally::default()) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.all += other.all;
        self.without_ttl += other.without_ttl;
    }
}

impl Figures for Usage {
    fn weight(&self) -> u64 {
        self.all.bytes
    }

    fn is_notable_in(&self, whole: &Self) -> bool {
        self.all.is_notable_in(&whole.all) || self.without_ttl.is_notable_in(&whole.without_ttl)
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(serialize_with = "as_text")]
    server: Server,
    #[serde(flatten)]
    all: Prefix<Usage>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            ("keys", Right),
            ("memory", Right),
            ("share", Right),
            ("no TTL", Right),
            ("prefix", Left),
        ]);
        let total = self.all.figures.all.bytes.max(1) as f64;
        let mut add = |Usage { all, without_ttl }, exact: bool, name: String| {
            let at_least = if exact { "" } else { "≥" };
            table.row([
                &format!("{at_least}{}", Count(all.keys)),
                &format!("{at_least}{}", Size(all.bytes)),
                &format!("{:.1}%", 100.0 * all.bytes as f64 / total),
                &Count(without_ttl.keys),
                &name,
            ]);
        };
        add(self.all.figures, true, format!("(all, in {})", self.server));
        self.all
            .walk(&mut |row| add(row.figures, row.exact, format!("{}{}", row.indent(), row.name)));
        table.fmt(f)
    }
}

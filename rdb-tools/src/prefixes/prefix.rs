//! The finished tree, and the part of it that a report shows.

use std::fmt::{self, Display};

use amber_text::{Count, Escaped};
use serde::Serialize;

use super::tree::Figures;

#[derive(Debug, Serialize)]
pub(crate) struct Prefix<T> {
    /// It ends in a separator, or else is the pattern of whole keys.
    pub(crate) prefix: Escaped<Vec<u8>>,
    #[serde(flatten)]
    pub(crate) figures: T,
    /// If not, some of its keys may have been counted under a `*`.
    pub(crate) exact: bool,
    /// The heaviest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) within: Vec<Prefix<T>>,
    /// What `within` leaves out, unless that is empty. The two add up to `figures`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) others: Option<Others<T>>,
}

impl<T: Figures> Prefix<T> {
    /// Keeps `depth` levels, and in each the `count` heaviest of those that weigh at least `least`.
    pub(crate) fn prune(&mut self, depth: usize, count: usize, least: u64) {
        self.keep_heaviest(if depth == 0 { 0 } else { count }, least);
        self.within.iter_mut().for_each(|inner| inner.prune(depth - 1, count, least));
    }

    /// Prunes one level, and leaves those below it as they are.
    pub(crate) fn keep_heaviest(&mut self, count: usize, least: u64) {
        let heavy = self.within.partition_point(|inner| inner.figures.weight() >= least);
        let dropped = self.within.split_off(heavy.min(count));
        if !self.within.is_empty() && !dropped.is_empty() {
            self.others = Some(Others::of(dropped.iter().map(|inner| inner.figures)));
        }
    }

    /// Shows `visit` all that is within it.
    pub(crate) fn walk(&self, visit: &mut dyn FnMut(Row<'_, T>)) {
        walk(&self.within, self.others.as_ref(), visit);
    }
}

/// The sum of the rows that a list has no room for.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Others<T> {
    count: u64,
    #[serde(flatten)]
    pub(crate) figures: T,
}

impl<T: Figures> Others<T> {
    pub(crate) fn of(rows: impl Iterator<Item = T>) -> Self {
        let mut others = Self::default();
        for figures in rows {
            others.count += 1;
            others.figures += figures;
        }
        others
    }
}

impl<T> Display for Others<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({} more)", Count(self.count))
    }
}

/// A line of a table of prefixes.
pub(crate) struct Row<'a, T> {
    pub(crate) name: &'a dyn Display,
    pub(crate) depth: usize,
    pub(crate) figures: T,
    pub(crate) exact: bool,
}

impl<T> Row<'_, T> {
    pub(crate) fn indent(&self) -> String {
        "  ".repeat(self.depth)
    }
}

/// Shows `visit` each of `listed` with all that is within it, and then the `others`.
pub(crate) fn walk<T: Figures>(
    listed: &[Prefix<T>],
    others: Option<&Others<T>>,
    visit: &mut dyn FnMut(Row<'_, T>),
) {
    for outer in listed {
        let exact = outer.exact;
        visit(Row { name: &outer.prefix, depth: 0, figures: outer.figures, exact });
        outer
            .walk(&mut |row| visit(Row { depth: row.depth + 1, exact: exact && row.exact, ..row }));
    }
    if let Some(others) = others {
        visit(Row { name: others, depth: 0, figures: others.figures, exact: true });
    }
}

//! Paths: JSONPath in RedisJSON's dialect, with the operators and functions of Redis 8.10, and the
//! legacy syntax. The crates for RFC 9535 read and match otherwise, and bound no work.

mod budget;
mod evaluate;
mod functions;
mod operand;
mod parser;
mod patterns;
mod search;
mod syntax;

use budget::Budget;
pub use budget::PathError;
pub use operand::Item;
use patterns::Patterns;
use search::{Matches, Search};
use syntax::{Expr, Selector};

use super::{Json, Location, Step, Value};

/// The most bytes of a client's path.
const MAX_LEN: usize = 64 << 10;

pub struct Path {
    expr: Expr,
    is_legacy: bool,
    is_portable: bool,
}

impl Path {
    /// Whether `text` is in the syntax that does not begin with `$`, and names one value.
    pub fn is_legacy_text(text: &[u8]) -> bool {
        parser::is_legacy(text)
    }

    pub fn is_legacy(&self) -> bool {
        self.is_legacy
    }

    /// Whether every Redis 8 reads it as we do.
    pub fn is_portable(&self) -> bool {
        self.is_portable
    }

    /// Whether it computes values, as `$.a + 1` does, instead of naming places.
    pub fn is_computed(&self) -> bool {
        self.selectors().is_err()
    }

    pub fn is_root(&self) -> bool {
        self.selectors().is_ok_and(<[_]>::is_empty)
    }

    /// Whether it is only single names and indexes.
    pub fn is_static(&self) -> bool {
        self.selectors().is_ok_and(|selectors| selectors.iter().all(Selector::is_single))
    }

    pub fn ends_with_index(&self) -> bool {
        matches!(self.selectors(), Ok([.., Selector::Indexes(_)]))
    }

    fn selectors(&self) -> Result<&[Selector], PathError> {
        match &self.expr {
            Expr::Query { from_root: true, selectors } => Ok(selectors),
            _ => Err(PathError::Computed),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    First,
    All,
}

/// Runs the paths of one command, and bounds the work of them all.
pub struct Searcher {
    budget: Budget,
    patterns: Patterns,
}

impl Searcher {
    /// A replay is not limited, as what was logged was within the limits of its day.
    pub fn new(is_limited: bool) -> Self {
        Self { budget: Budget::new(is_limited), patterns: Patterns::default() }
    }

    pub fn parse(&self, text: &[u8]) -> Result<Path, PathError> {
        if self.budget.is_limited() && text.len() > MAX_LEN {
            return Err(PathError::TooLong);
        }
        let (expr, is_portable) = parser::parse(text)?;
        Ok(Path { expr, is_legacy: parser::is_legacy(text), is_portable })
    }

    /// The values that `path` names.
    pub fn select<'a>(
        &mut self,
        path: &'a Path,
        json: &'a Json,
        wanted: Wanted,
    ) -> Result<Vec<Value<'a>>, PathError> {
        let mut matches = Matches::new(wanted);
        self.search(json).walk(path.selectors()?, json.root(), &mut matches)?;
        Ok(matches.into_values())
    }

    /// The values that `path` names or computes. All that are computed are returned.
    pub fn read<'a>(
        &mut self,
        path: &'a Path,
        json: &'a Json,
        wanted: Wanted,
    ) -> Result<Vec<Item<'a>>, PathError> {
        if path.is_computed() {
            return Ok(self.search(json).evaluate(&path.expr, json.root())?.into_items());
        }
        Ok(self.select(path, json, wanted)?.into_iter().map(Item::from).collect())
    }

    /// The values that `path` names, each with its place.
    pub fn locate<'a>(
        &mut self,
        path: &'a Path,
        json: &'a Json,
    ) -> Result<Vec<(Location, Value<'a>)>, PathError> {
        self.locate_by(path.selectors()?, json)
    }

    /// Where the member would be that a static `path` ends with, if what would hold it exists.
    pub fn locate_new_member(
        &mut self,
        path: &Path,
        json: &Json,
    ) -> Result<Option<Location>, PathError> {
        let [to_parent @ .., Selector::Names(names)] = path.selectors()? else { return Ok(None) };
        let last = names.iter().map(|name| Step::Name(name));
        let parent = self.locate_by(to_parent, json)?.pop();
        Ok(parent.as_ref().map(|(parent, _)| parent.steps().chain(last).collect()))
    }

    /// Counts work that the command does with what it has found. A step is about one value.
    pub fn spend(&mut self, steps: usize) -> Result<(), PathError> {
        self.budget.spend(steps)
    }

    fn locate_by<'a>(
        &mut self,
        selectors: &'a [Selector],
        json: &'a Json,
    ) -> Result<Vec<(Location, Value<'a>)>, PathError> {
        let mut matches = Matches::located();
        self.search(json).walk(selectors, json.root(), &mut matches)?;
        Ok(matches.into_located())
    }

    fn search<'a>(&mut self, json: &'a Json) -> Search<'a, '_> {
        self.budget.begin_document(json.byte_len());
        Search { root: json.root(), budget: &mut self.budget, patterns: &mut self.patterns }
    }
}

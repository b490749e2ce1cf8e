//! Follows selectors through a document, depth first. Only filters recurse, so the stack that a
//! path takes does not depend on the document.

use std::iter::{Skip, StepBy, Take};
use std::slice;

use super::Wanted;
use super::budget::{Budget, PathError};
use super::patterns::Patterns;
use super::syntax::{Selector, Test};
use crate::types::json::small_bytes::SmallBytes;
use crate::types::json::{Children, Location, Step, Value};

/// What a query has found so far.
pub(super) struct Matches<'a> {
    values: Vec<Value<'a>>,
    wanted: Wanted,
    /// The place of each value, if that is asked for.
    locations: Option<Vec<Location>>,
    /// The way to the value at hand, if places are asked for.
    trail: Vec<Step<'a>>,
}

impl<'a> Matches<'a> {
    pub(super) fn new(wanted: Wanted) -> Self {
        Self { values: Vec::new(), wanted, locations: None, trail: Vec::new() }
    }

    pub(super) fn located() -> Self {
        Self { locations: Some(Vec::new()), ..Self::new(Wanted::All) }
    }

    pub(super) fn into_values(self) -> Vec<Value<'a>> {
        self.values
    }

    pub(super) fn into_located(self) -> Vec<(Location, Value<'a>)> {
        self.locations.unwrap_or_default().into_iter().zip(self.values).collect()
    }

    fn is_complete(&self) -> bool {
        self.wanted == Wanted::First && !self.values.is_empty()
    }

    /// Notes a step down from a value that is `depth` steps from the start.
    fn step(&mut self, depth: usize, step: Step<'a>) {
        if self.locations.is_some() {
            self.trail.truncate(depth);
            self.trail.push(step);
        }
    }

    fn add(&mut self, value: Value<'a>, budget: &mut Budget) -> Result<(), PathError> {
        budget.keep(1, self.values.len() + 1)?;
        self.values.push(value);
        if let Some(locations) = &mut self.locations {
            budget.spend(self.trail.iter().map(|step| 1 + step.name().len() / 16).sum())?;
            locations.push(self.trail.iter().copied().collect());
        }
        Ok(())
    }
}

/// A value of which a selector may pick further children.
struct Branch<'a> {
    parent: Value<'a>,
    /// The length of the trail to `parent`.
    depth: usize,
    candidates: Candidates<'a>,
    /// What is applied to each child that is picked.
    next: &'a [Selector],
}

enum Candidates<'a> {
    Names(slice::Iter<'a, SmallBytes>),
    Indexes(slice::Iter<'a, i64>),
    Slice(StepBy<Skip<Take<Children<'a>>>>),
    All(Children<'a>),
    Passing(Children<'a>, &'a Test),
}

/// One path on one document.
pub(super) struct Search<'a, 'b> {
    pub(super) root: Value<'a>,
    pub(super) budget: &'b mut Budget,
    pub(super) patterns: &'b mut Patterns,
}

impl<'a> Search<'a, '_> {
    /// Adds what `selectors` find from `start` on to `matches`.
    pub(super) fn walk(
        &mut self,
        selectors: &'a [Selector],
        start: Value<'a>,
        matches: &mut Matches<'a>,
    ) -> Result<(), PathError> {
        let mut branches = Vec::new();
        self.visit(selectors, start, &mut branches, matches)?;
        while let Some(branch) = branches.last_mut().filter(|_| !matches.is_complete()) {
            let Some((step, child)) = self.pick(branch)? else {
                branches.pop();
                continue;
            };
            matches.step(branch.depth, step);
            self.visit(branch.next, child, &mut branches, matches)?;
        }
        Ok(())
    }

    /// Goes on from `value` until there is a match, a dead end or a choice.
    fn visit(
        &mut self,
        mut selectors: &'a [Selector],
        mut value: Value<'a>,
        branches: &mut Vec<Branch<'a>>,
        matches: &mut Matches<'a>,
    ) -> Result<(), PathError> {
        while let [selector, rest @ ..] = selectors {
            self.count_scan(value)?;
            let depth = matches.trail.len();
            let candidates = candidates(selector, value);
            let mut branch = Branch { parent: value, depth, candidates, next: rest };
            if selector.is_single() {
                let Some((step, child)) = self.pick(&mut branch)? else { return Ok(()) };
                matches.step(depth, step);
                value = child;
            } else if let Selector::Descendants = selector {
                // The value itself comes first, and then the same happens to each child.
                branches.push(Branch { next: selectors, ..branch });
            } else {
                branches.push(branch);
                return Ok(());
            }
            selectors = rest;
        }
        matches.add(value, self.budget)
    }

    fn pick(
        &mut self,
        branch: &mut Branch<'a>,
    ) -> Result<Option<(Step<'a>, Value<'a>)>, PathError> {
        loop {
            let step = match &mut branch.candidates {
                Candidates::Names(names) => names.next().map(|name| Step::Name(name)),
                Candidates::Indexes(indexes) => {
                    let len = branch.parent.array_len().unwrap_or(0);
                    indexes.next().map(|&index| Step::Index(position(index, len)))
                }
                Candidates::Slice(children) => return Ok(children.next()),
                Candidates::All(children) => return Ok(children.next()),
                Candidates::Passing(children, test) => match children.next() {
                    Some((_, child)) if !self.holds(test, child)? => continue,
                    passed => return Ok(passed),
                },
            };
            let Some(step) = step else { return Ok(None) };
            self.count_scan(branch.parent)?;
            self.budget.spend(step.name().len() / 16)?;
            if let Some(child) = branch.parent.child(step) {
                return Ok(Some((step, child)));
            }
        }
    }

    /// A pass over the children of a packed value reads all of it.
    fn count_scan(&mut self, value: Value<'_>) -> Result<(), PathError> {
        self.budget.spend(1 + value.packed().map_or(0, <[u8]>::len) / 16)
    }
}

fn candidates<'a>(selector: &'a Selector, value: Value<'a>) -> Candidates<'a> {
    match selector {
        Selector::Names(names) => Candidates::Names(names.iter()),
        Selector::Indexes(indexes) => Candidates::Indexes(indexes.iter()),
        &Selector::Slice { start, end, step } => {
            let len = value.array_len().unwrap_or(0);
            let within = value.children().take(position(end, len)).skip(position(start, len));
            Candidates::Slice(within.step_by(step))
        }
        Selector::Children | Selector::Descendants => Candidates::All(value.children()),
        Selector::Filter(test) => Candidates::Passing(value.children(), test),
    }
}

/// A negative index counts from the end, and as in Redis stops at the first element.
fn position(index: i64, len: usize) -> usize {
    let distance = index.unsigned_abs() as usize;
    if index < 0 { len.saturating_sub(distance) } else { distance.min(len) }
}

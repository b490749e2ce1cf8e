//! The regular expressions of filters, in the syntax of the `regex` crate, which Redis uses too.
//!
//! This uses the engine under that crate, which tells what a pattern costs.

use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, HirKind};

use super::budget::{Budget, PathError};

const MAX_LEN: usize = 4096;
/// Patterns that come from the document may all differ.
const MAX_KEPT: usize = 32;
/// The engine gives up at this size, as it does in Redis.
const MAX_COMPILED_BYTES: usize = 10 << 20;

/// Those that a command has compiled. `None` for one that is not valid, and so matches nothing.
#[derive(Default)]
pub(super) struct Patterns(Vec<(Box<str>, Option<Compiled>)>);

struct Compiled {
    regex: Regex,
    width: usize,
}

impl Patterns {
    /// Whether `pattern` matches any part of `text`.
    pub(super) fn is_match(
        &mut self,
        pattern: &str,
        text: &str,
        budget: &mut Budget,
    ) -> Result<bool, PathError> {
        if budget.is_limited() && pattern.len() > MAX_LEN {
            return Err(PathError::PatternTooLong);
        }
        budget.spend(1 + pattern.len() / 64)?;
        let position = match self.0.iter().position(|(known, _)| **known == *pattern) {
            Some(position) => position,
            None => {
                self.0.truncate(MAX_KEPT - 1);
                self.0.push((pattern.into(), compile(pattern, budget)?));
                self.0.len() - 1
            }
        };
        let Some(Compiled { regex, width }) = &self.0[position].1 else { return Ok(false) };
        budget.spend(text.len().saturating_mul(*width) / 16)?;
        Ok(regex.is_match(text))
    }
}

fn compile(pattern: &str, budget: &mut Budget) -> Result<Option<Compiled>, PathError> {
    budget.spend(64 * pattern.len())?;
    let Ok(tree) = regex_syntax::parse(pattern) else { return Ok(None) };
    let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let regex = Regex::builder().configure(config).build_from_hir(&tree).ok();
    budget.spend(regex.as_ref().map_or(MAX_COMPILED_BYTES, Regex::memory_usage) / 8)?;
    Ok(regex.map(|regex| Compiled { regex, width: width(&tree) }))
}

/// How many places in the pattern a search can be at. At worst it tries each for every byte.
fn width(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => width(&group.sub),
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            width(&repeated.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(width).fold(0, usize::saturating_add)
        }
    }
}

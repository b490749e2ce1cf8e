//! Filters and computed paths. An operand of several values passes if any of them does.

use std::cmp::Ordering;

use super::Wanted;
use super::budget::{Budget, PathError};
use super::functions::{self, truncated};
use super::operand::Operand;
use super::search::{Matches, Search};
use super::syntax::{Comparison, Expr, Operator, Test};
use crate::types::json::cbor::Head;
use crate::types::json::node::Node;
use crate::types::json::{Content, Number, Value};

type Answer = Result<bool, PathError>;

impl<'a> Search<'a, '_> {
    /// `current` is what `@` stands for.
    pub(super) fn holds(&mut self, test: &'a Test, current: Value<'a>) -> Answer {
        self.budget.spend(1)?;
        match test {
            Test::Any(tests) => any(tests, |test| self.holds(test, current)),
            Test::All(tests) => Ok(!any(tests, |test| Ok(!self.holds(test, current)?))?),
            Test::Not(test) => Ok(!self.holds(test, current)?),
            Test::Exists(expr) => Ok(self.evaluate(expr, current)?.is_true()),
            Test::Compare(left, comparison, right) => {
                let left = self.evaluate(left, current)?;
                let right = self.evaluate(right, current)?;
                self.compare(&left, *comparison, &right)
            }
        }
    }

    pub(super) fn evaluate(
        &mut self,
        expr: &'a Expr,
        current: Value<'a>,
    ) -> Result<Operand<'a>, PathError> {
        self.budget.spend(1)?;
        match expr {
            Expr::Query { from_root, selectors } => {
                let start = if *from_root { self.root } else { current };
                let mut matches = Matches::new(Wanted::All);
                self.walk(selectors, start, &mut matches)?;
                Ok(Operand::of_matches(matches.into_values()))
            }
            Expr::Literal(node) => Ok(match node.value().head() {
                // It counts as made, so that a bare `false` does not pass.
                Head::Bool(value) => Operand::made(Node::bool(value)),
                _ => Operand::One(node.value().into()),
            }),
            Expr::Test(test) => Ok(Operand::made(Node::bool(self.holds(test, current)?))),
            Expr::Arithmetic(first, rest) => {
                let mut result = self.evaluate(first, current)?.as_number();
                for (operator, expr) in rest {
                    let operands = result.zip(self.evaluate(expr, current)?.as_number());
                    result = operands.and_then(|(left, right)| calculate(left, *operator, right));
                }
                Ok(Operand::number(result))
            }
            Expr::Call(None, _) => Ok(Operand::Nothing),
            Expr::Call(Some(function), arguments) => {
                let arguments = arguments.iter().map(|expr| self.evaluate(expr, current));
                let arguments = arguments.collect::<Result<_, _>>()?;
                functions::call(*function, arguments, self.budget, self.patterns)
            }
        }
    }

    fn compare(
        &mut self,
        left: &Operand<'_>,
        comparison: Comparison,
        right: &Operand<'_>,
    ) -> Answer {
        let opposite = match comparison {
            Comparison::NotEqual => Comparison::Equal,
            Comparison::NotIn => Comparison::In,
            Comparison::NoneOf => Comparison::AnyOf,
            Comparison::In => {
                return any(left.items(), |item| is_among(item.value(), right, self.budget));
            }
            Comparison::SubsetOf | Comparison::AnyOf => {
                return relate_sets(left, comparison, right, self.budget);
            }
            Comparison::Size | Comparison::Empty if matches!(left, Operand::List(_)) => {
                let len = left.items().len();
                return Ok(right.items().iter().any(|item| has_len(len, comparison, item.value())));
            }
            _ => {
                return any(left.items(), |left| {
                    any(right.items(), |right| self.relate(left.value(), comparison, right.value()))
                });
            }
        };
        Ok(!self.compare(left, opposite, right)?)
    }

    fn relate(&mut self, left: Value<'_>, comparison: Comparison, right: Value<'_>) -> Answer {
        let accepts = match comparison {
            Comparison::Less => Ordering::is_lt,
            Comparison::LessOrEqual => Ordering::is_le,
            Comparison::Greater => Ordering::is_gt,
            Comparison::GreaterOrEqual => Ordering::is_ge,
            Comparison::Matches => {
                self.budget.spend(1)?;
                let Some((text, pattern)) = left.as_str().zip(right.as_str()) else {
                    return Ok(false);
                };
                return self.patterns.is_match(pattern, text, self.budget);
            }
            Comparison::Size | Comparison::Empty => {
                let len = functions::length(left, self.budget)?;
                return Ok(len.is_some_and(|len| has_len(len, comparison, right)));
            }
            _ => return are_equal(left, right, self.budget),
        };
        self.budget.spend(cost_of_comparing(left, right))?;
        Ok(order(left, right).is_some_and(accepts))
    }
}

fn any<T>(items: impl IntoIterator<Item = T>, mut passes: impl FnMut(T) -> Answer) -> Answer {
    for item in items {
        if passes(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Containers have no order, and nor have values of different types.
fn order(left: Value<'_>, right: Value<'_>) -> Option<Ordering> {
    match (left.content(), right.content()) {
        (Content::Null, Content::Null) => Some(Ordering::Equal),
        (Content::Bool(left), Content::Bool(right)) => Some(left.cmp(&right)),
        (Content::Number(left), Content::Number(right)) => left.compare(right),
        (Content::String(left), Content::String(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

fn cost_of_comparing(left: Value<'_>, right: Value<'_>) -> usize {
    let is_container = left.children().len() > 0;
    1 + left.byte_len().min(right.byte_len()) / if is_container { 2 } else { 16 }
}

/// `1` equals `1.0`, though not inside a container.
fn are_equal(left: Value<'_>, right: Value<'_>, budget: &mut Budget) -> Answer {
    budget.spend(cost_of_comparing(left, right))?;
    Ok(order(left, right).map_or_else(|| left == right, Ordering::is_eq))
}

fn is_among(value: Value<'_>, set: &Operand<'_>, budget: &mut Budget) -> Answer {
    budget.spend(1)?;
    any(set.sequence(), |member| {
        budget.spend(member.packed().map_or(0, <[u8]>::len) / 16)?;
        are_equal(value, member, budget)
    })
}

/// For `subsetof` and `anyof`.
fn relate_sets(
    left: &Operand<'_>,
    comparison: Comparison,
    right: &Operand<'_>,
    budget: &mut Budget,
) -> Answer {
    // A subset has no element outside the other set.
    let seeks_outsider = comparison == Comparison::SubsetOf;
    let mut relate = |elements: &mut dyn Iterator<Item = Value<'_>>| {
        let is_sought = |element| Ok(is_among(element, right, budget)? != seeks_outsider);
        Ok(any(elements, is_sought)? != seeks_outsider)
    };
    if let Operand::List(_) = left {
        return relate(&mut left.sequence());
    }
    let values = left.items().iter().map(|item| item.value());
    any(values.filter(|value| value.array_len().is_some()), |array| relate(&mut array.elements()))
}

/// For `size` and `empty`.
fn has_len(len: usize, comparison: Comparison, wanted: Value<'_>) -> bool {
    match (comparison, wanted.content()) {
        (Comparison::Size, Content::Number(size)) => truncated(size) == Some(len as i64),
        (Comparison::Empty, Content::Bool(is_empty)) => is_empty == (len == 0),
        _ => false,
    }
}

/// Integers stay integers while they fit, except in a division.
fn calculate(left: Number, operator: Operator, right: Number) -> Option<Number> {
    if let (Number::Int(left), Number::Int(right)) = (left, right) {
        let exact = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Remainder => return left.checked_rem(right).map(Number::Int),
            Operator::Divide => None,
        };
        if let Some(exact) = exact {
            return Some(Number::Int(exact));
        }
    }
    let (left, right) = (left.as_f64(), right.as_f64());
    let result = match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    };
    result.is_finite().then_some(Number::Float(result))
}

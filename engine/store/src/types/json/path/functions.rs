//! The functions of paths. Wrong arguments give nothing, and are no error.

use super::budget::{Budget, PathError};
use super::operand::{Item, Operand};
use super::patterns::Patterns;
use super::syntax::Function;
use crate::types::json::array::Array;
use crate::types::json::node::Node;
use crate::types::json::{Content, Number, Value};

type Outcome<'a> = Result<Operand<'a>, PathError>;

pub(super) fn call<'a>(
    function: Function,
    mut arguments: Vec<Operand<'a>>,
    budget: &mut Budget,
    patterns: &mut Patterns,
) -> Outcome<'a> {
    let count = |count: usize| Operand::number(Some(Number::Int(count as i64)));
    Ok(match (function, &mut arguments[..]) {
        (Function::Count, [all]) | (Function::Length, [all @ Operand::List(_)]) => {
            count(all.items().len())
        }
        (Function::Length, [Operand::One(item)]) => {
            length(item.value(), budget)?.map_or(Operand::Nothing, count)
        }
        (Function::Value, [only]) if only.items().len() == 1 => {
            Operand::One(only.items()[0].clone())
        }
        (Function::Keys, [objects]) => keys(objects, budget)?,
        (Function::Match | Function::Search, [text, pattern]) => {
            let is_match = match as_str(text).zip(as_str(pattern)) {
                Some((text, pattern)) if function == Function::Match => {
                    patterns.is_match(&format!("^(?:{pattern})$"), text, budget)?
                }
                Some((text, pattern)) => patterns.is_match(pattern, text, budget)?,
                None => false,
            };
            Operand::made(Node::bool(is_match))
        }
        (Function::Concat, parts @ [_, ..]) => concat(parts, budget)?,
        (Function::Abs, [number]) => Operand::number(number.as_number().and_then(absolute)),
        (Function::Ceiling, [number]) => rounded(number, f64::ceil),
        (Function::Floor, [number]) => rounded(number, f64::floor),
        (Function::First, [sequence]) => element(sequence, Some(0), budget)?,
        (Function::Last, [sequence]) => element(sequence, Some(-1), budget)?,
        (Function::Index, [sequence, index]) => {
            element(sequence, index.as_number().and_then(truncated), budget)?
        }
        (
            Function::Min | Function::Max | Function::Sum | Function::Average | Function::Deviation,
            [numbers],
        ) => {
            budget.spend(numbers.sequence().count())?;
            Operand::number(aggregate(function, numbers).map(Number::Float))
        }
        (Function::Append, [sequence, last]) => {
            let take = |operand| std::mem::replace(operand, Operand::Nothing);
            append(take(sequence), take(last), budget)?
        }
        _ => Operand::Nothing,
    })
}

/// The characters of a string, or the children of a container.
pub(super) fn length(value: Value<'_>, budget: &mut Budget) -> Result<Option<usize>, PathError> {
    budget.spend(1)?;
    Ok(match value.content() {
        Content::String(text) => {
            budget.spend(text.len() / 64)?;
            Some(text.chars().count())
        }
        Content::Array(len) | Content::Object(len) => Some(len),
        _ => None,
    })
}

/// Without its fraction, if that fits an integer.
pub(super) fn truncated(number: Number) -> Option<i64> {
    number.as_whole().unwrap_or(number.as_f64() as i128).try_into().ok()
}

fn as_str<'a>(operand: &'a Operand<'_>) -> Option<&'a str> {
    operand.single()?.as_str()
}

fn absolute(number: Number) -> Option<Number> {
    match number {
        Number::Int(number) => number.checked_abs().map(Number::Int),
        _ => Some(Number::Float(number.as_f64().abs())),
    }
}

fn rounded<'a>(operand: &Operand<'_>, round: fn(f64) -> f64) -> Operand<'a> {
    let whole = operand.as_number().and_then(|number| match number {
        Number::Float(number) => truncated(Number::Float(round(number))),
        _ => truncated(number),
    });
    Operand::number(whole.map(Number::Int))
}

fn keys<'a>(objects: &Operand<'_>, budget: &mut Budget) -> Outcome<'a> {
    let mut names = Vec::new();
    let values = objects.items().iter().map(Item::value);
    for object in values.filter(|value| value.object_len().is_some()) {
        for (step, child) in object.children() {
            budget.keep(1, names.len() + 1)?;
            budget.spend((step.name().len() + child.packed().map_or(0, <[u8]>::len)) / 4)?;
            names.push(Item::made(Node::string(&String::from_utf8_lossy(step.name()))));
        }
    }
    let has_objects = matches!(objects, Operand::Matches(_))
        || objects.single().is_some_and(|value| value.object_len().is_some());
    Ok(if has_objects { Operand::List(names) } else { Operand::Nothing })
}

fn concat<'a>(parts: &[Operand<'_>], budget: &mut Budget) -> Outcome<'a> {
    let Some(parts) = parts.iter().map(as_str).collect::<Option<Vec<_>>>() else {
        return Ok(Operand::Nothing);
    };
    budget.spend(parts.iter().map(|part| part.len()).sum())?;
    Ok(Operand::made(Node::string(&parts.concat())))
}

/// A negative index counts from the end.
fn element<'a>(sequence: &Operand<'a>, index: Option<i64>, budget: &mut Budget) -> Outcome<'a> {
    let position = |len: usize| match index? {
        index @ 0.. => Some(index as usize),
        index => len.checked_sub(index.unsigned_abs() as usize),
    };
    let found = match sequence {
        Operand::One(array) => {
            budget.spend(array.value().packed().map_or(0, <[u8]>::len) / 16)?;
            array.value().array_len().and_then(position).and_then(|index| array.element(index))
        }
        _ => position(sequence.items().len()).and_then(|at| sequence.items().get(at).cloned()),
    };
    Ok(found.map_or(Operand::Nothing, Operand::One))
}

/// `None` unless there are only numbers, and at least one.
fn aggregate(function: Function, operand: &Operand<'_>) -> Option<f64> {
    let count = operand.sequence().try_fold(0, |count, value| value.as_number().map(|_| count + 1));
    let count = count.filter(|&count: &usize| count > 0)? as f64;
    let numbers = || operand.sequence().filter_map(Value::as_number).map(Number::as_f64);
    let sum: f64 = numbers().sum();
    let mean = sum / count;
    match function {
        Function::Min => numbers().reduce(f64::min),
        Function::Max => numbers().reduce(f64::max),
        Function::Sum => Some(sum),
        Function::Average => Some(mean),
        _ => Some((numbers().map(|number| (number - mean).powi(2)).sum::<f64>() / count).sqrt()),
    }
}

/// Several values are appended as one array.
fn append<'a>(sequence: Operand<'a>, last: Operand<'a>, budget: &mut Budget) -> Outcome<'a> {
    let last = match last {
        Operand::Nothing => return Ok(Operand::Nothing),
        Operand::One(item) => item,
        Operand::Matches(items) | Operand::List(items) => {
            budget.spend(items.iter().map(|item| item.value().byte_len()).sum())?;
            let copies = items.iter().map(|item| item.value().to_node());
            Item::made(Node::array(Array::plain(copies)))
        }
    };
    let len = sequence.sequence().count();
    budget.keep(len, len)?;
    let mut items = sequence.into_sequence();
    items.push(last);
    Ok(Operand::List(items))
}

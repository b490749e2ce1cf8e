//! `AROP`: one result from the values in a range. Arithmetic passes over what is no number.

use amber_rdb::{ArrayValue, Element};

use super::Span;
use crate::families::long_double::LongDouble;
use crate::families::prelude::*;

enum Operation<'a> {
    Numeric(fn(LongDouble, LongDouble) -> LongDouble),
    Bitwise(fn(i64, i64) -> i64),
    Match(&'a [u8]),
    Used,
}

pub(super) fn op(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let span = Span::parse(args[2], args[3])?;
    let operation = match (Keyword::new(args[4]).as_bytes(), &args[5..]) {
        (b"SUM", []) => Operation::Numeric(|sum, number| sum + number),
        (b"MIN", []) => Operation::Numeric(|min, number| if number < min { number } else { min }),
        (b"MAX", []) => Operation::Numeric(|max, number| if number > max { number } else { max }),
        (b"AND", []) => Operation::Bitwise(|a, b| a & b),
        (b"OR", []) => Operation::Bitwise(|a, b| a | b),
        (b"XOR", []) => Operation::Bitwise(|a, b| a ^ b),
        (b"USED", []) => Operation::Used,
        (b"MATCH", [wanted]) => Operation::Match(wanted),
        (b"MATCH", _) => return Err(Error::fixed("ERR MATCH requires a value argument")),
        (b"SUM" | b"MIN" | b"MAX" | b"AND" | b"OR" | b"XOR" | b"USED", _) => {
            return Err(Error::arity(cx.command.name));
        }
        _ => return Err(Error::fixed("ERR unknown operation")),
    };
    let values = span.values(cx.db.read_as(args[1])?).map(|(_, value)| value);
    match operation {
        Operation::Numeric(combine) => {
            let result = values.filter_map(number).reduce(combine);
            cx.reply.bulk_or_null(result.map(LongDouble::significant_text));
        }
        Operation::Bitwise(combine) => match values.filter_map(integer).reduce(combine) {
            Some(bits) => cx.reply.int(bits),
            None => cx.reply.null(),
        },
        Operation::Match(wanted) => {
            let wanted = Element::new(wanted);
            cx.reply.count(values.filter(|&value| value == wanted).count());
        }
        Operation::Used => cx.reply.count(values.count()),
    }
    Ok(())
}

/// Where Redis holds a text as a double, it computes with that, and not with the more exact text.
fn number(value: Element<'_>) -> Option<LongDouble> {
    match ArrayValue::of(value) {
        ArrayValue::Double(number) => Some(number.into()),
        ArrayValue::Element(Element::Int(number)) => Some(number.into()),
        ArrayValue::Element(Element::Bytes(text)) => LongDouble::parse(text),
    }
}

fn integer(value: Element<'_>) -> Option<i64> {
    value.as_int().or_else(|| number(value)?.whole_part())
}

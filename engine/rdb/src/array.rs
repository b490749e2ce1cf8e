//! The values in the slots of Redis 8.8's arrays.

use std::borrow::Cow;

use amber_resp::{FloatText, parse_f64};

use crate::{ArrayValue, Element};

/// The highest index, so that an array's length fits 64 bits.
pub const MAX_ARRAY_INDEX: u64 = u64::MAX - 1;

/// Redis holds a number in 62 bits, and anything that needs more as text.
const INTEGERS: std::ops::Range<i64> = -(1 << 61)..1 << 61;
const LOST_BITS: u64 = 0b11;
/// No double prints longer.
const LONGEST_DOUBLE: usize = 32;

impl<'a> ArrayValue<'a> {
    /// The form in which Redis holds and saves this text.
    pub fn of(element: Element<'a>) -> Self {
        match element {
            Element::Bytes(text) if let Some(number) = exact_double(text) => Self::Double(number),
            _ => Self::Element(element),
        }
    }

    /// What a client reads.
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Element(Element::Bytes(text)) => text.into(),
            Self::Element(number) => number.text().to_vec().into(),
            Self::Double(number) => text_of_double(number).into(),
        }
    }

    /// The integer, if it is saved as one.
    pub(crate) fn as_saved_integer(self) -> Option<i64> {
        let Self::Element(element) = self else { return None };
        element.as_int().filter(|number| INTEGERS.contains(number))
    }
}

/// The double that reads back as `text`, which has a point and no exponent.
fn exact_double(text: &[u8]) -> Option<f64> {
    let is_plain = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b'-');
    if text.len() > LONGEST_DOUBLE || !text.iter().all(is_plain) || !text.contains(&b'.') {
        return None;
    }
    parse_f64(text).map(shortened).filter(|&number| text_of_double(number) == text)
}

fn shortened(number: f64) -> f64 {
    f64::from_bits(number.to_bits() & !LOST_BITS)
}

fn text_of_double(number: f64) -> Vec<u8> {
    let mut text = FloatText::new(shortened(number)).to_vec();
    if text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-')) {
        text.extend_from_slice(b".0");
    }
    text
}

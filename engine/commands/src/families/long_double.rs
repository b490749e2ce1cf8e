//! The arithmetic of `INCRBYFLOAT`, `HINCRBYFLOAT` and `AROP`. Redis uses C's `long double`, which
//! on x86-64 has 80 bits, so that 0.1 + 0.2 prints as 0.3. This gives the same text on any machine.

use rustc_apfloat::ieee::{Double, X87DoubleExtended as Extended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use crate::Error;

/// Redis reads nothing of this length or more. The largest finite value has 4933 digits.
const TEXT_LIMIT: usize = 5 * 1024;
/// A sum is printed to this many decimal places, less trailing zeros.
const PLACES: u32 = 17;

/// NaN only as the sum of opposite infinities.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct LongDouble(Extended);

impl LongDouble {
    pub(super) const ZERO: Self = Self(Extended::ZERO);

    /// Reads a decimal, a hexadecimal float or an infinity. What is out of range is refused.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let (is_negative, magnitude) = match text {
            _ if text.len() >= TEXT_LIMIT => return None,
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let magnitude = parse_plain(magnitude).or_else(|| parse_any(magnitude))?;
        Some(Self(if is_negative { -magnitude } else { magnitude }))
    }

    pub(super) fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The least and the greatest finite number.
    pub(super) fn finite_range() -> [Self; 2] {
        [Self(-Extended::largest()), Self(Extended::largest())]
    }

    /// `None` if that is not finite.
    pub(super) fn minus(self, other: Self) -> Option<Self> {
        Some(Self((self.0 - other.0).value)).filter(|difference| difference.is_finite())
    }

    /// Of a finite number. It has no exponent.
    pub(super) fn text(self) -> String {
        format(self.0)
    }

    /// The text of the sum, which has no exponent.
    pub(super) fn plus(self, other: Self) -> Result<String, Error> {
        let sum = self + other;
        if !sum.is_finite() {
            return Err(Error::fixed("ERR increment would produce NaN or Infinity"));
        }
        Ok(sum.text())
    }

    /// Without its fraction, if it is within the range of 64 bits.
    pub(super) fn whole_part(self) -> Option<i64> {
        let range = Self::from(i64::MIN)..=Self::from(i64::MAX);
        range.contains(&self).then(|| self.0.to_i128(64).value as i64)
    }

    /// As C's `%.17Lg` prints it: 17 significant digits, with an exponent only where they need one.
    pub(super) fn significant_text(self) -> String {
        let sign = if self.0.is_negative() { "-" } else { "" };
        if self.0.is_nan() {
            return "nan".into();
        } else if self.0.is_infinite() {
            return format!("{sign}inf");
        } else if self.0.is_zero() {
            return format!("{sign}0");
        }
        let (digits, exponent) = significant_digits(self.0.abs());
        let is_plain = (-4..PLACES as i32).contains(&exponent);
        let point = if is_plain { exponent } else { 0 };
        let padded = "0".repeat(point.min(0).unsigned_abs() as usize) + &digits;
        let (whole, fraction) = padded.split_at(point.max(0) as usize + 1);
        let number = format!("{sign}{whole}.{fraction}");
        let number = number.trim_end_matches('0').trim_end_matches('.');
        if is_plain { number.into() } else { format!("{number}e{exponent:+03}") }
    }
}

impl std::ops::Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl From<i64> for LongDouble {
    fn from(number: i64) -> Self {
        Self(Extended::from_i128(number.into()).value)
    }
}

impl From<f64> for LongDouble {
    fn from(number: f64) -> Self {
        Self(Double::from_bits(number.to_bits().into()).convert(&mut false).value)
    }
}

/// The first 17 digits of a positive number, rounded to even, and the power of ten of the first.
fn significant_digits(value: Extended) -> (String, i32) {
    // The library rounds ties up, so it is asked for more.
    const ASKED: usize = 38;
    const DROPPED: u128 = 10_u128.pow(ASKED as u32 - PLACES);
    let text = format!("{value:.ASKED$}");
    let (number, exponent) = text.split_once('E').unwrap_or((&text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_start_matches('0');
    let exponent: i32 = exponent.parse().expect("the library prints a number");
    let exponent = exponent + digits.len() as i32 - fraction.len() as i32 - 1;

    let long: u128 = format!("{digits:0<ASKED$.ASKED$}").parse().expect("these are digits");
    let kept = long / DROPPED;
    let rounded = (kept + u128::from(long % DROPPED * 2 + kept % 2 > DROPPED)).to_string();
    let has_carried = rounded.len() > PLACES as usize;
    (rounded, exponent + i32::from(has_carried))
}

/// The quick way, for a few digits with or without a point.
fn parse_plain(text: &[u8]) -> Option<Extended> {
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    if whole.is_empty() || fraction.len() > PLACES as usize {
        return None;
    }
    let digits = whole.iter().chain(fraction).try_fold(0_u128, |number, &byte| {
        number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })?;
    // The quotient has at least 70 bits, so a remainder noted in the last one rounds it correctly.
    let shift = digits.leading_zeros().min(127);
    let (dividend, divisor) = (digits << shift, 10_u128.pow(fraction.len() as u32));
    let quotient = (dividend / divisor) | u128::from(dividend % divisor != 0);
    Some(Extended::from_u128(quotient).value.scalbn(-(shift as i32)))
}

fn parse_any(text: &[u8]) -> Option<Extended> {
    let mut text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    if text == "inf" || text == "infinity" {
        return Some(Extended::INFINITY);
    }
    // The library also takes a second sign, NaNs, and an exponent with no digits.
    let is_hex = text.starts_with("0x");
    if is_hex && !text.contains('p') {
        text.push_str("p0");
    }
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let is_decimal = || text.starts_with(is_numeral) && text.parse::<f64>().is_ok();
    if !(is_hex || is_decimal()) {
        return None;
    }
    let parsed = Extended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    let has_vanished = parsed.value.is_zero() && parsed.status.contains(Status::INEXACT);
    (parsed.value.is_finite() && !has_vanished).then_some(parsed.value)
}

fn format(value: Extended) -> String {
    const EXPONENT_BIAS: u32 = 16383;
    const SCALE: u128 = 10_u128.pow(PLACES);
    let bits = value.abs().to_bits();
    let (exponent, significand) = ((bits >> 64) as u32, u128::from(bits as u64));
    let Some(fraction_bits) = (EXPONENT_BIAS + 63).checked_sub(exponent) else {
        // A whole number. With this much room the library prints every digit of it.
        return format!("{value:TEXT_LIMIT$.TEXT_LIMIT$}");
    };
    // The product is below 2^121, so any longer shift gives zero too.
    let scaled = shift_to_nearest_even(significand * SCALE, fraction_bits.min(126));
    let sign = if value.is_negative() && scaled != 0 { "-" } else { "" };
    let (whole, fraction) = ((scaled / SCALE) as u64, (scaled % SCALE) as u64);
    let mut text = format!("{sign}{whole}.{fraction:0places$}", places = PLACES as usize);
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

fn shift_to_nearest_even(number: u128, shift: u32) -> u128 {
    let kept = number >> shift;
    let twice_dropped = (number - (kept << shift)) * 2;
    kept + u128::from(twice_dropped + (kept & 1) > 1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<LongDouble> {
        LongDouble::parse(text.as_bytes())
    }

    #[test]
    fn sums_print_as_redis_prints_them() {
        let cases = [
            ("0.1", "0.2", "0.3"),
            ("10.50", "0.1", "10.6"),
            ("5.0e3", "2.0E2", "5200"),
            ("1.", "-.5", "0.5"),
            ("-3", "+1", "-2"),
            ("0x1p3", "0x.8", "8.5"),
            ("-0", "-0", "0"),
            ("0", "-1e-18", "0"),
            ("0", "1e-17", "0.00000000000000001"),
            ("0", "1e-4940", "0"),
            ("18446744073709551614", "1", "18446744073709551615"),
            ("18446744073709551615", "2", "18446744073709551616"),
            ("0", "-1e25", "-10000000000000000000000000"),
            ("0", "0x1p130", "1361129467683753853853498429727072845824"),
        ];
        for (a, b, want) in cases {
            assert_eq!(parse(a).unwrap().plus(parse(b).unwrap()).unwrap(), want, "{a} + {b}");
        }
        for (a, b) in [("1", "inf"), ("Infinity", "-inf"), ("1e4932", "1e4932")] {
            assert!(parse(a).unwrap().plus(parse(b).unwrap()).is_err(), "{a} + {b}");
        }
    }

    #[test]
    fn what_is_no_number_or_out_of_range_is_refused() {
        let malformed =
            ["", ".", "-", "--1", " 1", "1 ", "1e", "1.2.3", "nan", "0x", "0x1p", "1\0"];
        let out_of_range = ["1e5000", "1e-5000", "1e99999999999999999999", "0x1p99999999999"];
        for text in malformed.into_iter().chain(out_of_range) {
            assert!(parse(text).is_none(), "{text:?}");
        }
    }

    #[test]
    fn the_quick_parser_agrees_with_the_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (whole, places) = (rng.u64(..) >> rng.u32(..64), rng.usize(1..=17));
            let text = format!("{whole}.{:0places$}", rng.u64(..10_u64.pow(places as u32)));
            assert_eq!(parse_plain(text.as_bytes()), parse_any(text.as_bytes()), "{text}");
        }
    }
}

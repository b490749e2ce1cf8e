//! Programs that hold all numbers as floats write a whole one as `1.0` or `1.7e+12`.

use std::borrow::Cow;

/// Those of the largest whole number that any field takes.
const MAX_DIGITS: usize = 20;

/// Spells every whole number in valid `json` as an integer. It works on the digits, so nothing is
/// rounded, and a field that takes a float gets the same value as before.
pub(super) fn as_integers(json: &str) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let mut changed = String::new();
    let mut copied = 0;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => at += len_of_string(&bytes[at..]),
            b'-' | b'0'..=b'9' => {
                let is_in_number = |byte: &&u8| byte.is_ascii_digit() || b".eE+-".contains(byte);
                at += bytes[at..].iter().take_while(is_in_number).count();
                if let Some(integer) = as_integer(&json[start..at]) {
                    changed.push_str(&json[copied..start]);
                    changed.push_str(&integer);
                    copied = at;
                }
            }
            _ => {}
        }
    }
    if copied == 0 { json.into() } else { (changed + &json[copied..]).into() }
}

/// From after its opening quote to after its closing one.
fn len_of_string(rest: &[u8]) -> usize {
    let mut len = 0;
    while let Some(&byte) = rest.get(len) {
        len += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    len
}

/// `None` if it is one already, or is not whole. `-0.0` stays too, as no integer has its sign.
fn as_integer(number: &str) -> Option<String> {
    if !number.contains(['.', 'e', 'E']) {
        return None;
    }
    let (sign, magnitude) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let up_to_last = digits.trim_end_matches('0');
    let significant = up_to_last.trim_start_matches('0');
    if significant.is_empty() {
        return sign.is_empty().then(|| "0".into());
    }
    let point = whole.len().checked_add_signed(exponent.parse().ok()?)?;
    let zeros = point.checked_sub(up_to_last.len())?;
    let fits = zeros <= MAX_DIGITS.checked_sub(significant.len())?;
    fits.then(|| format!("{sign}{significant}{}", "0".repeat(zeros)))
}

//! Spans and sizes as people type them.

use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Unit};

use crate::Size;

/// A length of time, typed as `500ms`, `26h` or `1d 12h`. A day is 24 hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub i64);

impl Millis {
    /// At least a millisecond, as a time-out of zero means none.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.max(1) as u64)
    }
}

impl FromStr for Millis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unit = (Unit::Millisecond, SpanRelativeTo::days_are_24_hours());
        match text.trim().parse::<Span>().and_then(|span| span.total(unit)) {
            Ok(millis @ 0.0..) => Ok(Self(millis as i64)),
            _ => Err("give a number and a unit: ms, s, m, h, d or w"),
        }
    }
}

/// As in Redis's configuration, `1k` is 1,000 and `1kb` is 1,024.
impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "give a whole number of bytes, or one with kb, mb or gb";
        let text = text.trim().to_ascii_lowercase();
        let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        let unit = match &text[digits.len()..] {
            "" | "b" => 1,
            "k" => 1_000,
            "m" => 1_000_000,
            "g" => 1_000_000_000,
            "kb" | "kib" => 1 << 10,
            "mb" | "mib" => 1 << 20,
            "gb" | "gib" => 1 << 30,
            _ => return Err(FORMS),
        };
        let number = digits.trim_end().parse::<u64>().ok();
        number.and_then(|number| number.checked_mul(unit)).map(Self).ok_or(FORMS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_units() {
        let sizes = ["12", "1k", "2 KiB", "1MB", "x", "99999999999gb"];
        let sizes = sizes.map(|text| text.parse().ok().map(|Size(bytes)| bytes));
        assert_eq!(sizes, [Some(12), Some(1000), Some(2048), Some(1 << 20), None, None]);
    }
}

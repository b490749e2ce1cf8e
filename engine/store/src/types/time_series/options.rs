//! What is chosen when a series is made.

use std::ops::RangeInclusive;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SeriesOptions {
    /// How far before the last sample a sample may lie, in milliseconds; 0 for no limit.
    pub retention: u64,
    /// The bytes of each new chunk.
    pub chunk_size: usize,
    pub encoding: Encoding,
    /// Some series that Redis made have none, and go by the server's.
    pub duplicate_policy: Option<DuplicatePolicy>,
    /// Under [`DuplicatePolicy::Last`], a sample within both of these of the last one is dropped.
    pub ignored_time: u64,
    pub ignored_difference: f64,
}

impl SeriesOptions {
    pub const CHUNK_SIZES: RangeInclusive<usize> = 48..=1 << 20;

    pub fn is_chunk_size(size: usize) -> bool {
        Self::CHUNK_SIZES.contains(&size) && size.is_multiple_of(8)
    }
}

/// Defines an enum whose variants have a name in commands and a number in dumps.
macro_rules! named_codes {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $code:literal $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $type {
            $($variant = $code,)*
        }

        impl $type {
            /// Each one with its name.
            pub const ALL: &[(&str, Self)] = &[$(($name, Self::$variant),)*];

            /// In lower case.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// In any case.
            pub fn named(word: &[u8]) -> Option<Self> {
                let is_named = |(name, _): &&(&str, Self)| word.eq_ignore_ascii_case(name.as_bytes());
                Self::ALL.iter().find(is_named).map(|&(_, found)| found)
            }

            pub(super) fn of_code(code: u64) -> Option<Self> {
                Self::ALL.iter().map(|&(_, known)| known).find(|&known| known as u64 == code)
            }
        }
    };
}

pub(super) use named_codes;

named_codes! {
    Encoding {
        Uncompressed = 1 "uncompressed",
        Compressed = 2 "compressed",
    }
}

named_codes! {
    /// What becomes of a second value for the same time.
    DuplicatePolicy {
        Block = 1 "block",
        Last = 2 "last",
        First = 3 "first",
        Min = 4 "min",
        Max = 5 "max",
        Sum = 6 "sum",
    }
}

impl DuplicatePolicy {
    /// The value to keep, or `None` if the new one is refused.
    pub(super) fn settle(self, old: f64, new: f64) -> Option<f64> {
        match self {
            Self::Block => None,
            Self::First => Some(if old.is_nan() { new } else { old }),
            Self::Last => Some(if new.is_nan() { old } else { new }),
            _ if old.is_nan() != new.is_nan() => None,
            Self::Min => Some(if old < new { old } else { new }),
            Self::Max => Some(if old > new { old } else { new }),
            Self::Sum => Some(old + new),
        }
    }
}

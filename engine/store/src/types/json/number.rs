//! Numbers, the types in which arrays store them, and the arithmetic of the commands.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use half::{bf16, f16};

/// `1` and `1.0` are distinct.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Int(i64),
    /// Above `i64::MAX`.
    Large(u64),
    Float(f64),
}

impl Number {
    pub(super) fn unsigned(number: u64) -> Self {
        number.try_into().map_or(Self::Large(number), Self::Int)
    }

    pub(super) fn whole(number: i128) -> Option<Self> {
        number.try_into().map(Self::Int).or_else(|_| number.try_into().map(Self::Large)).ok()
    }

    pub(super) fn as_whole(self) -> Option<i128> {
        match self {
            Self::Int(number) => Some(number.into()),
            Self::Large(number) => Some(number.into()),
            Self::Float(_) => None,
        }
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(number) => number as f64,
            Self::Large(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    /// By value, so that `1` equals `1.0`.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self.as_whole(), other.as_whole()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }
}

/// How an array of only integers, or of only floats, stores them. It shows in replies and in
/// arithmetic, so it is part of the data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ElementType {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

use ElementType::{Bf16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

impl ElementType {
    /// In the order in which they are preferred.
    pub const ALL: [Self; 12] = [I8, U8, I16, U16, I32, U32, I64, U64, F16, Bf16, F32, F64];

    /// The first that holds `number` exactly.
    pub(super) fn of(number: Number) -> Self {
        Self::ALL.into_iter().find(|kind| kind.holds(number)).unwrap_or(F64)
    }

    /// The type of an array of this type once it has taken `number`, if there is one.
    pub(super) fn widened_for(self, number: Number) -> Option<Self> {
        if self.holds(number) {
            return Some(self);
        }
        let other = Self::of(number);
        Self::ALL.into_iter().find(|wider| wider.covers(self) && wider.covers(other))
    }

    pub fn width(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    pub(super) fn holds(self, number: Number) -> bool {
        match (self.range(), number.as_whole()) {
            (Some(range), Some(whole)) => range.contains(&whole),
            (None, None) => self.round(number.as_f64()) == number.as_f64(),
            _ => false,
        }
    }

    /// The nearest float of this type, which may be infinite. The way through `f32` is Redis's,
    /// and gives the same on every processor, which `f16::from_f64` does not.
    pub(super) fn round(self, number: f64) -> f64 {
        match self {
            F16 => f16::from_f32(number as f32).to_f64(),
            Bf16 => bf16::from_f32(number as f32).to_f64(),
            F32 => f64::from(number as f32),
            _ => number,
        }
    }

    /// `bytes` are one little-endian element.
    pub(super) fn decode(self, bytes: &[u8]) -> Number {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(padded);
        match self {
            I8 => Number::Int((bits as i8).into()),
            I16 => Number::Int((bits as i16).into()),
            I32 => Number::Int((bits as i32).into()),
            I64 => Number::Int(bits.cast_signed()),
            U8 | U16 | U32 | U64 => Number::unsigned(bits),
            F16 => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Bf16 => Number::Float(bf16::from_bits(bits as u16).to_f64()),
            F32 => Number::Float(f32::from_bits(bits as u32).into()),
            F64 => Number::Float(f64::from_bits(bits)),
        }
    }

    /// The bytes of a number that this type holds.
    pub(super) fn encode(self, number: Number) -> impl Iterator<Item = u8> {
        let float = number.as_f64();
        let bits: u64 = match (self, number.as_whole()) {
            (_, Some(whole)) => whole as u64,
            (F16, None) => f16::from_f32(float as f32).to_bits().into(),
            (Bf16, None) => bf16::from_f32(float as f32).to_bits().into(),
            (F32, None) => (float as f32).to_bits().into(),
            (_, None) => float.to_bits(),
        };
        bits.to_le_bytes().into_iter().take(self.width())
    }

    /// `None` for a type of floats.
    fn range(self) -> Option<RangeInclusive<i128>> {
        let count = 1_i128 << (8 * self.width());
        match self {
            I8 | I16 | I32 | I64 => Some(-count / 2..=count / 2 - 1),
            U8 | U16 | U32 | U64 => Some(0..=count - 1),
            F16 | Bf16 | F32 | F64 => None,
        }
    }

    /// Whether it holds every number that `other` holds.
    fn covers(self, other: Self) -> bool {
        match (self.range(), other.range()) {
            (Some(own), Some(other)) => own.contains(other.start()) && own.contains(other.end()),
            (None, None) => self == other || self.width() > other.width(),
            _ => false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Multiply,
    Power,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("numeric overflow")]
    Overflow,
    #[error("result is not a number")]
    NotFinite,
}

impl Operation {
    /// `stored_as` is the type of the array that holds `left`. As in Redis, a result is rounded to
    /// it, and only in such an array does an integer above `i64::MAX` stay an integer.
    pub fn apply(
        self,
        left: Number,
        stored_as: Option<ElementType>,
        right: Number,
    ) -> Result<Number, NumberError> {
        let is_allowed = |number: &Number| stored_as.is_some() || matches!(number, Number::Int(_));
        let whole = |number: Number| number.as_whole().filter(|_| is_allowed(&number));
        if let (Some(left), Some(right)) = (whole(left), whole(right)) {
            let result = self.on_integers(left, right).and_then(Number::whole);
            return result.filter(is_allowed).ok_or(NumberError::Overflow);
        }
        let exact = self.on_floats(left.as_f64(), right.as_f64());
        let rounded = match stored_as {
            // Here Redis does not go through `f32`.
            Some(Bf16) => bf16::from_f64(exact).to_f64(),
            Some(kind) => kind.round(exact),
            None => exact,
        };
        let result = [rounded, exact].into_iter().find(|result| result.is_finite());
        result.map(Number::Float).ok_or(NumberError::NotFinite)
    }

    fn on_integers(self, left: i128, right: i128) -> Option<i128> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Multiply => left.checked_mul(right),
            Self::Power => left.checked_pow(right.try_into().ok()?),
        }
    }

    fn on_floats(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Multiply => left * right,
            Self::Power => left.powf(right),
        }
    }
}

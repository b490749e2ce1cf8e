//! The bits of a compressed chunk: each time as the change of its step, and each value as the bits
//! in which it differs from the one before.

use super::Sample;

/// How many bits hold a step's change, by the number of ones that come first.
const CHANGE_WIDTHS: [u32; 7] = [0, 5, 8, 11, 15, 32, 64];
const LEADING_WIDTH: u32 = 5;
const LENGTH_WIDTH: u32 = 6;

/// All that the next sample depends on. A reader and a writer go through the same states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Coder {
    pub(super) bits_used: u64,
    pub(super) time: u64,
    pub(super) step: u64,
    pub(super) value: u64,
    /// How many bits lie above and below the window in which values differ.
    pub(super) leading: u32,
    pub(super) trailing: u32,
}

/// A number, and how many of its lowest bits are written.
type Field = (u64, u32);

impl Coder {
    /// The first sample takes no bits.
    pub(super) fn after_first(Sample { time, value }: Sample) -> Self {
        Self { bits_used: 0, time, step: 0, value: value.to_bits(), leading: 32, trailing: 32 }
    }

    /// Tells whether the sample fitted. If not, nothing has changed.
    pub(super) fn write(&mut self, bytes: &mut [u8], sample: Sample) -> bool {
        let mut next = *self;
        let [time_kind, change] = next.encode_time(sample.time);
        let [value_kind, difference] = next.encode_value(sample.value.to_bits());
        let fields = [time_kind, change, value_kind, difference];
        let width: u32 = fields.iter().map(|&(_, width)| width).sum();
        if self.bits_used + u64::from(width) > bytes.len() as u64 * 8 {
            return false;
        }
        fields.into_iter().for_each(|field| next.put(bytes, field));
        *self = next;
        true
    }

    /// `None` if the bits end, or make no sense.
    pub(super) fn read(&mut self, bytes: &[u8]) -> Option<Sample> {
        let ones = (self.peek(bytes).trailing_ones() as usize).min(CHANGE_WIDTHS.len() - 1);
        self.take(bytes, time_kind(ones).1)?;
        let change = self.take(bytes, CHANGE_WIDTHS[ones])?;
        self.step = self.step.wrapping_add(sign_extended(change, CHANGE_WIDTHS[ones]));
        self.time = self.time.wrapping_add(self.step);
        if self.take(bytes, 1)? == 1 {
            if self.take(bytes, 1)? == 1 {
                self.leading = self.take(bytes, LEADING_WIDTH)? as u32;
                let length = self.take(bytes, LENGTH_WIDTH)? as u32 + 1;
                self.trailing = (64 - self.leading).checked_sub(length)?;
            }
            self.value ^= self.take(bytes, self.window())? << self.trailing;
        }
        Some(Sample { time: self.time, value: f64::from_bits(self.value) })
    }

    fn window(&self) -> u32 {
        64 - self.leading - self.trailing
    }

    fn encode_time(&mut self, time: u64) -> [Field; 2] {
        let step = time.wrapping_sub(self.time);
        let change = step.wrapping_sub(self.step);
        self.time = time;
        self.step = step;
        let fits = |&width: &u32| sign_extended(change, width) == change;
        let ones = CHANGE_WIDTHS.iter().position(fits).expect("64 bits hold any change");
        [time_kind(ones), (change, CHANGE_WIDTHS[ones])]
    }

    fn encode_value(&mut self, value: u64) -> [Field; 2] {
        const WINDOW_WIDTH: u32 = LEADING_WIDTH + LENGTH_WIDTH;
        let difference = value ^ self.value;
        self.value = value;
        if difference == 0 {
            return [(0, 1), (0, 0)];
        }
        let leading = difference.leading_zeros().min((1 << LEADING_WIDTH) - 1);
        let trailing = difference.trailing_zeros();
        let length = 64 - leading - trailing;
        let is_in_window = leading >= self.leading && trailing >= self.trailing;
        let kind = if is_in_window && self.window() < WINDOW_WIDTH + length {
            (0b01, 2)
        } else {
            self.leading = leading;
            self.trailing = trailing;
            let window = leading | ((length - 1) << LEADING_WIDTH);
            (u64::from(0b11 | (window << 2)), 2 + WINDOW_WIDTH)
        };
        [kind, (difference >> self.trailing, self.window())]
    }

    /// Also clears the rest of the last byte, where a loaded chunk may have anything.
    fn put(&mut self, bytes: &mut [u8], (number, width): Field) {
        let start = (self.bits_used / 8) as usize;
        let shift = (self.bits_used % 8) as u32;
        let kept = bytes.get(start).map_or(0, |&byte| lowest(byte.into(), shift));
        let joined = (u128::from(lowest(number, width)) << shift) | u128::from(kept);
        let len = (shift + width).div_ceil(8) as usize;
        bytes[start..][..len].copy_from_slice(&joined.to_le_bytes()[..len]);
        self.bits_used += u64::from(width);
    }

    /// The next 64 bits, with zeros beyond the end.
    #[inline]
    fn peek(&self, bytes: &[u8]) -> u64 {
        let rest = &bytes[(self.bits_used / 8) as usize..];
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        (u128::from_le_bytes(word) >> (self.bits_used % 8)) as u64
    }

    #[inline]
    fn take(&mut self, bytes: &[u8], width: u32) -> Option<u64> {
        let end = self.bits_used + u64::from(width);
        if end > bytes.len() as u64 * 8 {
            return None;
        }
        let number = lowest(self.peek(bytes), width);
        self.bits_used = end;
        Some(number)
    }
}

/// So many ones, and a zero unless no more could follow.
fn time_kind(ones: usize) -> Field {
    ((1 << ones) - 1, (ones + 1).min(CHANGE_WIDTHS.len() - 1) as u32)
}

fn lowest(number: u64, width: u32) -> u64 {
    number & u64::MAX.unbounded_shr(64 - width)
}

fn sign_extended(number: u64, width: u32) -> u64 {
    number.unbounded_shl(64 - width).cast_signed().unbounded_shr(64 - width).cast_unsigned()
}

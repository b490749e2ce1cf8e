//! LZF, the compression of a dump's strings.
//!
//! A control byte below 32 is followed by that many literal bytes, plus one. Any other is a copy:
//! its top 3 bits are the length less 2 (7: add the next byte), and its low 5 bits with the byte
//! that follows are the distance less 1.

use crate::Malformed;

const MAX_LITERALS: usize = 32;
const MIN_COPY: usize = 3;
const MAX_COPY: usize = 264;
const MAX_DISTANCE: usize = 8192;
/// The longest copy takes three bytes.
const MAX_EXPANSION: usize = MAX_COPY / 3;
/// Room past the output, so that short runs can be moved at a fixed size, without a call.
const SLACK: usize = 32;
const TABLE_BITS: u32 = 13;
/// Up to this length a repeat must have four bytes. One of three saves a byte at best, and in a
/// short string is mostly chance.
const SHORT_INPUT: usize = 1024;
/// The search takes longer steps after every so many places without a repeat.
const PATIENCE: usize = 8;

const BROKEN: Malformed = Malformed("a compressed string is broken");

/// Compresses strings one after another. The result does not depend on earlier ones.
#[derive(Default)]
pub struct Compressor {
    /// Where each hash of a few bytes was last seen, counting through all inputs so far. What is
    /// below `base` is stale, which spares clearing the table for every string.
    table: Vec<u32>,
    base: u32,
    output: Vec<u8>,
}

impl Compressor {
    /// `None` unless the result takes at most `limit` bytes.
    pub fn compress(&mut self, input: &[u8], limit: usize) -> Option<&[u8]> {
        let len = u32::try_from(input.len()).ok().filter(|&len| len < u32::MAX)?;
        if self.table.is_empty() || self.base.checked_add(len).is_none() {
            self.table = vec![0; 1 << TABLE_BITS];
            self.base = 1;
        }
        let table = self.table.first_chunk_mut().expect("the table was just made");
        let mask = if input.len() <= SHORT_INPUT { u32::MAX } else { u32::MAX >> 8 };
        let mut finder = Finder { table, base: self.base, input, mask };
        self.base += len;
        let output = &mut self.output;
        output.clear();

        let mut at = 0;
        while let Some((from, to)) = finder.next_repeat(at) {
            let longest = &input[to..input.len().min(to + MAX_COPY)];
            let len = MIN_COPY + common_prefix(&input[from + MIN_COPY..], &longest[MIN_COPY..]);
            push_literals(output, &input[at..], to - at);
            push_copy(output, len, to - from);
            if output.len() > limit {
                return None;
            }
            at = to + len;
            finder.note(at - 2);
            finder.note(at - 1);
        }
        let rest = &input[at..];
        if output.len() + rest.len() + rest.len().div_ceil(MAX_LITERALS) > limit {
            return None;
        }
        push_literals(output, rest, rest.len());
        Some(output)
    }
}

/// Finds what occurs twice in one input.
struct Finder<'a> {
    table: &'a mut [u32; 1 << TABLE_BITS],
    base: u32,
    input: &'a [u8],
    /// Which of the four bytes at a place must agree.
    mask: u32,
}

impl Finder<'_> {
    /// The earlier and the later place of the first repeat from `start` on.
    #[inline(always)]
    fn next_repeat(&mut self, start: usize) -> Option<(usize, usize)> {
        let (mut at, mut misses) = (start, 0);
        loop {
            let (word, seen) = self.note(at)?;
            // Asked first, as the processor can predict it: most slots are of earlier inputs.
            if let Some(from) = seen.checked_sub(self.base).map(|from| from as usize)
                && self.word_at(from) == Some(word)
                && at - from <= MAX_DISTANCE
            {
                return Some((from, at));
            }
            // The longer nothing matches, the faster we pass over it.
            at += 1 + (misses / PATIENCE).min(15);
            misses += 1;
        }
    }

    /// Enters a place in the table. Returns its bytes, and what their slot held before.
    #[inline(always)]
    fn note(&mut self, at: usize) -> Option<(u32, u32)> {
        let word = self.word_at(at)?;
        Some((word, std::mem::replace(&mut self.table[slot(word)], self.base + at as u32)))
    }

    #[inline(always)]
    fn word_at(&self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.input.get(at..at + 4)?.first_chunk()?) & self.mask)
    }
}

#[inline(always)]
fn slot(word: u32) -> usize {
    (word.wrapping_mul(0x9E37_79B1) >> (32 - TABLE_BITS)) as usize
}

#[inline(always)]
fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let mut len = 0;
    for (left, right) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        let difference = u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right);
        if difference != 0 {
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
    let rest = left[len..].iter().zip(&right[len..]);
    len + rest.take_while(|(left, right)| left == right).count()
}

/// Appends the first `len` bytes of `input`.
#[inline(always)]
fn push_literals(output: &mut Vec<u8>, input: &[u8], len: usize) {
    // A fixed size is moved without a call, and an empty run is dropped without a branch.
    if let (Some(wide), ..=MAX_LITERALS) = (input.first_chunk::<MAX_LITERALS>(), len) {
        let end = output.len() + len + usize::from(len > 0);
        output.push((len as u8).wrapping_sub(1));
        output.extend_from_slice(wide);
        return output.truncate(end);
    }
    for run in input[..len].chunks(MAX_LITERALS) {
        output.push(run.len() as u8 - 1);
        output.extend_from_slice(run);
    }
}

#[inline(always)]
fn push_copy(output: &mut Vec<u8>, len: usize, distance: usize) {
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    let (is_long, start) = (len >= 9, output.len());
    let control = ((len - 2).min(7) as u8) << 5 | high;
    let second = if is_long { (len - 9) as u8 } else { low };
    output.extend_from_slice(&[control, second, low]);
    output.truncate(start + 2 + usize::from(is_long));
}

/// Decompresses `input`, which must give exactly `len` bytes, into `buffer[start..start + len]`.
/// The buffer grows as needed, and what follows that range is overwritten.
pub fn decompress(
    input: &[u8],
    len: usize,
    buffer: &mut Vec<u8>,
    start: usize,
) -> Result<(), Malformed> {
    // A length that cannot be true gets no memory, and one that is far-fetched is tested first.
    if len / MAX_EXPANSION > input.len() || (len > 1 << 20 && measure(input) != Some(len)) {
        return Err(BROKEN);
    }
    let end = start + len + SLACK;
    if buffer.len() < end {
        buffer.resize(end, 0);
    }
    expand(input, &mut buffer[start..end]).ok_or(BROKEN)
}

/// The length that `input` would give.
pub(crate) fn measure(mut input: &[u8]) -> Option<usize> {
    let mut len = 0;
    while let Some(&control) = input.first() {
        let control = usize::from(control);
        let (taken, given) = match control >> 5 {
            0 => (control + 2, control + 1),
            7 => (3, 9 + usize::from(*input.get(1)?)),
            short => (2, short + 2),
        };
        input = input.get(taken..)?;
        len += given;
    }
    Some(len)
}

/// Fills all of `output` but its slack.
#[inline]
fn expand(mut input: &[u8], output: &mut [u8]) -> Option<()> {
    let len = output.len() - SLACK;
    let mut at = 0;
    while let Some((&control, rest)) = input.split_first() {
        let control = usize::from(control);
        if control < MAX_LITERALS {
            let run = control + 1;
            if at + run > len {
                return None;
            }
            match rest.first_chunk::<MAX_LITERALS>() {
                Some(wide) => output[at..at + MAX_LITERALS].copy_from_slice(wide),
                None => copy_exactly(&mut output[at..at + run], rest.get(..run)?),
            }
            input = &rest[run..];
            at += run;
            continue;
        }
        let (run, low, rest) = match (control >> 5, rest) {
            (7, [more, low, rest @ ..]) => (9 + usize::from(*more), low, rest),
            (short @ ..7, [low, rest @ ..]) => (short + 2, low, rest),
            _ => return None,
        };
        let from = at.checked_sub(((control & 0x1F) << 8 | usize::from(*low)) + 1)?;
        if at + run > len {
            return None;
        }
        repeat(output, from, at, run);
        input = rest;
        at += run;
    }
    (at == len).then_some(())
}

/// Kept out of line, or the compiler would make one call of this and the copy at a fixed size.
#[inline(never)]
fn copy_exactly(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

/// Copies `run` bytes forwards; where the two ranges overlap, the bytes repeat.
#[inline(always)]
fn repeat(output: &mut [u8], mut from: usize, mut to: usize, run: usize) {
    const STEP: usize = 16;
    let end = to + run;
    while to < end {
        output.copy_within(from..from + STEP, to);
        // A pattern shorter than a step is now there twice, and the next step copies both.
        let distance = to - from;
        from += if distance < STEP { 0 } else { STEP };
        to += distance.min(STEP);
    }
}

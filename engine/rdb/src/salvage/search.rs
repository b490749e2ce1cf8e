//! Finding where records begin again after a fault. A dump has no marks between its records, so a
//! place counts only if a chain of records follows it, of which the first looks like the others.

use std::ops::Range;

use super::names::Names;
use super::records::{Records, Step, What};
use crate::Version;
use crate::format::{FOOTER_LEN, opcode, prefix};

/// A chain of this many records is beyond chance.
const CHAIN: usize = 32;
/// What is asked of a chain that runs into further damage.
const SHORT_CHAIN: usize = 3;
/// A sector. Servers compress a value that has so many zeros in a row.
const MIN_HOLE: usize = 512;
/// The year 2527.
const LATEST_EXPIRY: i64 = 1 << 44;
/// What `redis-cli --rdb -` leaves after a dump.
const STREAM_MARK_LEN: usize = 40;

/// The parts of values that a search may read, at the start and for each byte, so that it is linear.
const BASIC_WORK: u64 = 16 << 20;
const WORK_PER_BYTE: u64 = 16;

pub(super) struct Search<'a> {
    pub(super) records: Records<'a>,
    /// The long runs of zeros.
    holes: Vec<Range<usize>>,
    /// Where the zeros at the end begin, if the bytes end with the file.
    content_end: Option<usize>,
    allowance: u64,
}

/// Where reading goes on.
pub(super) struct Found {
    pub(super) chain: Vec<Step>,
    /// A key just before the chain that is like no other, and so may be part of a value.
    pub(super) stranger: Option<usize>,
}

impl<'a> Search<'a> {
    pub(super) fn new(records: Records<'a>, seek_holes: bool, ends_file: bool) -> Self {
        let bytes = records.bytes;
        let holes = if seek_holes { holes(bytes) } else { Vec::new() };
        let content_end = || bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Self { records, holes, content_end: ends_file.then(content_end), allowance: BASIC_WORK }
    }

    /// The first hole that ends after `offset`.
    pub(super) fn hole_from(&self, offset: usize) -> Option<Range<usize>> {
        self.holes.get(self.holes.partition_point(|hole| hole.end <= offset)).cloned()
    }

    pub(super) fn touches_hole(&self, step: &Step) -> bool {
        self.hole_from(step.start).is_some_and(|hole| hole.start < step.end)
    }

    /// Whether the end mark at `offset` is the dump's own.
    pub(super) fn is_the_end(&self, offset: usize) -> bool {
        let rest = self.records.bytes.get(offset + FOOTER_LEN..).unwrap_or_default();
        let log_follows = matches!(rest, [b'*', b'1'..=b'9', b'\r', b'\n', b'$', ..])
            || rest.starts_with(b"#TS:");
        self.content_end.is_some_and(|end| {
            offset + FOOTER_LEN >= end || rest.len() == STREAM_MARK_LEN || log_follows
        })
    }

    pub(super) fn next_chain(&mut self, from: usize, names: &Names) -> Option<Found> {
        let (mut at, mut stranger) = (from, None::<Step>);
        while at < self.records.bytes.len() {
            self.allowance += WORK_PER_BYTE;
            if let Some(hole) = self.hole_from(at).filter(|hole| hole.start <= at) {
                at = hole.end;
                continue;
            }
            let after = stranger.filter(|step| step.end == at).map(|step| step.start);
            if (after.is_some()
                || may_begin_record(&self.records.bytes[at..], self.records.dialect.version))
                && let Some(chain) = self.chain(at, names)
            {
                if after.is_some() || begins_like_the_rest(&chain, names) {
                    return Some(Found { chain, stranger: after });
                }
                let is_first = stranger.is_none_or(|step| step.end <= at);
                if is_first && chain[0].shape().is_some_and(|shape| shape.is_text) {
                    stranger = Some(chain[0]);
                }
            }
            at += 1;
        }
        None
    }

    /// The records from `start` on, if they are too many or too usual to be chance. Never empty.
    pub(super) fn chain(&mut self, start: usize, names: &Names) -> Option<Vec<Step>> {
        let (mut chain, mut at) = (Vec::new(), start);
        let is_whole = loop {
            if chain.len() == CHAIN {
                break true;
            }
            if at == self.records.bytes.len() {
                break self.content_end.is_none();
            }
            let Ok(step) = self.records.probe(at, &mut self.allowance) else { break false };
            match step.what {
                What::End if self.is_the_end(at) => {
                    chain.push(step);
                    break true;
                }
                What::End | What::Key { is_empty: true, .. } => break false,
                _ if self.touches_hole(&step) => break false,
                _ => chain.push(step),
            }
            at = step.end;
        };
        let shapes = || chain.iter().filter_map(Step::shape);
        let known = shapes().take_while(|&shape| shape.is_text && names.knows(shape)).count();
        let texts = shapes().take_while(|shape| shape.is_text).count();
        let is_usual = known >= 2 || texts >= SHORT_CHAIN || shapes().count() >= CHAIN / 2;
        (!chain.is_empty() && (is_whole || is_usual)).then_some(chain)
    }
}

/// A quick test, which also keeps a false length from being read as a huge name.
fn may_begin_record(bytes: &[u8], version: Version) -> bool {
    match *bytes {
        [opcode::EXPIRY_MS, a, b, c, d, e, f, g, h, ..] => {
            (1..LATEST_EXPIRY).contains(&i64::from_le_bytes([a, b, c, d, e, f, g, h]))
        }
        [opcode::FREQUENCY, _, ref key @ ..] => may_begin_key(key, version),
        [opcode::IDLE, 0x00..0x40, ref key @ ..]
        | [opcode::IDLE, 0x40..0x80, _, ref key @ ..]
        | [opcode::IDLE, prefix::LENGTH_32, _, _, _, _, ref key @ ..] => {
            may_begin_key(key, version)
        }
        [opcode::SELECT_DB | opcode::FUNCTION, ..] => true,
        _ => may_begin_key(bytes, version),
    }
}

/// A type, and a name of 1 to 1023 bytes, a number or a compressed name.
fn may_begin_key(bytes: &[u8], version: Version) -> bool {
    let unmarked =
        bytes.strip_prefix(&[opcode::NEVER_EVICT]).filter(|_| version.has_redis_8_12_types());
    matches!(
        *unmarked.unwrap_or(bytes),
        [value_type, 0x01..0x44 | prefix::INT_8..=prefix::LZF, ..] if value_type <= version.last_type()
    )
}

fn begins_like_the_rest(chain: &[Step], names: &Names) -> bool {
    match chain[0].what {
        What::Key { shape, .. } => {
            names.knows(shape) || chain[1..].iter().any(|step| step.shape() == Some(shape))
        }
        What::SelectDb(_) => matches!(chain.get(1), Some(Step { what: What::SizeHint(_), .. })),
        What::Function => true,
        _ => false,
    }
}

fn holes(bytes: &[u8]) -> Vec<Range<usize>> {
    let finder = memchr::memmem::Finder::new(&[0; MIN_HOLE]);
    let (mut holes, mut at) = (Vec::new(), 0);
    while let Some(start) = finder.find(&bytes[at..]).map(|found| at + found) {
        at = start + bytes[start..].iter().take_while(|&&byte| byte == 0).count();
        holes.push(start..at);
    }
    holes
}

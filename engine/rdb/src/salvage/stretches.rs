//! Dividing a file by what its checksums say, and undoing a flipped bit where a block sum finds it.

use std::borrow::Cow;

use memchr::memmem;

use crate::block_sum::{BlockSum, RECORD_LEN, RECORD_START};
use crate::{Checksum, Reader, crc64};

/// A block is copied to be mended, so a larger one is not.
const MAX_MENDED: usize = 256 << 20;
/// Our dumps name their writer in this many bytes.
const WRITER_FIELD_END: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    Verified,
    Mended {
        byte: u64,
    },
    /// It can be read to its end, and has no checksum.
    Unsummed,
    BadBlock,
    /// Only the whole file has a checksum, and that is wrong or lost.
    BadFile,
}

impl Proof {
    pub(super) fn is_damaged(self) -> bool {
        matches!(self, Self::BadBlock | Self::BadFile)
    }
}

/// Whole records. It starts with the file's header or with a block sum.
#[derive(Clone)]
pub(super) struct Stretch<'a> {
    pub(super) offset: u64,
    pub(super) bytes: Cow<'a, [u8]>,
    pub(super) proof: Proof,
    pub(super) sum: Option<BlockSum>,
}

impl Stretch<'_> {
    pub(super) fn is_unverified(&self) -> bool {
        self.proof.is_damaged() || self.proof == Proof::Unsummed
    }
}

/// A place, and the checksum of all that is before it.
#[derive(Clone, Copy)]
struct Anchor {
    offset: usize,
    crc: u64,
}

/// Never empty.
pub(super) fn divide(file: &[u8]) -> Vec<Stretch<'_>> {
    let whole = |bytes, proof| vec![Stretch::new(0, Cow::Borrowed(bytes), proof)];
    match read_to_end(file) {
        Some((len, Checksum::Verified(_))) => return whole(&file[..len], Proof::Verified),
        Some((len, _)) => return whole(&file[..len], Proof::Unsummed),
        None => {}
    }
    let sums = memmem::find_iter(file, RECORD_START).filter_map(|at| BlockSum::at(file, at as u64));
    let mut anchors = vec![Anchor { offset: 0, crc: 0 }];
    anchors.extend(sums.map(|sum| Anchor { offset: sum.offset as usize, crc: sum.crc }));
    let start = &file[..file.len().min(WRITER_FIELD_END)];
    if anchors.len() == 1 && memmem::find(start, b"amberkv-ver").is_none() {
        return whole(file, Proof::BadFile);
    }
    // Bytes that end with their own checksum sum to zero.
    anchors.push(Anchor { offset: file.len(), crc: 0 });

    let (mut stretches, mut index) = (Vec::<Stretch>::new(), 0);
    while let [from, to, beyond @ ..] = &anchors[index..] {
        // If the flip is in the next sum itself, the one after it tells.
        let (stretch, passed) = (prove(file, *from, *to).map(|stretch| (stretch, 1)))
            .or_else(|| Some((prove(file, *from, *beyond.first()?)?, 2)))
            .unwrap_or_else(|| {
                let bytes = Cow::Borrowed(&file[from.offset..to.offset]);
                (Stretch::new(from.offset, bytes, Proof::BadBlock), 1)
            });
        index += passed;
        stretches.push(stretch);
    }
    stretches
}

impl<'a> Stretch<'a> {
    fn new(offset: usize, bytes: Cow<'a, [u8]>, proof: Proof) -> Self {
        let record = bytes.get(..RECORD_LEN).and_then(|record| record.strip_prefix(RECORD_START));
        Self { offset: offset as u64, sum: record.and_then(BlockSum::parse), bytes, proof }
    }
}

fn read_to_end(file: &[u8]) -> Option<(usize, Checksum)> {
    let mut reader = Reader::new(file).ok()?;
    while reader.next_record().ok()?.is_some() {}
    Some((reader.offset() as usize, reader.checksum()?))
}

fn prove(file: &[u8], from: Anchor, to: Anchor) -> Option<Stretch<'_>> {
    let bytes = &file[from.offset..to.offset];
    let difference = crc64::update(from.crc, bytes) ^ to.crc;
    if difference == 0 {
        return Some(Stretch::new(from.offset, Cow::Borrowed(bytes), Proof::Verified));
    }
    let bit =
        (bytes.len() <= MAX_MENDED).then(|| crc64::flipped_bit(difference, bytes.len()))??;
    let mut mended = bytes.to_vec();
    mended[bit / 8] ^= 1 << (bit % 8);
    let proof = Proof::Mended { byte: (from.offset + bit / 8) as u64 };
    Some(Stretch::new(from.offset, Cow::Owned(mended), proof))
}

//! What the probabilistic types share: large blocks of zeros, and copying such blocks in chunks.

use std::io::Write;

use amber_rdb::{ModuleId, ModuleItem, ValueWriter, WriteError};

use crate::ValueKind;

const MAX_CHUNK_LEN: usize = 16 << 20;

/// `None` for more than `room` bytes, or than the system will give.
pub(super) fn zeros<T: Clone + Default>(len: u64, room: u64) -> Option<Box<[T]>> {
    len.checked_mul(size_of::<T>() as u64).filter(|&bytes| bytes <= room)?;
    let len = usize::try_from(len).ok()?;
    // `vec!` leaves fresh pages untouched, but aborts if there are none: so ask first.
    Vec::<T>::new().try_reserve_exact(len).ok()?;
    Some(vec![T::default(); len].into())
}

/// `None` unless `bytes` are whole cells.
pub(super) fn cells<const N: usize>(bytes: &[u8]) -> Option<Box<[[u8; N]]>> {
    let (cells, rest) = bytes.as_chunks();
    rest.is_empty().then(|| cells.into())
}

/// The next field of a packed header.
pub(super) fn take<const N: usize>(fields: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = fields.split_first_chunk()?;
    *fields = rest;
    Some(*field)
}

/// The block that `offset` falls in, if they lay end to end, and how far into it.
pub(super) fn locate<B: AsRef<[u8]>>(
    blocks: impl IntoIterator<Item = B>,
    mut offset: usize,
) -> Option<(B, usize)> {
    for block in blocks {
        match offset.checked_sub(block.as_ref().len()) {
            Some(rest) => offset = rest,
            None => return Some((block, offset)),
        }
    }
    None
}

/// The chunk that begins at `offset`, which spans no two blocks; `None` past the end.
pub(super) fn chunk<'a>(blocks: impl Iterator<Item = &'a [u8]>, offset: usize) -> Option<&'a [u8]> {
    let (block, start) = locate(blocks, offset)?;
    block[start..].chunks(MAX_CHUNK_LEN).next()
}

pub(super) fn save<'a, W: Write>(
    writer: ValueWriter<'_, W>,
    kind: ValueKind,
    encoding: u16,
    items: impl IntoIterator<Item = ModuleItem<'a>>,
) -> Result<(), WriteError> {
    writer.module(ModuleId::new(kind.name(), encoding).expect("the name is valid"), items)
}

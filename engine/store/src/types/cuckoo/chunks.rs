//! A filter in pieces, as `CF.SCANDUMP` gives and `CF.LOADCHUNK` takes it: a header of packed
//! little-endian fields, then the bytes of all tables, in chunks that span no two of them.

use super::{Cuckoo, CuckooError, CuckooParts, MAX_TABLES};
use crate::types::sketch;

impl Cuckoo {
    pub fn header(&self) -> Vec<u8> {
        let CuckooParts { tables, items, deletes, bucket_size, max_iterations, expansion } =
            &*self.0;
        let counts = [*items, self.buckets(), *deletes, tables.len() as u64].map(u64::to_le_bytes);
        let options = [(*bucket_size).into(), *max_iterations, *expansion].map(u16::to_le_bytes);
        [counts.as_flattened(), options.as_flattened()].concat()
    }

    /// A filter with every slot free.
    pub fn from_header(mut header: &[u8], mut room: u64) -> Result<Self, CuckooError> {
        let fields = &mut header;
        let items = u64::from_le_bytes(take(fields)?);
        let buckets = u64::from_le_bytes(take(fields)?);
        let deletes = u64::from_le_bytes(take(fields)?);
        let count = u64::from_le_bytes(take(fields)?);
        let bucket_size = u16::from_le_bytes(take(fields)?);
        let bucket_size = u8::try_from(bucket_size).or(Err(CuckooError::Invalid))?;
        let max_iterations = u16::from_le_bytes(take(fields)?);
        let expansion = u16::from_le_bytes(take(fields)?);
        if !fields.is_empty() || count > MAX_TABLES as u64 {
            return Err(CuckooError::Invalid);
        }
        let mut tables = Vec::new();
        let mut len = buckets.saturating_mul(bucket_size.into());
        for _ in 0..count {
            tables.push(sketch::zeros(len, room).ok_or(CuckooError::TooLarge)?);
            room -= len;
            len = len.saturating_mul(expansion.into());
        }
        let parts = CuckooParts { tables, items, deletes, bucket_size, max_iterations, expansion };
        Self::from_parts(parts)
    }

    /// The chunk that begins at `offset`; `None` past the end.
    pub fn chunk(&self, offset: usize) -> Option<&[u8]> {
        sketch::chunk(self.0.tables.iter().map(|table| &**table), offset)
    }

    pub fn set_chunk(&mut self, offset: usize, chunk: &[u8]) -> Result<(), CuckooError> {
        let found = sketch::locate(self.0.tables.iter_mut().map(|table| &mut **table), offset);
        let place = found.and_then(|(table, start)| table[start..].get_mut(..chunk.len()));
        place.ok_or(CuckooError::ChunkOutside)?.copy_from_slice(chunk);
        Ok(())
    }
}

fn take<const N: usize>(fields: &mut &[u8]) -> Result<[u8; N], CuckooError> {
    sketch::take(fields).ok_or(CuckooError::Invalid)
}

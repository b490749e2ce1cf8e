//! A filter in pieces, as `BF.SCANDUMP` gives and `BF.LOADCHUNK` takes it: a header of packed
//! little-endian fields, then the bytes of all layers, in chunks that span no two of them.

use super::layer::{Layer, Shape};
use super::{Bloom, BloomError, Chain};
use crate::types::sketch;

impl Bloom {
    pub fn header(&self) -> Vec<u8> {
        let Chain { layers, items, options, expansion } = &*self.0;
        let mut header = items.to_le_bytes().to_vec();
        header.extend([layers.len() as u32, *options, *expansion].map(u32::to_le_bytes).concat());
        for Layer { shape, items, bytes } in layers {
            header.extend([bytes.len() as u64, shape.bits, *items].map(u64::to_le_bytes).concat());
            header.extend([shape.error_rate, shape.bits_per_item].map(f64::to_le_bytes).concat());
            header.extend(shape.hashes.to_le_bytes());
            header.extend(shape.capacity.to_le_bytes());
            header.push(shape.power);
        }
        header
    }

    /// A filter with no bit set.
    pub fn from_header(mut header: &[u8], mut room: u64) -> Result<Self, BloomError> {
        let fields = &mut header;
        let items = u64::from_le_bytes(take(fields)?);
        let count = u32::from_le_bytes(take(fields)?);
        let options = u32::from_le_bytes(take(fields)?);
        let expansion = u32::from_le_bytes(take(fields)?);
        let layers = (0..count).map(|_| take_layer(fields, &mut room)).collect::<Result<_, _>>()?;
        if !fields.is_empty() {
            return Err(BloomError::Invalid);
        }
        Self::from_parts(Chain { layers, items, options, expansion })
    }

    /// The chunk that begins at `offset`; `None` past the end.
    pub fn chunk(&self, offset: usize) -> Option<&[u8]> {
        sketch::chunk(self.0.layers.iter().map(|layer| &*layer.bytes), offset)
    }

    pub fn set_chunk(&mut self, offset: usize, chunk: &[u8]) -> Result<(), BloomError> {
        let layers = self.0.layers.iter_mut().map(|layer| &mut *layer.bytes);
        let (layer, start) = sketch::locate(layers, offset).ok_or(BloomError::ChunkOutside)?;
        let place = layer[start..].get_mut(..chunk.len());
        place.ok_or(BloomError::ChunkTooLong)?.copy_from_slice(chunk);
        Ok(())
    }
}

fn take_layer(fields: &mut &[u8], room: &mut u64) -> Result<Layer, BloomError> {
    let len = u64::from_le_bytes(take(fields)?);
    let bits = u64::from_le_bytes(take(fields)?);
    let items = u64::from_le_bytes(take(fields)?);
    let shape = Shape {
        bits,
        error_rate: f64::from_le_bytes(take(fields)?),
        bits_per_item: f64::from_le_bytes(take(fields)?),
        hashes: u32::from_le_bytes(take(fields)?),
        capacity: u64::from_le_bytes(take(fields)?),
        power: u8::from_le_bytes(take(fields)?),
    };
    let bytes = sketch::zeros(len, *room).ok_or(BloomError::TooLarge)?;
    *room -= len;
    Ok(Layer { shape, items, bytes })
}

fn take<const N: usize>(fields: &mut &[u8]) -> Result<[u8; N], BloomError> {
    sketch::take(fields).ok_or(BloomError::Invalid)
}

//! A Bloom filter as the value of a key. In a dump it is a value of RedisBloom's module type.

use std::io::Write;

use amber_rdb::ModuleItem::{self, Double, Unsigned};
use amber_rdb::{Element, Error, ValueReader, ValueWriter, WriteError};

use super::layer::{Layer, Shape};
use super::{Bloom, Chain, Plan, WIDE_HASH};
use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::types::module_fields::ModuleFields;
use crate::types::sketch;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

/// The encoding that we write. The older ones that we read do not record the expansion.
const VERSION: u16 = 4;

impl Bloom {
    /// Keeps to the newest encoding if an older one would lose the expansion.
    pub(crate) fn save_as<W: Write>(
        &self,
        encoding: u16,
        writer: ValueWriter<'_, W>,
    ) -> Result<(), WriteError> {
        let Chain { layers, items, options, expansion } = &*self.0;
        let encoding = if *expansion == Plan::default().expansion { encoding } else { VERSION };
        let expansion = (encoding == VERSION).then_some(u64::from(*expansion));
        let head = [*items, layers.len() as u64, (*options).into()].into_iter().chain(expansion);
        let items = head.map(Unsigned).chain(layers.iter().flat_map(saved));
        sketch::save(writer, ValueKind::Bloom, encoding, items)
    }
}

impl Compact for Bloom {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == 0 {
            self.0.relocate();
            self.0.layers.relocate();
        }
        self.0.layers.get_mut(cursor as usize)?.bytes.relocate();
        Some(cursor + 1).filter(|&next| next < self.0.layers.len() as Cursor)
    }
}

impl ValueType for Bloom {
    fn size(&self) -> usize {
        self.items() as usize
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        self.byte_len()
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        digest.push(&self.header());
        self.0.layers.iter().for_each(|layer| digest.push(&layer.bytes));
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        self.save_as(VERSION, writer)
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut fields = ModuleFields::new(reader, "a Bloom filter's fields do not fit together");
        let items = fields.number()?;
        let count: u64 = fields.number()?;
        let options = fields.number()?;
        if options & WIDE_HASH == 0 {
            let cause = "a Bloom filter has the 32-bit hash of the first RedisBlooms";
            return Err(fields.malformed_because(cause));
        }
        let expansion = match fields.encoding() {
            VERSION => fields.number()?,
            _ => Plan::default().expansion,
        };
        let layers = (0..count).map(|_| load_layer(&mut fields)).collect::<Result<_, _>>()?;
        fields.end()?;
        let bloom = Self::from_parts(Chain { layers, items, options, expansion });
        bloom.map(Some).map_err(|_| fields.malformed())
    }
}

fn saved(Layer { shape, items, bytes }: &Layer) -> [ModuleItem<'_>; 8] {
    [
        Unsigned(shape.capacity),
        Double(shape.error_rate),
        Unsigned(shape.hashes.into()),
        Double(shape.bits_per_item),
        Unsigned(shape.bits),
        Unsigned(shape.power.into()),
        ModuleItem::String(Element::Bytes(bytes)),
        Unsigned(*items),
    ]
}

fn load_layer(fields: &mut ModuleFields<'_, '_>) -> Result<Layer, Error> {
    let shape = Shape {
        capacity: fields.number()?,
        error_rate: fields.double()?,
        hashes: fields.number()?,
        bits_per_item: fields.double()?,
        bits: fields.number()?,
        power: fields.number()?,
    };
    let bytes = fields.bytes()?;
    Ok(Layer { shape, items: fields.number()?, bytes })
}

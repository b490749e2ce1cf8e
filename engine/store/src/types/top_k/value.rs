//! A top-k sketch as the value of a key. In a dump it is a value of RedisBloom's module type.
//!
//! RedisBloom saves its heap as it lies in memory, with a pointer in each entry that it ignores
//! on loading. The first entry's pointer is where we keep the counter of draws.

use std::io::Write;

use amber_rdb::ModuleItem::{self, Double, Unsigned};
use amber_rdb::{Element, ValueReader, ValueWriter, WriteError};

use super::{Keeper, Leader, Shape, TopK};
use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::types::module_fields::ModuleFields;
use crate::types::{estimate_total, sketch};
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

const VERSION: u16 = 0;

/// Three little-endian words: the fingerprint with the item's length above it, the pointer, and
/// the count.
type SavedEntry = [u8; 24];

impl Compact for TopK {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == 0 {
            self.0.relocate();
            self.0.cells.relocate();
        }
        self.0.heap.compact(cursor)
    }
}

impl ValueType for TopK {
    fn size(&self) -> usize {
        self.heap().len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        // Free places are near the root.
        let names = self.heap().iter().rev().map(|leader| leader.name().len());
        let fixed = size_of::<Keeper>() + size_of_val(&*self.0.cells) + size_of_val(self.heap());
        fixed + estimate_total(names, self.heap().len(), samples)
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        let Shape { width, decay, .. } = self.shape();
        digest.push([width.into(), decay.to_bits()].map(u64::to_le_bytes).as_flattened());
        digest.push(self.0.cells.as_flattened());
        for leader in self.heap() {
            digest.push(&saved_entry(leader, 0));
            digest.push(leader.name());
        }
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        let Shape { k, width, depth, decay } = self.shape();
        let pointers = [self.draws()].into_iter().chain(std::iter::repeat(0));
        let entries = self.heap().iter().zip(pointers);
        let entries = Vec::from_iter(entries.map(|(leader, pointer)| saved_entry(leader, pointer)));
        let names = Vec::from_iter(self.heap().iter().map(|leader| [leader.name(), &[0]].concat()));

        let head =
            [Unsigned(k.into()), Unsigned(width.into()), Unsigned(depth.into()), Double(decay)];
        let blocks = [self.0.cells.as_flattened(), entries.as_flattened()];
        let strings = blocks.into_iter().chain(names.iter().map(Vec::as_slice));
        let strings = strings.map(|bytes| ModuleItem::String(Element::Bytes(bytes)));
        sketch::save(writer, ValueKind::TopK, VERSION, head.into_iter().chain(strings))
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut fields = ModuleFields::new(reader, "a top-k sketch's fields do not fit together");
        let shape = Shape {
            k: fields.number()?,
            width: fields.number()?,
            depth: fields.number()?,
            decay: fields.double()?,
        };
        let cells = fields.string(sketch::cells)?;
        let entries: Box<[SavedEntry]> = fields.string(sketch::cells)?;
        let draws = entries.first().map_or(0, |entry| word(entry, 1));
        let leaders = entries.iter().map(|entry| fields.string(|name| load_leader(entry, name)));
        let leaders = leaders.collect::<Result<_, _>>()?;
        fields.end()?;
        Self::checked(shape, cells, leaders, draws).map(Some).map_err(|_| fields.malformed())
    }
}

fn saved_entry(leader: &Leader, pointer: u64) -> SavedEntry {
    let first = (leader.name().len() as u64) << 32 | u64::from(leader.fingerprint);
    let words = [first, pointer, leader.count.into()].map(u64::to_le_bytes);
    words.as_flattened().try_into().expect("an entry is three words")
}

/// The entry's length is passed over, since Redis may have cut the name short.
fn load_leader(entry: &SavedEntry, name: &[u8]) -> Option<Leader> {
    let name = name.strip_suffix(&[0])?;
    let fingerprint = word(entry, 0) as u32;
    let count = word(entry, 2) as u32;
    let is_free = name.is_empty() && fingerprint == 0 && count == 0;
    Some(Leader { item: (!is_free).then(|| name.into()), fingerprint, count })
}

fn word(entry: &SavedEntry, index: usize) -> u64 {
    u64::from_le_bytes(entry.as_chunks().0[index])
}

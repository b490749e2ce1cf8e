//! A count-min sketch as the value of a key. In a dump it is a value of RedisBloom's module type.

use std::io::Write;

use amber_rdb::{Element, ModuleItem, ValueReader, ValueWriter, WriteError};

use super::{CountMin, Grid};
use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::types::module_fields::ModuleFields;
use crate::types::sketch;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

const VERSION: u16 = 0;

impl Compact for CountMin {
    fn compact(&mut self, _cursor: Cursor) -> Option<Cursor> {
        self.0.relocate();
        self.0.counters.relocate();
        None
    }
}

impl ValueType for CountMin {
    fn size(&self) -> usize {
        self.0.counters.len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Grid>() + size_of_val(&*self.0.counters)
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        digest.push([self.width(), self.total()].map(u64::to_le_bytes).as_flattened());
        digest.push(self.0.counters.as_flattened());
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        let head = [self.width(), self.depth(), self.total()].map(ModuleItem::Unsigned);
        let counters = ModuleItem::String(Element::Bytes(self.0.counters.as_flattened()));
        sketch::save(writer, ValueKind::CountMin, VERSION, head.into_iter().chain([counters]))
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let complaint = "a count-min sketch's fields do not fit together";
        let mut fields = ModuleFields::new(reader, complaint);
        let width = fields.number()?;
        let depth = fields.number()?;
        let total = fields.number()?;
        let counters = fields.string(sketch::cells)?;
        fields.end()?;
        Self::checked(width, depth, total, counters).map(Some).map_err(|_| fields.malformed())
    }
}

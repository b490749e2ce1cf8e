//! A cuckoo filter as the value of a key. In a dump it is a value of RedisBloom's module type.

use std::io::Write;

use amber_rdb::ModuleItem::{self, Unsigned};
use amber_rdb::{Element, ValueReader, ValueWriter, WriteError};

use super::{Cuckoo, CuckooParts};
use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::types::module_fields::ModuleFields;
use crate::types::sketch;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

const VERSION: u16 = 4;

impl Compact for Cuckoo {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == 0 {
            self.0.relocate();
            self.0.tables.relocate();
        }
        self.0.tables.get_mut(cursor as usize)?.relocate();
        Some(cursor + 1).filter(|&next| next < self.0.tables.len() as Cursor)
    }
}

impl ValueType for Cuckoo {
    fn size(&self) -> usize {
        self.0.items as usize
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        self.byte_len()
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        digest.push(&self.header());
        self.0.tables.iter().for_each(|table| digest.push(table));
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        let CuckooParts { tables, items, deletes, bucket_size, max_iterations, expansion } =
            &*self.0;
        let counts = [tables.len() as u64, self.buckets(), *items, *deletes];
        let options = [(*bucket_size).into(), (*max_iterations).into(), (*expansion).into()];
        let tables = tables.iter().flat_map(|table| {
            let buckets = table.len() / usize::from(*bucket_size);
            [Unsigned(buckets as u64), ModuleItem::String(Element::Bytes(table))]
        });
        let items = counts.into_iter().chain(options).map(Unsigned).chain(tables);
        sketch::save(writer, ValueKind::Cuckoo, VERSION, items)
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut fields = ModuleFields::new(reader, "a cuckoo filter's fields do not fit together");
        let count: u64 = fields.number()?;
        let first_buckets: u64 = fields.number()?;
        let mut parts = CuckooParts {
            items: fields.number()?,
            deletes: fields.number()?,
            bucket_size: fields.number()?,
            max_iterations: fields.number()?,
            expansion: fields.number()?,
            tables: Vec::new(),
        };
        for _ in 0..count {
            let len = fields.number::<usize>()?.checked_mul(parts.bucket_size.into());
            let table = fields.string(|slots| (len == Some(slots.len())).then(|| slots.into()))?;
            parts.tables.push(table);
        }
        fields.end()?;
        let filter =
            Self::from_parts(parts).ok().filter(|filter| filter.buckets() == first_buckets);
        filter.map(Some).ok_or_else(|| fields.malformed())
    }
}

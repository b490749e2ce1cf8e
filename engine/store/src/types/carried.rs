//! A module's value that we do not understand. Its bytes go out as they came in.

use std::io::Write;

use amber_rdb::support::{Carried, Module, StoredValue};
use amber_rdb::{ModuleItem, Part, ValueReader, ValueWriter, WriteError};

use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis};

#[derive(Clone)]
pub struct CarriedValue(Box<Contents>);

#[derive(Clone)]
struct Contents {
    kind: Carried,
    type_name: Box<str>,
    stored: StoredValue,
}

impl CarriedValue {
    pub fn kind(&self) -> Carried {
        self.0.kind
    }

    /// The name that `TYPE` gives.
    pub fn type_name(&self) -> &str {
        &self.0.type_name
    }

    pub(crate) fn module(&self) -> Module {
        Module::of_id(self.0.stored.module())
    }
}

impl Compact for CarriedValue {
    fn compact(&mut self, _cursor: Cursor) -> Option<Cursor> {
        self.0.relocate();
        None
    }
}

impl ValueType for CarriedValue {
    fn size(&self) -> usize {
        1
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Contents>() + self.0.type_name.len() + self.0.stored.bytes().len()
    }

    /// By its items, so that it does not matter whether its writer compressed them.
    fn digest(&self, digest: &mut Digest, _now: Millis) {
        const WAS_READ: &str = "it was read once already";
        digest.push(&self.0.stored.module().version().to_le_bytes());
        let mut reader = self.0.stored.raw().read().expect(WAS_READ);
        while let Some(Part::Module(item)) = reader.next_part().expect(WAS_READ) {
            match item {
                ModuleItem::Signed(number) => digest.push(&number.to_le_bytes()),
                ModuleItem::Unsigned(number) => digest.push(&number.to_le_bytes()),
                ModuleItem::Float(number) => digest.push(&number.to_le_bytes()),
                ModuleItem::Double(number) => digest.push(&number.to_le_bytes()),
                ModuleItem::String(string) => digest.push(&string.text()),
            }
        }
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        writer.verbatim(self.0.stored.raw())
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let Some(kind) = Carried::of_value(reader)? else { return Ok(None) };
        Ok(StoredValue::read(reader)?.map(|stored| {
            let type_name = stored.module().to_string().into();
            Self(Box::new(Contents { kind, type_name, stored }))
        }))
    }
}

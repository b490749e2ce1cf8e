//! The types of Redis's modules that AmberKV holds as its own.

use std::ops::RangeInclusive;

use super::Module;
use crate::{Error, Kind, ModuleId, ModuleItem, Part, Source, ValueReader};

/// The one list of them. A row here is all that the store, the loader and the tools need: the type
/// under `types` in `amber-store`, its name in a dump, and which of its values are understood.
///
/// It hands its rows to the macro `$then`, since this crate cannot name the store's types.
#[macro_export]
macro_rules! module_types {
    ($then:ident) => {
        $then! {
            bloom::Bloom = "MBbloom--" {
                short_name: "bloom",
                plural: "Bloom filters",
                encodings: 2..=4,
                // The first RedisBlooms. The options follow the counts of items and of layers.
                foreign_variant: Some(ForeignVariant {
                    plural: "Bloom filters with a 32-bit hash",
                    field: 2,
                    applies: |options| options & BLOOM_WIDE_HASH == 0,
                }),
            }
            cuckoo::Cuckoo = "MBbloomCF" {
                short_name: "cuckoo",
                plural: "cuckoo filters",
                encodings: 4..=4,
                foreign_variant: None,
            }
            count_min::CountMin = "CMSk-TYPE" {
                short_name: "cms",
                plural: "count-min sketches",
                encodings: 0..=0,
                foreign_variant: None,
            }
            top_k::TopK = "TopK-TYPE" {
                short_name: "topk",
                plural: "top-k sketches",
                encodings: 0..=0,
                foreign_variant: None,
            }
            t_digest::TDigest = "TDIS-TYPE" {
                short_name: "tdigest",
                plural: "t-digests",
                encodings: 0..=0,
                foreign_variant: None,
            }
            time_series::TimeSeries = "TSDB-TYPE" {
                short_name: "timeseries",
                plural: "time series",
                encodings: 8..=9,
                foreign_variant: None,
            }
            json::Json = "ReJSON-RL" {
                short_name: "json",
                plural: "JSON documents",
                encodings: 3..=4,
                foreign_variant: None,
            }
        }
    };
}

macro_rules! table {
    ($($module:ident::$type:ident = $name:literal { $($fields:tt)* })*) => {
        &[$(ModuleType { name: $name, $($fields)* },)*]
    };
}

const MODULE_TYPES: &[ModuleType] = module_types!(table);

/// The bit of a filter's options that says that it hashes to 64 bits.
const BLOOM_WIDE_HASH: u64 = 4;

pub struct ModuleType {
    /// In a dump, and for `TYPE`.
    pub name: &'static str,
    /// In the tools.
    pub short_name: &'static str,
    pub(super) plural: &'static str,
    encodings: RangeInclusive<u16>,
    foreign_variant: Option<ForeignVariant>,
}

/// Values that are only carried, and are known by the number in one of their first fields.
struct ForeignVariant {
    plural: &'static str,
    field: usize,
    applies: fn(u64) -> bool,
}

impl Kind {
    /// Its row, if it is a module's type in an encoding that is understood.
    pub fn module_type(self) -> Option<&'static ModuleType> {
        let Self::Module(module) = self else { return None };
        ModuleType::of(module).filter(|known| known.reads(module.version()))
    }

    /// The same for all the encodings of a module's type that are understood.
    pub fn in_newest_encoding(self) -> Self {
        let newest = |known: &ModuleType| ModuleId::new(known.name, known.newest_encoding());
        self.module_type().and_then(newest).map_or(self, Self::Module)
    }
}

impl ModuleType {
    pub(super) fn all() -> &'static [Self] {
        MODULE_TYPES
    }

    pub(super) fn module(&self) -> Module {
        Module::of_type(self.name.as_bytes())
    }

    /// The row of that name, whatever the encoding.
    pub fn of(module: ModuleId) -> Option<&'static Self> {
        let name = module.name();
        MODULE_TYPES.iter().find(|known| known.name.as_bytes() == name)
    }

    pub fn reads(&self, encoding: u16) -> bool {
        self.encodings.contains(&encoding)
    }

    /// The one that AmberKV writes.
    pub fn newest_encoding(&self) -> u16 {
        *self.encodings.end()
    }

    /// What to call values like this one, if it is only carried. It stays unread.
    pub(super) fn foreign_variant_of<S: Source>(
        &self,
        value: &mut ValueReader<S>,
    ) -> Result<Option<&'static str>, Error> {
        let Some(variant) = &self.foreign_variant else { return Ok(None) };
        let mut fields = value.peek()?.read()?;
        for _ in 0..variant.field {
            fields.next_part()?;
        }
        Ok(match fields.next_part()? {
            Some(Part::Module(ModuleItem::Unsigned(number))) => {
                (variant.applies)(number).then_some(variant.plural)
            }
            _ => None,
        })
    }
}

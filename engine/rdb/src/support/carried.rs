//! Modules' data that AmberKV keeps without understanding it.

use std::fmt;

use super::{Module, ModuleType};
use crate::format::value_type;
use crate::{
    Error, Kind, ModuleId, ModuleItem, Part, RawValue, Record, Source, ValueReader, Version,
};

/// A kind of such data. It displays as a plural.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Carried {
    VectorSet,
    ModuleValue(ModuleId),
    /// A [`ModuleType`] that is understood in other encodings.
    ModuleEncoding {
        plural: &'static str,
        encoding: u16,
    },
    /// A [`ModuleType`] that is understood with other options.
    ModuleVariant {
        plural: &'static str,
    },
    /// What a module keeps outside keys.
    ModuleRecord(ModuleId),
}

impl Carried {
    /// A key's value must be unread, and stays so.
    #[inline]
    pub fn of_record<S: Source>(record: &mut Record<'_, S>) -> Result<Option<Self>, Error> {
        match record {
            Record::Key(_, value) => Self::of_value(value),
            Record::ModuleAux(module) => Ok(Some(Self::ModuleRecord(*module))),
            _ => Ok(None),
        }
    }

    #[inline]
    pub fn of_value<S: Source>(value: &mut ValueReader<S>) -> Result<Option<Self>, Error> {
        match value.kind() {
            Kind::Module(module) => Self::of_module(module, value),
            _ => Ok(None),
        }
    }

    #[cold]
    fn of_module<S: Source>(
        module: ModuleId,
        value: &mut ValueReader<S>,
    ) -> Result<Option<Self>, Error> {
        let encoding = module.version();
        Ok(match ModuleType::of(module) {
            None if module.is_vector_set() => Some(Self::VectorSet),
            None => Some(Self::ModuleValue(module)),
            Some(known) if !known.reads(encoding) => {
                Some(Self::ModuleEncoding { plural: known.plural, encoding })
            }
            Some(known) => {
                known.foreign_variant_of(value)?.map(|plural| Self::ModuleVariant { plural })
            }
        })
    }
}

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VectorSet => write!(f, "vector sets"),
            Self::ModuleValue(module) => write!(f, "values of the module type {module}"),
            Self::ModuleEncoding { plural, encoding } => {
                write!(f, "{plural} in encoding {encoding}")
            }
            Self::ModuleVariant { plural } => f.write_str(plural),
            Self::ModuleRecord(module) if Module::of_id(*module) == Module::Search => {
                write!(f, "search indexes and dictionaries ({module}), outside keys")
            }
            Self::ModuleRecord(module) => {
                write!(f, "data of the module type {module}, outside keys")
            }
        }
    }
}

/// A module's value, as it was stored. Every version and dialect stores one alike.
#[derive(Debug, Clone)]
pub struct StoredValue {
    module: ModuleId,
    bytes: Box<[u8]>,
}

impl StoredValue {
    /// Takes an unread value, and checks that it is made of items. `None` if it is no module's.
    pub fn read<S: Source>(value: &mut ValueReader<S>) -> Result<Option<Self>, Error> {
        let Kind::Module(module) = value.kind() else { return Ok(None) };
        Ok(Some(Self { module, bytes: value.raw()?.bytes.into() }))
    }

    pub fn module(&self) -> ModuleId {
        self.module
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn raw(&self) -> RawValue<'_> {
        raw_value(&self.bytes)
    }
}

/// A module's record outside keys, as it was stored.
#[derive(Debug, Clone)]
pub struct StoredRecord {
    module: ModuleId,
    bytes: Box<[u8]>,
}

impl StoredRecord {
    /// `bytes` are what [`Reader::module_aux`](crate::Reader::module_aux) gave.
    pub fn new(module: ModuleId, bytes: &[u8]) -> Self {
        Self { module, bytes: bytes.into() }
    }

    pub fn module(&self) -> ModuleId {
        self.module
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether its module wants it before the keys are loaded, and not after. Its first item tells.
    pub fn precedes_keys(&self) -> bool {
        const BEFORE_KEYS: u64 = 1;
        // After its opcode, it is stored like a value.
        let Ok(mut items) = raw_value(self.bytes.get(1..).unwrap_or_default()).read() else {
            return false;
        };
        matches!(items.next_part(), Ok(Some(Part::Module(ModuleItem::Unsigned(BEFORE_KEYS)))))
    }
}

fn raw_value(bytes: &[u8]) -> RawValue<'_> {
    RawValue {
        version: Version::REDIS_6_2,
        value_type: value_type::MODULE,
        offset: 0,
        bytes,
        surroundings: None,
    }
}

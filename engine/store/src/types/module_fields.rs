//! Reads the items of a module's value in order, for a type that knows what each one is.

use amber_rdb::{Error, Kind, Malformed, ModuleItem, Part, ValueReader};

pub(super) struct ModuleFields<'a, 'b> {
    reader: &'a mut ValueReader<&'b [u8]>,
    /// What an error says, such as "a Bloom filter's fields do not fit together".
    complaint: &'static str,
}

impl<'a, 'b> ModuleFields<'a, 'b> {
    pub(super) fn new(reader: &'a mut ValueReader<&'b [u8]>, complaint: &'static str) -> Self {
        Self { reader, complaint }
    }

    /// The version of the type's encoding.
    pub(super) fn encoding(&self) -> u16 {
        match self.reader.kind() {
            Kind::Module(module) => module.version(),
            _ => 0,
        }
    }

    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        self.next(|item| match item {
            ModuleItem::Unsigned(number) => number.try_into().ok(),
            _ => None,
        })
    }

    pub(super) fn double(&mut self) -> Result<f64, Error> {
        self.next(|item| match item {
            ModuleItem::Double(number) => Some(number),
            _ => None,
        })
    }

    pub(super) fn bytes(&mut self) -> Result<Box<[u8]>, Error> {
        self.string(|bytes| Some(bytes.into()))
    }

    /// Lends the next string to `parse`, which returns `None` if it is malformed.
    pub(super) fn string<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T, Error> {
        self.next(|item| match item {
            ModuleItem::String(bytes) => parse(&bytes.text()),
            _ => None,
        })
    }

    /// Refuses further items.
    pub(super) fn end(&mut self) -> Result<(), Error> {
        let has_ended = self.reader.next_part()?.is_none();
        if has_ended { Ok(()) } else { Err(self.malformed()) }
    }

    pub(super) fn malformed(&self) -> Error {
        self.malformed_because(self.complaint)
    }

    pub(super) fn malformed_because(&self, cause: &'static str) -> Error {
        Error::new(self.reader.offset(), Malformed(cause))
    }

    fn next<T>(&mut self, read: impl FnOnce(ModuleItem<'_>) -> Option<T>) -> Result<T, Error> {
        let field = match self.reader.next_part()? {
            Some(Part::Module(item)) => read(item),
            _ => None,
        };
        field.ok_or_else(|| self.malformed())
    }
}

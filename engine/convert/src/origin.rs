//! What a dump's aux fields say of the server that wrote it.

use amber_rdb::{Element, Error, Reader, Record};
use amber_text::{Escaped, Time};
use serde::Serialize;

use crate::Dump;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Product {
    Redis,
    Valkey,
    AmberKV,
    Dragonfly,
    KeyDB,
}

#[derive(Debug, Default, Serialize)]
pub struct Origin {
    pub writer: Option<Product>,
    pub writer_version: Option<Escaped<Vec<u8>>>,
    pub saved_at: Option<Time>,
    pub used_memory: Option<u64>,
}

impl Origin {
    /// Reads no further than the first key.
    pub fn of(dump: &Dump) -> Result<Self, Error> {
        let mut origin = Self::default();
        let mut reader = Reader::new(dump.bytes())?;
        loop {
            match reader.next_record()? {
                Some(Record::Aux { name, value }) => origin.note(&name.text(), value),
                Some(Record::Key(..)) | None => return Ok(origin),
                Some(_) => {}
            }
        }
    }

    /// As `Redis 7.4.1`.
    pub fn writer_name(&self) -> Option<String> {
        Some(format!("{:?} {:.40}", self.writer?, self.writer_version.as_ref()?))
    }

    /// The writer's major and minor version.
    pub fn release(&self) -> Option<(u32, u32)> {
        let mut numbers = str::from_utf8(&self.writer_version.as_ref()?.0).ok()?.split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    pub fn note(&mut self, name: &[u8], value: Element<'_>) {
        let writer = match name {
            b"amberkv-ver" => Product::AmberKV,
            b"valkey-ver" => Product::Valkey,
            b"df-ver" => Product::Dragonfly,
            // Redis went from 6.2 to 7.0.
            b"redis-ver" if value.text().starts_with(b"6.3.") => Product::KeyDB,
            // The others also give the Redis version that they stand in for.
            b"redis-ver" if self.writer.is_none() => Product::Redis,
            b"ctime" => {
                self.saved_at = value.as_int().and_then(|at| at.checked_mul(1000)).map(Time);
                return;
            }
            b"used-mem" => {
                self.used_memory = value.as_int().and_then(|bytes| bytes.try_into().ok());
                return;
            }
            _ => return,
        };
        self.writer = Some(writer);
        self.writer_version = Some(Escaped(value.text().to_vec()));
    }
}

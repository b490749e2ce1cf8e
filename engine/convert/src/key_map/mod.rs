//! The options that give keys other names, or another database.

mod series;
mod survey;

use std::borrow::Cow;
use std::ffi::OsString;

use amber_rdb::exact::ExactValue;
use amber_rdb::payload::Payload;
use amber_rdb::{Key, KeyHeader, ValueReader};
use clap::builder::{OsStringValueParser, TypedValueParser};

pub use self::series::SeriesLinks;
pub use self::survey::UnusedPrefixes;
use crate::Error;

/// The default leaves every key as it is.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "New names", about = None, long_about = None)]
pub struct KeyMap {
    /// Keys that begin with OLD begin with NEW instead. It may be given several times, and the
    /// longest OLD counts. Filters go by the old names
    #[arg(long = "rename-prefix", value_name = "OLD=NEW", value_parser = OsStringValueParser::new().try_map(Rename::parse))]
    renames: Vec<Rename>,
    /// Put all keys in this database
    #[arg(long, value_name = "N")]
    to_db: Option<u32>,
    /// Whether only a URL has named that database, which is no request to merge several.
    #[arg(skip)]
    is_db_from_url: bool,
}

#[derive(Debug, Clone)]
struct Rename {
    old: Vec<u8>,
    new: Vec<u8>,
}

impl Rename {
    fn parse(text: OsString) -> Result<Self, &'static str> {
        let mut sides = vec![Vec::new()];
        let mut bytes = text.as_encoded_bytes().iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            let escaped = bytes.next_if(|&next| byte == b'\\' && next == b'=');
            match sides.last_mut() {
                Some(side) if byte != b'=' => side.push(escaped.unwrap_or(byte)),
                _ => sides.push(Vec::new()),
            }
        }
        match <[_; 2]>::try_from(sides) {
            Ok([old, new]) => Ok(Self { old, new }),
            Err(_) => Err(r"give OLD=NEW with one `=`, and write any other as `\=`"),
        }
    }
}

impl KeyMap {
    /// Whether any option was given.
    pub fn is_active(&self) -> bool {
        !self.renames.is_empty() || self.to_db.is_some()
    }

    /// The database in a target's URL counts as `--to-db`, if the keys are all of one.
    pub fn with_url_database(self, database: Option<u32>) -> Result<Self, Error> {
        match (self.to_db, database) {
            (None, Some(_)) => Ok(Self { to_db: database, is_db_from_url: true, ..self }),
            (Some(asked), Some(named)) if asked != named => Err(Error::Unable(format!(
                "--to-db says database {asked}, and the URL says {named}. Leave one out"
            ))),
            _ => Ok(self),
        }
    }

    pub fn renames_keys(&self) -> bool {
        !self.renames.is_empty()
    }

    /// The database that all keys go to, if there is one.
    pub fn only_db(&self) -> Option<u32> {
        self.to_db
    }

    pub fn db(&self, db: u32) -> u32 {
        self.to_db.unwrap_or(db)
    }

    pub fn name<'a>(&self, name: &'a [u8]) -> Cow<'a, [u8]> {
        match self.rename_for(name) {
            Some(Rename { old, new }) => [new, &name[old.len()..]].concat().into(),
            None => name.into(),
        }
    }

    /// Hands `take` the key as it becomes. `value` must be unread.
    #[inline]
    pub fn apply<T>(
        &self,
        key: Key<'_>,
        value: &mut ValueReader<&[u8]>,
        take: impl FnOnce(Key<'_>, &mut ValueReader<&[u8]>) -> T,
    ) -> Result<T, Error> {
        if !self.is_active() {
            return Ok(take(key, value));
        }
        let name = self.name(key.header.name);
        let header = KeyHeader { name: &name, ..key.header };
        let mapped = Key { header, db: self.db(key.db), ..key };
        Ok(match series::with_new_names(self, &key, value)? {
            Some(payload) => take(mapped, &mut Payload::verify(&payload)?.value()?.read()?),
            None => take(mapped, value),
        })
    }

    /// The aux field with a key's exact value names that key.
    pub(crate) fn exact_field(&self, field: &[u8]) -> Option<Vec<u8>> {
        let exact = ExactValue::decode(field)?;
        Some(ExactValue { db: self.db(exact.db), key: &self.name(exact.key), ..exact }.encode())
    }

    fn rename_for(&self, name: &[u8]) -> Option<&Rename> {
        let fitting = self.renames.iter().filter(|rename| name.starts_with(&rename.old));
        fitting.max_by_key(|rename| rename.old.len())
    }
}

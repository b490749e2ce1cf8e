//! `rdb-tools get`: one key's value.

use std::collections::BTreeMap;
use std::ffi::OsString;

use amber_cli::{Answer, Failure, Progress, warn};
use amber_convert::Dump;
use amber_rdb::{Error, Reader, Record};
use amber_resp::split_words;
use amber_text::{Escaped, Time};
use amber_values::print_value;

use crate::Input;

/// Print one key's value
///
/// A string goes to a file or pipe as it is, and a JSON document as JSON. Anything else is a line
/// for each item, with tabs between its parts. Exits 1 if there is no such key.
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    /// The key's name
    key: OsString,
    /// The key's database, if several have the name
    #[arg(long, value_name = "N")]
    db: Option<u32>,
    /// Take the name as reports show it, with escapes such as \xff
    #[arg(long)]
    escaped: bool,
    /// Print the key as `export --format json` does
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let name = self.name()?;
        let dump = self.input.open()?;
        let damaged = |error| dump.failure(&error);
        let (file, shown) = (dump.path().display(), Escaped(&name));
        let (db, offset) = match find(&dump, self.db, &name).map_err(damaged)?[..] {
            [only] => only,
            [] => {
                let place = self.db.map(|db| format!(" in database {db}")).unwrap_or_default();
                return Err(Failure::No(format!("{file} has no key \"{shown}\"{place}")));
            }
            ref several => {
                let numbers = Vec::from_iter(several.iter().map(|(db, _)| db.to_string()));
                let numbers = numbers.join(", ");
                let advice = format!("\"{shown}\" is in the databases {numbers}. Choose with --db");
                return Err(Failure::Unable(advice));
            }
        };
        let mut reader = dump.reader_at(db, offset).map_err(damaged)?;
        let Some(Record::Key(key, value)) = reader.next_record().map_err(damaged)? else {
            unreachable!("a key was read at this offset");
        };
        if let Some(at) = key.header.expires_at.filter(|&at| at < Time::now().0) {
            warn(format_args!("note: the key expired at {}", Time(at)));
        }
        print_value(&key, value, self.json).map_err(|error| dump.copy_failure(error))?;
        Ok(Answer::Yes)
    }

    fn name(&self) -> Result<Vec<u8>, Failure> {
        let typed = self.key.as_encoded_bytes();
        if !self.escaped {
            return Ok(typed.to_vec());
        }
        match split_words(&[b"\"", typed, b"\""].concat()).as_deref() {
            Ok([name]) => Ok(name.clone()),
            _ => Err(Failure::Unable(r#"with --escaped, write " as \" and \ as \\"#.into())),
        }
    }
}

/// The database and offset of each key of that name. It reads on to the checksum.
fn find(dump: &Dump, db: Option<u32>, name: &[u8]) -> Result<Vec<(u32, u64)>, Error> {
    let progress = Progress::new(dump.size());
    let mut found = BTreeMap::new();
    let mut reader = Reader::new(dump.bytes())?;
    while let Some(record) = reader.next_record()? {
        let Record::Key(key, value) = record else { continue };
        progress.reach(key.offset);
        if key.header.name == name
            && db.is_none_or(|db| db == key.db)
            && (value.next_part()?.is_some() || !key.kind.is_collection())
        {
            found.entry(key.db).or_insert(key.offset);
        }
    }
    Ok(Vec::from_iter(found))
}

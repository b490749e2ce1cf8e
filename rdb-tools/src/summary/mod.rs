//! `rdb-tools FILE`: one screen on a dump, from one pass in bounded memory.

mod screen;

use std::collections::BTreeMap;

use amber_cli::{Answer, Failure, Progress, print_report};
use amber_convert::{Dump, Filter, Fit, Origin, Seal};
use amber_rdb::support::Needs;
use amber_rdb::{Error, Item, Key, Kind, Packed, Part, Reader, Record, ValueReader};
use amber_text::{Escaped, Time};
use serde::Serialize;

use crate::data::Decoded;
use crate::expiry::{DAY, HOUR, MINUTE, Spread};
use crate::prefixes::{Others, Prefix, Tree};
use crate::top::Top;
use crate::{Input, Tally, as_text};

const LARGEST_KEYS: usize = 10;
const LARGEST_PREFIXES: usize = 8;
/// A second-level prefix is shown if it has one part in this many of the bytes.
const NOTABLE_FRACTION: u64 = 20;
const EXPIRY_RANGES: &[(&str, i64)] = &[
    ("already expired", -1),
    ("within a minute", MINUTE),
    ("within an hour", HOUR),
    ("within a day", DAY),
    ("within a week", 7 * DAY),
    ("within 30 days", 30 * DAY),
    ("later", i64::MAX),
];

/// Show who wrote a dump, what it holds, and what takes the space
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open()?;
        let summary = summarize(&dump, &self.filter, Time::now());
        print_report(&summary.map_err(|error| dump.failure(&error))?, self.json)?;
        Ok(Answer::Yes)
    }
}

/// All sizes are bytes of the file, after compression.
#[derive(Debug, Serialize)]
pub struct Summary {
    file: String,
    bytes: u64,
    format: String,
    rdb_version: u16,
    #[serde(flatten)]
    origin: Origin,
    #[serde(flatten)]
    seal: Seal,
    keys: u64,
    functions: u64,
    fields_with_ttl: u64,
    members_with_ttl: u64,
    never_evicted_keys: u64,
    /// The module types that have data outside keys.
    module_data: Vec<String>,
    #[serde(flatten)]
    fit: Fit,
    databases: Vec<Database>,
    types: Vec<Type>,
    largest_keys: Vec<LargeKey>,
    largest_prefixes: Vec<Prefix<Tally>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    other_prefixes: Option<Others<Tally>>,
    expiry: Spread,
}

#[derive(Debug, Default, Serialize)]
struct Database {
    database: u32,
    #[serde(flatten)]
    tally: Tally,
    expiring: u64,
}

#[derive(Debug, Serialize)]
struct Type {
    #[serde(rename = "type", serialize_with = "as_text")]
    kind: Kind,
    #[serde(flatten)]
    tally: Tally,
}

#[derive(Debug, Serialize)]
struct LargeKey {
    key: Escaped<Vec<u8>>,
    database: u32,
    #[serde(rename = "type", serialize_with = "as_text")]
    kind: Kind,
    bytes: u64,
    /// A string and a value of an unknown module have none.
    items: Option<u64>,
    #[serde(skip)]
    offset: u64,
}

impl LargeKey {
    /// This takes decoding, so it is done only for the keys that are listed.
    fn count_module_items(&mut self, dump: &Dump) -> Result<(), Error> {
        let mut reader = dump.reader_at(self.database, self.offset)?;
        if let Some(Record::Key(_, value)) = reader.next_record()? {
            self.items = Decoded::of(value)?.map(|decoded| decoded.data().elements());
        }
        Ok(())
    }
}

pub fn summarize(dump: &Dump, filter: &Filter, now: Time) -> Result<Summary, Error> {
    let progress = Progress::new(dump.size());
    let mut reader = Reader::new(dump.bytes())?;
    let mut census = Census::new(Origin::of(dump)?, now);
    loop {
        let offset = reader.offset();
        let Some(mut record) = reader.next_record()? else { break };
        census.needs.note(&mut record, offset)?;
        match record {
            Record::Key(key, value) => {
                if filter.selects(&key, value)? {
                    census.count(&key, value)?;
                }
                progress.reach(value.offset());
            }
            Record::Function(_) => census.functions += 1,
            Record::ModuleAux(module) => census.module_data.push(module.to_string()),
            _ => {}
        }
    }
    let mut summary = census.finish(dump, &reader);
    for key in summary.largest_keys.iter_mut().filter(|key| key.kind.module_type().is_some()) {
        key.count_module_items(dump)?;
    }
    Ok(summary)
}

struct Census {
    origin: Origin,
    functions: u64,
    fields_with_ttl: u64,
    members_with_ttl: u64,
    never_evicted_keys: u64,
    module_data: Vec<String>,
    needs: Needs,
    databases: BTreeMap<u32, Database>,
    types: BTreeMap<Kind, Tally>,
    largest_keys: Top<LargeKey>,
    prefixes: Tree<Tally>,
    expiry: Spread,
}

impl Census {
    fn new(origin: Origin, now: Time) -> Self {
        Self {
            functions: 0,
            fields_with_ttl: 0,
            members_with_ttl: 0,
            never_evicted_keys: 0,
            module_data: Vec::new(),
            needs: Needs::default(),
            databases: BTreeMap::new(),
            types: BTreeMap::new(),
            largest_keys: Top::new(LARGEST_KEYS),
            prefixes: Tree::default(),
            expiry: Spread::new(EXPIRY_RANGES, origin.saved_at, now),
            origin,
        }
    }

    fn count(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<(), Error> {
        let items = self.count_items(value)?;
        if items == 0 && key.kind.is_collection() {
            return Ok(());
        }
        self.never_evicted_keys += u64::from(key.is_never_evicted);
        let bytes = value.offset() - key.offset;
        let database = self.databases.entry(key.db).or_default();
        database.database = key.db;
        database.tally.add(bytes);
        database.expiring += u64::from(key.header.expires_at.is_some());
        self.types.entry(key.kind.in_newest_encoding()).or_default().add(bytes);
        self.prefixes.add(key.header.name, Tally::one(bytes));
        self.expiry.add(key.header.expires_at, bytes);
        self.largest_keys.offer(bytes, || LargeKey {
            key: Escaped(key.header.name.to_vec()),
            database: key.db,
            kind: key.kind,
            bytes,
            items: (!matches!(key.kind, Kind::String | Kind::Module(_))).then_some(items),
            offset: key.offset,
        });
        Ok(())
    }

    fn count_items(&mut self, value: &mut ValueReader<&[u8]>) -> Result<u64, Error> {
        if value.kind() == Kind::String {
            return value.verify().map(|()| 0);
        }
        self.members_with_ttl += value.member_expiries()?.iter().count() as u64;
        let has_ttl = |item: &Item<'_>| item.expires_at().is_some();
        let mut items = 0;
        while let Some(part) = value.next_part()? {
            items += match part {
                Part::Item(item) => {
                    self.fields_with_ttl += u64::from(has_ttl(&item));
                    1
                }
                Part::Packed(packed @ Packed::ExpiringHash(_)) => {
                    self.fields_with_ttl += packed.items().filter(has_ttl).count() as u64;
                    packed.len() as u64
                }
                Part::Packed(packed) => packed.len() as u64,
                Part::StreamMeta(meta) => meta.length,
                Part::ArraySlot(..) | Part::Path(_) => 1,
                _ => 0,
            };
        }
        Ok(items)
    }

    fn finish(mut self, dump: &Dump, reader: &Reader<&[u8]>) -> Summary {
        let mut types =
            Vec::from_iter(self.types.into_iter().map(|(kind, tally)| Type { kind, tally }));
        types.sort_by_key(|row| std::cmp::Reverse(row.tally.bytes));
        self.module_data.sort();
        self.module_data.dedup();
        let mut prefixes = self.prefixes.finish();
        let notable = prefixes.figures.bytes / NOTABLE_FRACTION;
        prefixes.keep_heaviest(LARGEST_PREFIXES, 0);
        prefixes.within.iter_mut().for_each(|outer| outer.prune(1, LARGEST_PREFIXES, notable));
        let checksum = reader.checksum().expect("the dump was read to its end");
        Summary {
            file: dump.path().display().to_string(),
            bytes: dump.size(),
            format: reader.version().to_string(),
            rdb_version: reader.version().number(),
            origin: self.origin,
            seal: Seal::new(dump, reader.offset(), checksum, reader.verified_blocks()),
            keys: types.iter().map(|row| row.tally.keys).sum(),
            functions: self.functions,
            fields_with_ttl: self.fields_with_ttl,
            members_with_ttl: self.members_with_ttl,
            never_evicted_keys: self.never_evicted_keys,
            module_data: self.module_data,
            fit: Fit::new(&self.needs, Some(reader.version()), dump.path()),
            databases: self.databases.into_values().collect(),
            types,
            largest_keys: self.largest_keys.finish(),
            largest_prefixes: prefixes.within,
            other_prefixes: prefixes.others,
            expiry: self.expiry,
        }
    }
}

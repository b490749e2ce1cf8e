//! `rdb-tools get`: one key's value.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};

use amber_cli::{Answer, Failure, Progress, warn};
use amber_convert::Dump;
use amber_rdb::stream::Group;
use amber_rdb::{Element, Error, Item, MemberExpiries, ModuleItem, Part, Reader, Record};
use amber_resp::split_words;
use amber_text::{Escaped, Time};

use crate::data::Decoded;
use crate::{Input, json};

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
        let stdout = io::stdout().lock();
        let is_raw = !stdout.is_terminal();
        let mut out = BufWriter::new(stdout);
        if let Some(at) = key.header.expires_at.filter(|&at| at < Time::now().0) {
            warn(format_args!("note: the key expired at {}", Time(at)));
        }
        let members = value.member_expiries().map_err(damaged)?;
        if self.json {
            json::write_key(&key, value, &mut out).map_err(|error| dump.copy_failure(error))?;
        } else if let Some(decoded) = Decoded::of(value).map_err(damaged)? {
            decoded.data().print(&mut out).map_err(Failure::output)?;
        } else {
            while let Some(part) = value.next_part().map_err(damaged)? {
                match part {
                    Part::String(text) if is_raw => out.write_all(&text.text()),
                    _ => write_part(&mut out, part, &members),
                }
                .map_err(Failure::output)?;
            }
        }
        out.flush().map_err(Failure::output)?;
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

fn write_part(out: &mut impl Write, part: Part<'_>, members: &MemberExpiries) -> io::Result<()> {
    match part {
        Part::String(text) | Part::Module(ModuleItem::String(text)) | Part::Path(text) => {
            writeln!(out, "{}", shown(text))
        }
        Part::Item(item) => write_item(out, item, members),
        Part::Packed(packed) => packed.items().try_for_each(|item| write_item(out, item, members)),
        Part::StreamNode(node) => node.entries().try_for_each(|entry| {
            write!(out, "{}", entry.id)?;
            for (name, value) in entry.fields {
                write!(out, "\t{}\t{}", shown(name), shown(value))?;
            }
            writeln!(out)
        }),
        Part::StreamGroup(Group { name, last_delivered, pending, .. }) => {
            let (name, pending) = (Escaped(name), pending.len());
            writeln!(out, "group\t{name}\tread up to {last_delivered}\t{pending} pending")
        }
        Part::ArraySlot(index, value) => writeln!(out, "{index}\t{}", Escaped(value.text())),
        Part::Module(ModuleItem::Signed(number)) => writeln!(out, "{number}"),
        Part::Module(ModuleItem::Unsigned(number)) => writeln!(out, "{number}"),
        Part::Module(ModuleItem::Float(number)) => writeln!(out, "{number}"),
        Part::Module(ModuleItem::Double(number)) => writeln!(out, "{number}"),
        Part::PathField(name, text) => writeln!(out, "\t{}\t{}", shown(name), shown(text)),
        Part::StreamMeta(_) | Part::ArrayCursor(_) => Ok(()),
    }
}

fn write_item(out: &mut impl Write, item: Item<'_>, members: &MemberExpiries) -> io::Result<()> {
    write!(out, "{}", shown(item.name()))?;
    match item {
        Item::Element(_) => {}
        Item::Scored(_, score) => write!(out, "\t{score}")?,
        Item::Field(field) => write!(out, "\t{}", shown(field.value))?,
    }
    match item.expires_at().or_else(|| members.get(item.name())) {
        Some(at) => writeln!(out, "\t{}", Time(at)),
        None => writeln!(out),
    }
}

fn shown(element: Element<'_>) -> Escaped<amber_rdb::Text<'_>> {
    Escaped(element.text())
}

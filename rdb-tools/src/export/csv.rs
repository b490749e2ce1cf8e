//! A row for each string, element, member and field.

use std::fmt::Display;
use std::io::{self, Write};

use amber_cli::CsvCell;
use amber_rdb::{CopyError, Element, Item, Key, Kind, MemberExpiries, Part, ValueReader};
use amber_resp::FloatText;
use amber_text::Time;

use super::Encoder;
use crate::data::{Decoded, Row, Rows};

pub(super) const HEADER: &str = "database,type,key,expiry,index,field,value,field_expiry\n";
const NOTHING: Element<'_> = Element::Bytes(b"");

pub(super) struct CsvRows<W>(pub(super) W);

impl<W: Write> CsvRows<W> {
    fn of_key(&mut self, key: &Key<'_>, members: MemberExpiries) -> KeyRows<'_, W> {
        let (name, expiry) = (CsvCell(key.header.name), expiry_cell(key.header.expires_at));
        let start = format!("{},{},{name},{expiry}", key.db, key.kind);
        KeyRows { out: &mut self.0, kind: key.kind, start, members, path: String::new(), count: 0 }
    }
}

impl<W: Write> Encoder for CsvRows<W> {
    fn module_key(
        &mut self,
        key: &Key<'_>,
        value: &mut ValueReader<&[u8]>,
    ) -> Result<bool, CopyError> {
        let Some(decoded) = Decoded::of(value)? else { return Ok(false) };
        let mut rows = self.of_key(key, value.member_expiries()?);
        decoded.data().rows(&mut Rows(&mut |Row { index, field, value }| {
            let field = Element::Bytes(field.unwrap_or_default());
            rows.row(index.unwrap_or_default(), field, Element::Bytes(value), None)
        }))?;
        Ok(true)
    }

    fn key(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        let mut rows = self.of_key(key, value.member_expiries()?);
        while let Some(part) = value.next_part()? {
            rows.part(part)?;
        }
        if rows.count == 0 && !key.kind.is_collection() {
            rows.row("", NOTHING, NOTHING, None)?;
        }
        Ok(())
    }
}

struct KeyRows<'a, W> {
    out: &'a mut W,
    kind: Kind,
    /// The cells that all of the key's rows share.
    start: String,
    members: MemberExpiries,
    /// The cell for the path that a path hash is at.
    path: String,
    count: u64,
}

impl<W: Write> KeyRows<'_, W> {
    fn part(&mut self, part: Part<'_>) -> io::Result<()> {
        match part {
            Part::String(string) => self.row("", NOTHING, string, None),
            Part::Item(item) => self.item(item),
            Part::Packed(packed) => packed.items().try_for_each(|item| self.item(item)),
            Part::StreamNode(node) => node.entries().try_for_each(|mut entry| {
                entry.fields.try_for_each(|(field, value)| self.row(entry.id, field, value, None))
            }),
            Part::ArraySlot(index, value) => {
                self.row(index, NOTHING, Element::Bytes(&value.text()), None)
            }
            Part::Path(path) => {
                self.path = CsvCell(path.text()).to_string();
                Ok(())
            }
            Part::PathField(name, value) => self.row(self.path.clone(), name, value, None),
            _ => Ok(()),
        }
    }

    fn item(&mut self, item: Item<'_>) -> io::Result<()> {
        match item {
            Item::Element(value) if self.kind == Kind::List => {
                self.row(self.count, NOTHING, value, None)
            }
            Item::Element(member) => self.row("", NOTHING, member, self.members.get(member)),
            Item::Scored(member, score) => self.row(
                "",
                member,
                Element::Bytes(&FloatText::new(score)),
                self.members.get(member),
            ),
            Item::Field(field) => self.row("", field.name, field.value, field.expires_at),
        }
    }

    fn row(
        &mut self,
        index: impl Display,
        field: Element<'_>,
        value: Element<'_>,
        expires_at: Option<i64>,
    ) -> io::Result<()> {
        self.count += 1;
        let (field, value) = (CsvCell(field.text()), CsvCell(value.text()));
        writeln!(self.out, "{},{index},{field},{value},{}", self.start, expiry_cell(expires_at))
    }
}

fn expiry_cell(expires_at: Option<i64>) -> String {
    expires_at.map(|at| Time(at).to_string()).unwrap_or_default()
}

//! One key's value, as the `get` of both tools prints it.

use std::io::{self, BufWriter, IsTerminal, Write};

use amber_rdb::stream::Group;
use amber_rdb::{CopyError, Element, Item, Key, MemberExpiries, ModuleItem, Part, ValueReader};
use amber_text::{Escaped, Time};

use crate::data::Decoded;
use crate::json;

/// A string goes to a file or pipe as it is, and a JSON document as JSON. Anything else is a line
/// for each item. With `as_json` it is the key's line of an export.
pub fn print_value(
    key: &Key<'_>,
    value: &mut ValueReader<&[u8]>,
    as_json: bool,
) -> Result<(), CopyError> {
    let stdout = io::stdout().lock();
    let is_raw = !stdout.is_terminal();
    let mut out = BufWriter::new(stdout);
    let members = value.member_expiries()?;
    if as_json {
        json::write_key(key, value, &mut out)?;
    } else if let Some(decoded) = Decoded::of(value)? {
        decoded.data().print(&mut out)?;
    } else {
        while let Some(part) = value.next_part()? {
            match part {
                Part::String(text) if is_raw => out.write_all(&text.text()),
                _ => write_part(&mut out, part, &members),
            }?;
        }
    }
    Ok(out.flush()?)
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

//! A dump's content as plain data, which can be written and read back.

use amber_rdb::intset::Intset;
use amber_rdb::listpack::Listpack;
use amber_rdb::stream::{Group, Node, StreamId, StreamMeta};
use amber_rdb::{
    Collection, Element, Error, Field, Item, KeyHeader, Kind, Packed, Part, Reader, Record, Source,
    ValueReader, ValueWriter, WriteError, WriteOptions, Writer,
};

type Bytes = Vec<u8>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Key {
    pub(crate) db: u32,
    pub(crate) name: Bytes,
    pub(crate) expires_at: Option<i64>,
    pub(crate) value: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    String(Bytes),
    List(Vec<Bytes>),
    Set(Vec<Bytes>),
    SortedSet(Vec<(Bytes, f64)>),
    Hash(Vec<(Bytes, Bytes, Option<i64>)>),
    Stream(Vec<(StreamId, Vec<(Bytes, Bytes)>)>, StreamMeta, Vec<Group>),
    /// The parts of an array or a module's value, as `Debug` shows them.
    Other(Vec<String>),
}

pub(crate) fn dump(keys: &[Key], options: WriteOptions, packed: bool) -> Result<Bytes, WriteError> {
    let mut writer = Writer::new(Vec::new(), options)?;
    writer.identify("7.4.0", 1_700_000_000)?;
    for key in keys {
        writer.select_db(key.db)?;
        let header = KeyHeader { expires_at: key.expires_at, ..KeyHeader::new(&key.name) };
        write_value(writer.key(header)?, &key.value, packed)?;
    }
    writer.finish()
}

pub(crate) fn write_value(
    out: ValueWriter<'_, Bytes>,
    value: &Value,
    packed: bool,
) -> Result<(), WriteError> {
    match value {
        Value::String(text) => out.string(Element::new(text)),
        Value::List(texts) if packed => {
            let nodes = Vec::from_iter(texts.chunks(3).map(listpack));
            out.list_nodes(nodes.iter().map(Listpack::view))
        }
        Value::List(texts) => out.items(Collection::List, texts.len(), elements(texts)),
        Value::Set(texts) if packed => {
            let numbers = texts.iter().map(|text| Element::new(text).as_int());
            match numbers.collect::<Option<Intset>>() {
                Some(set) => out.packed(Packed::Intset(set.view())),
                None => out.packed(Packed::Set(listpack(texts).view())),
            }
        }
        Value::Set(texts) => out.items(Collection::Set, texts.len(), elements(texts)),
        Value::SortedSet(members) if packed => {
            let flat = members.iter().flat_map(|(name, score)| [name.clone(), text(score)]);
            out.packed(Packed::SortedSet(listpack(&Vec::from_iter(flat)).view()))
        }
        Value::SortedSet(members) => {
            let items =
                members.iter().map(|(name, score)| Item::Scored(Element::new(name), *score));
            out.items(Collection::SortedSet, members.len(), items)
        }
        Value::Hash(fields) => write_hash(out, fields, packed),
        Value::Stream(entries, meta, groups) => {
            let packs = Vec::from_iter(entries.iter().map(|(id, fields)| (*id, node(fields))));
            let nodes = packs.iter().map(|(id, pack)| Node { id: *id, listpack: pack.view() });
            out.stream(nodes, meta, groups)
        }
        Value::Other(_) => unreachable!("only read"),
    }
}

fn write_hash(
    out: ValueWriter<'_, Bytes>,
    fields: &[(Bytes, Bytes, Option<i64>)],
    packed: bool,
) -> Result<(), WriteError> {
    let earliest = fields.iter().filter_map(|field| field.2).min();
    if !packed {
        let items = fields.iter().map(|(name, value, at)| {
            let (name, value) = (Element::new(name), Element::new(value));
            Item::Field(Field { name, value, expires_at: *at })
        });
        let expiring = earliest.map(|earliest| Collection::ExpiringHash { earliest });
        return out.items(expiring.unwrap_or(Collection::Hash), fields.len(), items);
    }
    let flat = fields.iter().cloned().flat_map(|(name, value, at)| {
        [name, value].into_iter().chain(earliest.map(|_| text(at.unwrap_or(0))))
    });
    let pack = listpack(&Vec::from_iter(flat));
    let shape = if earliest.is_some() { Packed::ExpiringHash } else { Packed::Hash };
    out.packed(shape(pack.view()))
}

/// A node of one entry, which has fields of its own.
fn node(fields: &[(Bytes, Bytes)]) -> Listpack {
    let mut flat = Vec::from([1, 0, 0, 0, 0, 0, 0, fields.len()].map(text));
    flat.extend(fields.iter().cloned().flat_map(<[Bytes; 2]>::from));
    flat.push(text(4 + 2 * fields.len()));
    listpack(&flat)
}

pub(crate) fn text(value: impl ToString) -> Bytes {
    value.to_string().into_bytes()
}

pub(crate) fn listpack(texts: &[impl AsRef<[u8]>]) -> Listpack {
    Listpack::from_elements(&Vec::from_iter(texts.iter().map(|text| Element::new(text.as_ref()))))
}

fn elements(texts: &[Bytes]) -> impl Iterator<Item = Item<'_>> {
    texts.iter().map(|text| Item::Element(Element::new(text)))
}

pub(crate) fn load(file: &[u8]) -> Result<Vec<Key>, Error> {
    read_keys(&mut Reader::new(file)?)
}

pub(crate) fn read_keys<S: Source>(reader: &mut Reader<S>) -> Result<Vec<Key>, Error> {
    let mut keys = Vec::new();
    while let Some(record) = reader.next_record()? {
        if let Record::Key(key, value) = record {
            let KeyHeader { name, expires_at, .. } = key.header;
            keys.push(Key { db: key.db, name: name.into(), expires_at, value: read_value(value)? });
        }
    }
    Ok(keys)
}

pub(crate) fn read_value<S: Source>(reader: &mut ValueReader<S>) -> Result<Value, Error> {
    let mut value = match reader.kind() {
        Kind::String => Value::String(Vec::new()),
        Kind::List => Value::List(Vec::new()),
        Kind::Set => Value::Set(Vec::new()),
        Kind::SortedSet => Value::SortedSet(Vec::new()),
        Kind::Hash => Value::Hash(Vec::new()),
        Kind::Stream => Value::Stream(Vec::new(), StreamMeta::default(), Vec::new()),
        Kind::Array | Kind::Module(_) | Kind::Other(_) => Value::Other(Vec::new()),
    };
    while let Some(part) = reader.next_part()? {
        match (&mut value, part) {
            (Value::String(text), Part::String(element)) => *text = bytes(element),
            (value, Part::Item(item)) => add(value, item),
            (value, Part::Packed(packed)) => packed.items().for_each(|item| add(value, item)),
            (Value::Stream(entries, ..), Part::StreamNode(node)) => {
                entries.extend(node.entries().map(|entry| {
                    (entry.id, entry.fields.map(|(f, v)| (bytes(f), bytes(v))).collect())
                }));
            }
            (Value::Stream(_, meta, _), Part::StreamMeta(found)) => *meta = *found,
            (Value::Stream(.., groups), Part::StreamGroup(group)) => groups.push(group.clone()),
            (Value::Other(parts), part) => parts.push(format!("{part:?}")),
            (value, part) => panic!("{part:?} is no part of {value:?}"),
        }
    }
    if let Value::Set(members) = &mut value {
        members.sort();
    }
    Ok(value)
}

fn add(value: &mut Value, item: Item<'_>) {
    match (value, item) {
        (Value::List(all) | Value::Set(all), Item::Element(element)) => all.push(bytes(element)),
        (Value::SortedSet(all), Item::Scored(name, score)) => all.push((bytes(name), score)),
        (Value::Hash(all), Item::Field(field)) => {
            all.push((bytes(field.name), bytes(field.value), field.expires_at));
        }
        (value, item) => panic!("{item:?} is no item of {value:?}"),
    }
}

fn bytes(element: Element<'_>) -> Bytes {
    element.text().to_vec()
}

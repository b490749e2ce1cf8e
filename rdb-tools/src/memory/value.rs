//! Reads a value, and sizes it in the encoding that a load would give it.
//!
//! What is packed in the dump stays packed, as the writer's limits evidently allowed it. The rest
//! is packed if it is within the default limits.

use amber_rdb::listpack::encoded_len;
use amber_rdb::{
    ArrayValue, Element, Error, Item, KeyHeader, Kind, ModuleItem, Packed, Part, ValueReader,
};

use super::layout::{Layout, Ttls};
use crate::data::Decoded;

const EMPTY_LISTPACK: u64 = 7;
const LIST_NODE_SIZE: u64 = 8192;
const LONGEST_PACKED_ELEMENT: u64 = 64;
const MOST_PACKED_MEMBERS: u64 = 128;
const MOST_PACKED_FIELDS: u64 = 512;
const MOST_PACKED_INTEGERS: u64 = 512;

type Value<'a> = ValueReader<&'a [u8]>;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Footprint {
    pub(crate) bytes: u64,
    pub(crate) encoding: &'static str,
    /// A string's are its bytes.
    pub(crate) elements: u64,
    pub(crate) longest_element: u64,
}

impl Footprint {
    fn see(&mut self, element: Element<'_>) {
        self.longest_element = self.longest_element.max(element.text_len() as u64);
    }
}

/// Of a key with its value, less its share of the database's tables.
pub(super) fn measure(
    layout: &dyn Layout,
    key: &KeyHeader<'_>,
    value: &mut Value<'_>,
) -> Result<Footprint, Error> {
    let mut footprint = match value.kind() {
        Kind::String => return string(layout, key, value),
        Kind::List => list(layout, value)?,
        Kind::Set | Kind::SortedSet | Kind::Hash => collection(layout, value)?,
        Kind::Stream => stream(layout, value)?,
        Kind::Array => array(layout, value)?,
        Kind::Module(_) => match Decoded::of(value)? {
            Some(decoded) => Footprint {
                bytes: layout.module_value(&decoded),
                encoding: "module",
                elements: decoded.data().elements(),
                longest_element: 0,
            },
            None => as_saved("module", value)?,
        },
        Kind::Other(_) => as_saved("other", value)?,
    };
    footprint.bytes += layout.key(key);
    Ok(footprint)
}

fn string(
    layout: &dyn Layout,
    key: &KeyHeader<'_>,
    value: &mut Value<'_>,
) -> Result<Footprint, Error> {
    let Some(Part::String(text)) = value.next_part()? else {
        unreachable!("a string has one part");
    };
    let ((bytes, encoding), len) = (layout.string(key, text), text.text_len() as u64);
    Ok(Footprint { bytes, encoding, elements: len, longest_element: len })
}

fn list(layout: &dyn Layout, value: &mut Value<'_>) -> Result<Footprint, Error> {
    let mut list = Footprint { encoding: "quicklist", ..Footprint::default() };
    let (mut nodes, mut last_size) = (0, 0);
    while let Some(part) = value.next_part()? {
        let size = match part {
            Part::Packed(packed) => {
                packed.items().for_each(|item| list.see(item.name()));
                list.elements += packed.len() as u64;
                packed_size(packed)
            }
            Part::Item(item) => {
                list.see(item.name());
                list.elements += 1;
                let added = encoded_len(item.name()) as u64;
                if nodes > 0 && last_size + added <= LIST_NODE_SIZE {
                    last_size += added;
                    continue;
                }
                EMPTY_LISTPACK + added
            }
            _ => continue,
        };
        if nodes > 0 {
            list.bytes += layout.block(layout.list_buffer(last_size));
        }
        nodes += 1;
        last_size = size;
    }
    if nodes == 1 && last_size <= LIST_NODE_SIZE && layout.packs(Kind::List, false) {
        let (bytes, encoding) = layout.packed(layout.list_buffer(last_size), false);
        list.bytes = bytes;
        list.encoding = encoding;
    } else {
        list.bytes += layout.block(layout.list_buffer(last_size)) + layout.list_links(nodes);
    }
    Ok(list)
}

/// A set, sorted set or hash, sized in each encoding until its end shows which applies.
#[derive(Default)]
struct Candidates {
    seen: Footprint,
    as_listpack: u64,
    as_items: u64,
    integer_width: u64,
    has_text: bool,
    ttls: Option<Ttls>,
}

impl Candidates {
    fn add(&mut self, layout: &dyn Layout, item: Item<'_>) {
        self.seen.elements += 1;
        self.seen.see(item.name());
        self.as_items += layout.item(item);
        self.as_listpack += encoded_len(item.name()) as u64;
        match item {
            Item::Element(member) => match member.as_int() {
                Some(number) => self.integer_width = self.integer_width.max(width(number)),
                None => self.has_text = true,
            },
            Item::Scored(_, score) if score.fract() == 0.0 => {
                self.as_listpack += encoded_len(Element::Int(score as i64)) as u64;
            }
            Item::Scored(..) => self.as_listpack += 18,
            Item::Field(field) => {
                self.seen.see(field.value);
                self.as_listpack += encoded_len(field.value) as u64;
            }
        }
        if let Some(at) = item.expires_at() {
            let ttls = self.ttls.get_or_insert(Ttls { count: 0, earliest: at, latest: at });
            ttls.count += 1;
            ttls.earliest = ttls.earliest.min(at);
            ttls.latest = ttls.latest.max(at);
        }
    }

    /// The size of the listpack that the default limits would make of it.
    fn packable_size(&self, kind: Kind) -> Option<u64> {
        let Footprint { elements, longest_element, .. } = self.seen;
        let most = if kind == Kind::Hash { MOST_PACKED_FIELDS } else { MOST_PACKED_MEMBERS };
        let expiries = self.ttls.map_or(0, |ttls| 2 * elements + 8 * ttls.count);
        (elements <= most && longest_element <= LONGEST_PACKED_ELEMENT)
            .then_some(EMPTY_LISTPACK + self.as_listpack + expiries)
    }
}

fn collection(layout: &dyn Layout, value: &mut Value<'_>) -> Result<Footprint, Error> {
    let kind = value.kind();
    let mut all = Candidates::default();
    let (mut listpack_size, mut intset_size) = (None, None);
    while let Some(part) = value.next_part()? {
        match part {
            Part::Item(item) => all.add(layout, item),
            Part::Packed(packed) => {
                packed.items().for_each(|item| all.add(layout, item));
                match packed {
                    Packed::Intset(_) => intset_size = Some(packed_size(packed)),
                    _ => listpack_size = Some(packed_size(packed)),
                }
            }
            _ => {}
        }
    }
    let (count, has_ttls) = (all.seen.elements, all.ttls.is_some());
    if kind == Kind::Set
        && listpack_size.is_none()
        && !all.has_text
        && count <= MOST_PACKED_INTEGERS
    {
        intset_size = intset_size.or(Some(8 + count * all.integer_width));
    }
    let (bytes, encoding) = match (intset_size, listpack_size.or(all.packable_size(kind))) {
        (Some(size), _) => (layout.block(size), "intset"),
        (_, Some(size)) if layout.packs(kind, has_ttls) => layout.packed(size, has_ttls),
        _ => (
            all.as_items + layout.index(kind, count, all.ttls),
            if kind == Kind::SortedSet { "skiplist" } else { "hashtable" },
        ),
    };
    Ok(Footprint { bytes, encoding, ..all.seen })
}

fn stream(layout: &dyn Layout, value: &mut Value<'_>) -> Result<Footprint, Error> {
    let mut stream = Footprint { encoding: "stream", ..Footprint::default() };
    let mut trees = layout.stream();
    while let Some(part) = value.next_part()? {
        match part {
            Part::StreamNode(node) => {
                trees.add_node(node.id);
                stream.bytes += layout.block(node.listpack.byte_len() as u64);
                for (name, value) in node.entries().flat_map(|entry| entry.fields) {
                    stream.see(name);
                    stream.see(value);
                }
            }
            Part::StreamMeta(meta) => stream.elements = meta.length,
            Part::StreamGroup(group) => trees.add_group(group),
            _ => {}
        }
    }
    stream.bytes += trees.finish();
    Ok(stream)
}

/// A slot holds a number or a few bytes itself, and points to anything longer.
fn array(layout: &dyn Layout, value: &mut Value<'_>) -> Result<Footprint, Error> {
    let mut array = Footprint { bytes: 160, encoding: "array", ..Footprint::default() };
    while let Some(part) = value.next_part()? {
        let Part::ArraySlot(_, slot) = part else { continue };
        array.elements += 1;
        array.bytes += 10;
        if let ArrayValue::Element(element) = slot {
            array.see(element);
            if element.as_int().is_none() && element.text_len() > 7 {
                array.bytes += layout.block(element.text_len() as u64 + 2);
            }
        }
    }
    Ok(array)
}

/// Only its module or its server knows its layout, so this is the size of what that saved.
fn as_saved(encoding: &'static str, value: &mut Value<'_>) -> Result<Footprint, Error> {
    let mut module = Footprint { encoding, ..Footprint::default() };
    while let Some(part) = value.next_part()? {
        module.elements += 1;
        module.bytes += match part {
            Part::Module(ModuleItem::String(text)) | Part::String(text) | Part::Path(text) => {
                module.see(text);
                text.text_len() as u64
            }
            Part::PathField(name, text) => {
                module.see(name);
                module.see(text);
                (name.text_len() + text.text_len()) as u64
            }
            _ => 8,
        };
    }
    Ok(module)
}

fn packed_size(packed: Packed<'_>) -> u64 {
    (match packed {
        Packed::Intset(set) => set.as_bytes().len(),
        Packed::List(pack)
        | Packed::Set(pack)
        | Packed::SortedSet(pack)
        | Packed::Hash(pack)
        | Packed::ExpiringHash(pack) => pack.byte_len(),
    }) as u64
}

fn width(number: i64) -> u64 {
    match number {
        _ if i16::try_from(number).is_ok() => 2,
        _ if i32::try_from(number).is_ok() => 4,
        _ => 8,
    }
}

//! The values of lines. Collections get the plain encodings, which a server packs as it loads.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use amber_rdb::listpack::ListpackBuilder;
use amber_rdb::stream::{self, FLAG_SAME_FIELDS, Node, StreamId, StreamMeta};
use amber_rdb::{
    Collection, Element, Field, Item, Kind, MAX_ARRAY_INDEX, ModuleId, ValueWriter, Version,
};
use amber_store::{Object, snapshot};
use serde::Deserialize;

use super::line::Refusal;
use crate::json::model::{Bytes, Group, Id, Idempotency};

/// Redis's defaults for the size of a stream's nodes.
const NODE_ENTRIES: usize = 100;
const NODE_BYTES: usize = 4096;

type Out<'a, W> = ValueWriter<'a, W>;

pub(super) fn list<W: Write>(json: &str, out: Out<'_, W>) -> Result<(), Refusal> {
    elements(Collection::List, json, out)
}

pub(super) fn set<W: Write>(json: &str, out: Out<'_, W>) -> Result<(), Refusal> {
    elements(Collection::Set, json, out)
}

/// Returns the version that it needs.
pub(super) fn expiring_set<W: Write>(
    json: &str,
    expiries: &[(Bytes<'_>, i64)],
    out: Out<'_, W>,
) -> Result<Version, Refusal> {
    let all: Vec<Bytes<'_>> = serde_json::from_str(json)?;
    let earliest = expiries.iter().map(|&(_, at)| at).min().unwrap_or(0);
    let mut unused: HashMap<&[u8], i64> =
        expiries.iter().map(|(member, at)| (member.as_ref(), *at)).collect();
    let mut items = out.begin_items(Collection::ExpiringSet { earliest }, all.len())?;
    for member in &all {
        items.push_member(member.element(), unused.remove(member.as_ref()))?;
    }
    if !unused.is_empty() {
        return Err("`member_expiries` names a member that the set does not have".into());
    }
    Ok(items.finish().map(|()| Version::REDIS_8_12)?)
}

/// Returns the version that it needs.
pub(super) fn path_hash<W: Write>(json: &str, out: Out<'_, W>) -> Result<Version, Refusal> {
    let paths: Vec<(Bytes<'_>, Vec<(Bytes<'_>, Bytes<'_>)>)> = serde_json::from_str(json)?;
    Ok(out.path_hash(&paths).map(|()| Version::VALKEY_9_2)?)
}

/// Returns the version that it needs.
pub(super) fn limiter<W: Write>(json: &str, out: Out<'_, W>) -> Result<Version, Refusal> {
    let time = serde_json::from_str::<Bytes<'_>>(json)?.element().as_int();
    out.limiter(time.ok_or("a limiter's value is a whole number")?)?;
    Ok(Version::REDIS_8_10)
}

/// A module's value, in `encoding` or else in the newest.
pub(super) fn object<W: Write>(
    object: Object,
    encoding: Option<u16>,
    out: Out<'_, W>,
) -> Result<(), Refusal> {
    let known =
        |encoding| Kind::Module(ModuleId::new(object.kind().name(), encoding)?).module_type();
    if encoding.is_some_and(|encoding| known(encoding).is_none()) {
        return Err("this type cannot be written in that `encoding`; remove it".into());
    }
    Ok(snapshot::write_object(&object, encoding, out)?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a list of values, or an object with `slots`")]
struct Array<'a> {
    #[serde(borrow)]
    slots: Vec<(u64, Bytes<'a>)>,
    last_inserted: Option<u64>,
}

/// Returns the version that it needs. As in a dump, the last value for an index counts.
pub(super) fn array<W: Write>(json: &str, out: Out<'_, W>) -> Result<Version, Refusal> {
    let Array { slots, last_inserted } = if json.starts_with('[') {
        let values: Vec<Option<Bytes<'_>>> = serde_json::from_str(json)?;
        let slots = (0..).zip(values).filter_map(|(index, value)| Some((index, value?)));
        Array { slots: slots.collect(), last_inserted: None }
    } else {
        serde_json::from_str(json)?
    };
    let slots = BTreeMap::from_iter(slots);
    let highest = slots.keys().next_back().ok_or("an array needs at least one value")?;
    if last_inserted.unwrap_or(0).max(*highest) > MAX_ARRAY_INDEX {
        return Err(Refusal::Invalid(format!("an array's highest index is {MAX_ARRAY_INDEX}")));
    }
    out.array(
        last_inserted,
        slots.len(),
        slots.iter().map(|(&index, value)| (index, value.element())),
    )?;
    Ok(Version::REDIS_8_8)
}

fn elements<W: Write>(collection: Collection, json: &str, out: Out<'_, W>) -> Result<(), Refusal> {
    let all: Vec<Bytes<'_>> = serde_json::from_str(json)?;
    Ok(out.items(collection, all.len(), all.iter().map(|one| Item::Element(one.element())))?)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"a score is a number, "inf" or "-inf""#)]
enum Score {
    Number(f64),
    Text(String),
}

pub(super) fn sorted_set<W: Write>(json: &str, out: Out<'_, W>) -> Result<(), Refusal> {
    let all: Vec<(Bytes<'_>, Score)> = serde_json::from_str(json)?;
    let mut items = out.begin_items(Collection::SortedSet, all.len())?;
    for (member, score) in &all {
        let score = match score {
            Score::Number(number) => *number,
            Score::Text(text) => amber_resp::parse_f64(text.as_bytes())
                .ok_or(r#"a score is a number, "inf" or "-inf""#)?,
        };
        items.push(Item::Scored(member.element(), score))?;
    }
    Ok(items.finish()?)
}

#[derive(Deserialize)]
#[serde(expecting = "[field, value] or [field, value, expiry]")]
struct HashField<'a>(
    #[serde(borrow)] Bytes<'a>,
    #[serde(borrow)] Bytes<'a>,
    #[serde(default)] Option<i64>,
);

/// Returns the version that it needs.
pub(super) fn hash<W: Write>(json: &str, out: Out<'_, W>) -> Result<Version, Refusal> {
    let all: Vec<HashField<'_>> = serde_json::from_str(json)?;
    let (collection, needs) = match all.iter().filter_map(|field| field.2).min() {
        Some(earliest) => (Collection::ExpiringHash { earliest }, Version::REDIS_7_4),
        None => (Collection::Hash, Version::REDIS_7_2),
    };
    let fields = all.iter().map(|HashField(name, value, expires_at)| {
        Item::Field(Field { name: name.element(), value: value.element(), expires_at: *expires_at })
    });
    out.items(collection, all.len(), fields)?;
    Ok(needs)
}

/// An ID, and fields that alternate with their values.
type Entry<'a> = (Id, Vec<Bytes<'a>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `entries`")]
struct Stream<'a> {
    #[serde(borrow)]
    entries: Vec<Entry<'a>>,
    last_id: Option<Id>,
    first_id: Option<Id>,
    max_deleted_id: Option<Id>,
    entries_added: Option<u64>,
    #[serde(borrow, default)]
    groups: Vec<Group<'a>>,
    #[serde(borrow)]
    idempotency: Option<Idempotency<'a>>,
}

/// Returns the version that it needs.
pub(super) fn stream<W: Write>(json: &str, out: Out<'_, W>) -> Result<Version, Refusal> {
    let found: Stream<'_> = serde_json::from_str(json)?;
    let entries = &found.entries;
    if entries.iter().any(|(_, fields)| fields.is_empty() || fields.len() % 2 != 0) {
        return Err("a stream's entry needs one or more fields, each with a value".into());
    }
    let id = |given: Option<Id>, entry: Option<&Entry<'_>>| {
        given.or(entry.map(|entry| entry.0)).map_or(StreamId::ZERO, |Id(id)| id)
    };
    let meta = StreamMeta {
        length: entries.len() as u64,
        last_id: id(found.last_id, entries.last()),
        first_id: id(found.first_id, entries.first()),
        max_deleted_id: id(found.max_deleted_id, None),
        entries_added: found.entries_added.unwrap_or(entries.len() as u64),
    };
    let groups = Vec::from_iter(found.groups.into_iter().map(stream::Group::from));
    let idempotency = found.idempotency.map(stream::Idempotency::from).unwrap_or_default();

    let nodes = Vec::from_iter(nodes(entries));
    let mut writer = out.begin_stream(nodes.len(), &groups, &idempotency)?;
    let mut builder = ListpackBuilder::new();
    nodes.into_iter().try_for_each(|entries| writer.push(node(entries, &mut builder)))?;
    writer.finish(&meta, &groups, &idempotency)?;

    let mut consumers = groups.iter().flat_map(|group| &group.consumers);
    Ok(if consumers.any(stream::Consumer::holds_released) {
        Version::REDIS_8_8
    } else if idempotency != stream::Idempotency::default() {
        Version::REDIS_8_6
    } else {
        Version::REDIS_7_2
    })
}

fn nodes<'e, 'a>(mut rest: &'e [Entry<'a>]) -> impl Iterator<Item = &'e [Entry<'a>]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = rest.iter().take(NODE_ENTRIES).take_while(|(_, fields)| {
            bytes += fields.iter().map(|Bytes(field)| field.len()).sum::<usize>();
            bytes <= NODE_BYTES
        });
        rest.split_off(..fitting.count().max(1))
    })
}

/// See [`Node`] for the layout.
fn node<'b>(entries: &[Entry<'_>], builder: &'b mut ListpackBuilder) -> Node<'b> {
    let count = |count: usize| Element::Int(count as i64);
    let (Id(id), first) = &entries[0];
    let names = first.iter().step_by(2).map(Bytes::element);
    builder.clear();
    builder.extend([entries.len(), 0, first.len() / 2].map(count));
    builder.extend(names.clone().chain([count(0)]));
    for (Id(entry), fields) in entries {
        let is_alike = fields.iter().step_by(2).map(Bytes::element).eq(names.clone());
        builder.push(Element::Int(if is_alike { FLAG_SAME_FIELDS } else { 0 }));
        let differences = [entry.ms.wrapping_sub(id.ms), entry.seq.wrapping_sub(id.seq)];
        builder.extend(differences.map(|difference| Element::Int(difference.cast_signed())));
        if is_alike {
            builder.extend(fields.iter().skip(1).step_by(2).map(Bytes::element));
            builder.push(count(3 + fields.len() / 2));
        } else {
            builder.push(count(fields.len() / 2));
            builder.extend(fields.iter().map(Bytes::element));
            builder.push(count(4 + fields.len()));
        }
    }
    Node { id: *id, listpack: builder.finish() }
}

//! The parts of a line that go through `serde`.

use std::borrow::Cow;
use std::fmt;

use amber_rdb::Element;
use amber_rdb::stream::{self, PendingEntry, StreamId, Window};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A string, or `{"hex": …}`. A whole number is read as its text.
pub struct Bytes<'a>(pub Cow<'a, [u8]>);

impl<'a> Bytes<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }

    pub fn element(&self) -> Element<'_> {
        Element::new(&self.0)
    }
}

impl AsRef<[u8]> for Bytes<'_> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => to.serialize_str(text),
            Err(_) => Hex(Bytes::of(&self.0)).serialize(to),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Bytes<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(BytesVisitor).map(Self)
    }
}

/// Bytes that are no text, even where they are UTF-8.
#[derive(Deserialize)]
pub struct Hex<'a>(#[serde(borrow)] pub Bytes<'a>);

impl Serialize for Hex<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map([("hex", hex::encode(&self.0))])
    }
}

impl From<Hex<'_>> for Box<[u8]> {
    fn from(Hex(Bytes(bytes)): Hex<'_>) -> Self {
        bytes.into()
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string or {"hex": "…"}"#)
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().to_vec().into())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(itoa::Buffer::new().format(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(itoa::Buffer::new().format(number))
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Encoded {
            hex: String,
        }
        let encoded = Encoded::deserialize(serde::de::value::MapAccessDeserializer::new(map))?;
        let decoded = hex::decode(encoded.hex);
        decoded.map(Cow::from).map_err(|error| Error::custom(format!("bad hex: {error}")))
    }
}

/// A stream ID, as `"MS-SEQ"`.
#[derive(Clone, Copy)]
pub struct Id(pub StreamId);

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        let id = text.split_once('-').and_then(|(ms, seq)| {
            Some(Self(StreamId { ms: ms.parse().ok()?, seq: seq.parse().ok()? }))
        });
        id.ok_or_else(|| Error::custom(format!("{text:?} is not a stream ID such as \"1-0\"")))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group<'a> {
    #[serde(borrow)]
    name: Bytes<'a>,
    last_delivered_id: Id,
    entries_read: Option<u64>,
    #[serde(borrow, default)]
    consumers: Vec<Consumer<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Consumer<'a> {
    #[serde(borrow)]
    name: Bytes<'a>,
    seen_at_ms: i64,
    active_at_ms: i64,
    /// An ID, the time of its last delivery, and the number of deliveries.
    pending: Vec<(Id, i64, u64)>,
}

impl<'a> From<&'a stream::Group> for Group<'a> {
    fn from(group: &'a stream::Group) -> Self {
        let pending = |id: &StreamId| {
            let entry = group.pending[group.pending.partition_point(|entry| entry.id < *id)];
            (Id(entry.id), entry.delivered_at, entry.deliveries)
        };
        let consumers = group.consumers.iter().map(|consumer| Consumer {
            name: Bytes((&consumer.name).into()),
            seen_at_ms: consumer.seen_at,
            active_at_ms: consumer.active_at,
            pending: consumer.pending.iter().map(pending).collect(),
        });
        Self {
            name: Bytes((&group.name).into()),
            last_delivered_id: Id(group.last_delivered),
            entries_read: group.entries_read,
            consumers: consumers.collect(),
        }
    }
}

impl From<Group<'_>> for stream::Group {
    fn from(group: Group<'_>) -> Self {
        let pending = group.consumers.iter().flat_map(|consumer| &consumer.pending);
        let mut pending = Vec::from_iter(pending.map(|&(Id(id), delivered_at, deliveries)| {
            PendingEntry { id, delivered_at, deliveries }
        }));
        pending.sort_unstable_by_key(|entry| entry.id);
        let consumers = group.consumers.into_iter().map(|consumer| stream::Consumer {
            name: consumer.name.0.into(),
            seen_at: consumer.seen_at_ms,
            active_at: consumer.active_at_ms,
            pending: consumer.pending.iter().map(|(Id(id), ..)| *id).collect(),
        });
        Self {
            name: group.name.0.into(),
            last_delivered: group.last_delivered_id.0,
            entries_read: group.entries_read,
            pending,
            consumers: consumers.collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Idempotency<'a> {
    seconds: u64,
    max_keys: u64,
    #[serde(borrow)]
    producers: Vec<(Bytes<'a>, Vec<(Bytes<'a>, Id)>)>,
}

impl<'a> From<&'a stream::Idempotency> for Idempotency<'a> {
    fn from(state: &'a stream::Idempotency) -> Self {
        let producers = state.producers.iter().map(|producer| {
            let keys = producer.keys.iter().map(|(key, id)| (Bytes(key.into()), Id(*id)));
            (Bytes((&producer.name).into()), keys.collect())
        });
        let Window { seconds, keys } = state.window;
        Self { seconds, max_keys: keys, producers: producers.collect() }
    }
}

impl From<Idempotency<'_>> for stream::Idempotency {
    fn from(state: Idempotency<'_>) -> Self {
        let producers = state.producers.into_iter().map(|(name, keys)| stream::Producer {
            name: name.0.into(),
            keys: keys.into_iter().map(|(key, Id(id))| (key.0.into(), id)).collect(),
        });
        let window = Window { seconds: state.seconds, keys: state.max_keys };
        Self { window, producers: producers.collect() }
    }
}

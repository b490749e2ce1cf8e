//! One line of JSON, as a record of the scratch dump.

use std::io::{self, Write};

use amber_convert::library_name;
use amber_rdb::payload::Payload;
use amber_rdb::{KeyHeader, Kind, OtherKind, Version, WriteError, Writer};
use amber_text::Escaped;
use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{numbers, value};
use crate::data::document::ArrayType;
use crate::data::{bloom, count_min, cuckoo, document, series, t_digest, top_k};
use crate::json::model::Bytes;

/// The first bytes of a key's metadata, and of a module's data outside keys.
const METADATA_OPCODE: u8 = 243;
const MODULE_AUX_OPCODE: u8 = 247;

pub(super) enum Refusal {
    Invalid(String),
    Unwritten(io::Error),
    /// The draft has to be in Valkey's dialect.
    NeedsValkey,
}

impl From<&str> for Refusal {
    fn from(why: &str) -> Self {
        Self::Invalid(why.into())
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        // Within a value, the position counts from the value's start.
        let position = format!(" at line {} column {}", error.line(), error.column());
        let why = error.to_string().replace(&position, "");
        let safe = why.split('"').map(|piece| format!("{:.300}", Escaped(piece)));
        Self::Invalid(Vec::from_iter(safe).join("\""))
    }
}

impl From<amber_rdb::Error> for Refusal {
    fn from(error: amber_rdb::Error) -> Self {
        Self::Invalid(format!("the value is not a sound DUMP payload: {error}"))
    }
}

impl From<WriteError> for Refusal {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Io(error) => Self::Unwritten(error),
            other => Self::Invalid(other.to_string()),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a key, a type and a value")]
struct Line<'a> {
    #[serde(default, rename = "v", deserialize_with = "known_version")]
    _version: (),
    #[serde(default)]
    db: u32,
    #[serde(borrow)]
    key: Option<Bytes<'a>>,
    #[serde(rename = "type", deserialize_with = "type_in_any_case")]
    kind: Type,
    /// For readers: the payload has it too.
    #[serde(rename = "module")]
    _module: Option<String>,
    /// Of a module's type, if that is not the newest.
    encoding: Option<u16>,
    #[serde(default)]
    array_types: Vec<ArrayType>,
    expires_at_ms: Option<i64>,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
    #[serde(default)]
    never_evict: bool,
    #[serde(borrow, default)]
    member_expiries: Vec<(Bytes<'a>, i64)>,
    #[serde(borrow)]
    module_metadata: Option<Bytes<'a>>,
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Type {
    String,
    List,
    Set,
    Zset,
    Hash,
    Stream,
    Array,
    Json,
    Timeseries,
    Bloom,
    Cuckoo,
    Cms,
    Topk,
    Tdigest,
    Module,
    Pathhash,
    Gcra,
    Bitmap,
    Function,
    ModuleData,
    Command,
}

/// A line's value, with its numbers as they were written.
#[derive(Deserialize)]
struct Verbatim<'a> {
    #[serde(borrow)]
    value: &'a RawValue,
}

fn type_in_any_case<'de, D: Deserializer<'de>>(from: D) -> Result<Type, D::Error> {
    Type::deserialize(String::deserialize(from)?.to_ascii_lowercase().into_deserializer())
}

fn known_version<'de, D: Deserializer<'de>>(from: D) -> Result<(), D::Error> {
    match u64::deserialize(from)? {
        1 | 2 => Ok(()),
        other => Err(Error::custom(format!("version {other} needs a newer rdb-tools"))),
    }
}

pub(super) struct Draft<W> {
    pub(super) writer: Writer<W>,
    pub(super) needs: Version,
    db: Option<u32>,
    libraries: std::collections::HashSet<Vec<u8>>,
}

impl<W: Write> Draft<W> {
    pub(super) fn new(writer: Writer<W>) -> Self {
        Self { writer, needs: Version::REDIS_7_2, db: None, libraries: Default::default() }
    }

    pub(super) fn add(&mut self, written: &RawValue) -> Result<(), Refusal> {
        let text = numbers::as_integers(written.get());
        let mut line: Line<'_> = serde_json::from_str(&text)?;
        // In a document, 1.0 and 1 are different values.
        if line.kind == Type::Json {
            line.value = serde_json::from_str::<Verbatim<'_>>(written.get())?.value;
        }
        let json = line.value.get();
        let needs = match (line.kind, &line.key) {
            (Type::Pathhash | Type::Command, _) if !self.writer.version().is_valkey() => {
                return Err(Refusal::NeedsValkey);
            }
            (Type::Command, None) => {
                self.select(line.db)?;
                self.writer.command(&serde_json::from_str::<Vec<Bytes<'_>>>(json)?)?;
                Version::VALKEY_9_2
            }
            (Type::Function, None) => return self.function(&serde_json::from_str(json)?),
            (Type::ModuleData, None) => {
                let stored = serde_json::from_str(json)?;
                return Ok(self.writer.module_aux(starting_with(MODULE_AUX_OPCODE, &stored)?)?);
            }
            (_, None) => return Err("missing field `key`".into()),
            (_, Some(name)) => self.key(&name.0, &line)?,
        };
        self.require(needs)
    }

    fn require(&mut self, version: Version) -> Result<(), Refusal> {
        if version.has_redis_8_state() && self.writer.version().is_valkey() {
            return Err(
                "only Redis holds this key, and another line has what only Valkey does".into()
            );
        }
        if version.number() > self.needs.number() {
            self.needs = version;
        }
        Ok(())
    }

    fn select(&mut self, db: u32) -> Result<(), WriteError> {
        if self.db.replace(db) == Some(db) { Ok(()) } else { self.writer.select_db(db) }
    }

    fn function(&mut self, Bytes(source): &Bytes<'_>) -> Result<(), Refusal> {
        let Escaped(name) = library_name(source);
        if name.is_empty() {
            return Err("a function library begins with `#!lua name=NAME`".into());
        }
        if !self.libraries.insert(name) {
            return Err("an earlier line has a function library of this name".into());
        }
        Ok(self.writer.function(source)?)
    }

    /// Returns the version that the key needs.
    fn key(&mut self, name: &[u8], line: &Line<'_>) -> Result<Version, Refusal> {
        self.select(line.db)?;
        if line.never_evict {
            self.require(Version::REDIS_8_12)?;
        }
        if line.module_metadata.is_some() {
            self.require(Version::REDIS_8_6)?;
        }
        let Line { expires_at_ms: expires_at, idle_seconds, frequency, .. } = *line;
        let mut out = self.writer.key(KeyHeader { name, expires_at, idle_seconds, frequency })?;
        if line.never_evict {
            out = out.never_evicted()?;
        }
        if let Some(stored) = &line.module_metadata {
            out = out.with_key_metadata(starting_with(METADATA_OPCODE, stored)?);
        }
        let json = line.value.get();
        match line.kind {
            Type::Set if !line.member_expiries.is_empty() => {
                return value::expiring_set(json, &line.member_expiries, out);
            }
            _ if !line.member_expiries.is_empty() => {
                return Err("only a set can be given `member_expiries`; remove them".into());
            }
            _ if !line.array_types.is_empty() && line.kind != Type::Json => {
                return Err("only a JSON document can be given `array_types`; remove them".into());
            }
            Type::Json => {
                value::object(document::build(json, &line.array_types)?, line.encoding, out)?
            }
            Type::Timeseries => value::object(series::build(json, name)?, line.encoding, out)?,
            Type::Bloom => value::object(bloom::build(json)?, line.encoding, out)?,
            Type::Cuckoo => value::object(cuckoo::build(json)?, line.encoding, out)?,
            Type::Cms => value::object(count_min::build(json)?, line.encoding, out)?,
            Type::Topk => value::object(top_k::build(json)?, line.encoding, out)?,
            Type::Tdigest => value::object(t_digest::build(json)?, line.encoding, out)?,
            _ if line.encoding.is_some() => {
                return Err("this type takes no `encoding`; remove it".into());
            }
            Type::String => out.string(serde_json::from_str::<Bytes<'_>>(json)?.element())?,
            Type::List => value::list(json, out)?,
            Type::Set => value::set(json, out)?,
            Type::Zset => value::sorted_set(json, out)?,
            Type::Hash => return value::hash(json, out),
            Type::Stream => return value::stream(json, out),
            Type::Pathhash => return value::path_hash(json, out),
            Type::Gcra => return value::limiter(json, out),
            Type::Array if serde_json::from_str::<Bytes<'_>>(json).is_err() => {
                return value::array(json, out);
            }
            Type::Array | Type::Module | Type::Bitmap => {
                let Bytes(payload) = serde_json::from_str(json)?;
                let raw = Payload::verify(&payload)?.value()?;
                let mut reader = raw.read()?;
                reader.skip()?;
                let needs = match (line.kind, reader.kind()) {
                    _ if reader.offset() != raw.end() => {
                        return Err("the payload is too long".into());
                    }
                    (Type::Array, Kind::Array) => Version::REDIS_8_8,
                    (Type::Module, Kind::Module(_)) => Version::REDIS_7_2,
                    (Type::Bitmap, Kind::Other(OtherKind::HugeBitmap)) => Version::REDIS_8_12,
                    _ => return Err("the payload is of another type".into()),
                };
                return Ok(out.verbatim(raw).map(|()| needs)?);
            }
            Type::Function | Type::ModuleData | Type::Command => {
                return Err("this type has no key".into());
            }
        }
        Ok(Version::REDIS_7_2)
    }
}

fn starting_with<'a>(opcode: u8, Bytes(stored): &'a Bytes<'_>) -> Result<&'a [u8], Refusal> {
    if stored.first() == Some(&opcode) {
        Ok(stored)
    } else {
        Err("this is not a module's data".into())
    }
}

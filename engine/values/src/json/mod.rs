//! Keys as lines of JSON. `docs/formats.md` defines them, and `import` reads them back.

pub mod model;
mod text;

use std::io::{self, Write};

use amber_rdb::{
    Command, CopyError, Item, Key, Kind, MemberExpiries, OtherKind, Part, ValueReader, payload,
};

use self::model::{Group, Idempotency};
pub use self::text::Harmless;
use self::text::JsonText;
use crate::data::Decoded;

/// Writes one key, as one line.
pub fn write_key(
    key: &Key<'_>,
    value: &mut ValueReader<&[u8]>,
    out: &mut impl Write,
) -> Result<(), CopyError> {
    let mut lines = JsonLines::new(out);
    lines.key(key, value)?;
    Ok(lines.flush()?)
}

pub struct JsonLines<W> {
    text: JsonText<W>,
    keeps_payloads: bool,
}

impl<W: Write> JsonLines<W> {
    pub fn new(sink: W) -> Self {
        Self { text: JsonText::new(sink), keeps_payloads: false }
    }

    /// Whether arrays and all values of modules are written as `DUMP` payloads.
    pub fn keeping_payloads(self, keeps_payloads: bool) -> Self {
        Self { keeps_payloads, ..self }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.text.flush()
    }

    /// A line for what belongs to no key.
    pub fn keyless(&mut self, kind: &str, value: &[u8]) -> io::Result<()> {
        self.text.raw(r#"{"v":1,"type":""#).raw(kind).raw(r#"","value":"#).bytes(value)?.raw("}\n");
        Ok(())
    }

    pub fn command(&mut self, command: &Command) -> io::Result<()> {
        self.text.raw(r#"{"v":1,"db":"#).integer(command.db).raw(r#","type":"command","value":["#);
        for word in &command.words {
            self.text.bytes(word)?.raw(",");
        }
        self.text.end_list().raw("}\n");
        Ok(())
    }

    pub fn key(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        if key.kind.is_collection() && value.parts_hint() == 0 {
            return Ok(());
        }
        let members = value.member_expiries()?;
        let decoded = if self.keeps_payloads { None } else { Decoded::of(value)? };
        let is_data = decoded.is_some() || (key.kind == Kind::Array && !self.keeps_payloads);
        self.header(key, is_data, value.key_metadata(), &members)?;
        match key.kind {
            Kind::Module(_) if let Some(decoded) = &decoded => {
                decoded.data().write_json(&mut Harmless(&mut self.text))?;
            }
            Kind::Array if is_data => self.array(value)?,
            Kind::String | Kind::Other(OtherKind::Limiter) => {
                if let Some(Part::String(string)) = value.next_part()? {
                    self.text.element(string)?;
                }
            }
            Kind::List | Kind::Set | Kind::SortedSet | Kind::Hash => {
                self.text.raw("[");
                value.for_each_item(|item| self.item(item).map_err(CopyError::from))?;
                self.text.end_list();
            }
            Kind::Stream => self.stream(value)?,
            Kind::Other(OtherKind::PathHash) => self.path_hash(value)?,
            Kind::Array | Kind::Module(_) | Kind::Other(OtherKind::HugeBitmap) => {
                self.text.hex(&payload::dump_raw(value.raw()?))?;
            }
        }
        self.text.raw("}\n");
        Ok(())
    }

    /// `is_data` is for what the first version of the format has as a payload.
    #[inline]
    fn header(
        &mut self,
        key: &Key<'_>,
        is_data: bool,
        metadata: &[u8],
        members: &MemberExpiries,
    ) -> io::Result<()> {
        let text = &mut self.text;
        text.raw(if is_data { r#"{"v":2,"db":"# } else { r#"{"v":1,"db":"# });
        text.integer(key.db).raw(r#","key":"#).bytes(key.header.name)?;
        match key.kind {
            Kind::String => text.raw(r#","type":"string""#),
            Kind::List => text.raw(r#","type":"list""#),
            Kind::Set => text.raw(r#","type":"set""#),
            Kind::SortedSet => text.raw(r#","type":"zset""#),
            Kind::Hash => text.raw(r#","type":"hash""#),
            Kind::Stream => text.raw(r#","type":"stream""#),
            Kind::Array => text.raw(r#","type":"array""#),
            Kind::Other(_) => text.raw(r#","type":"#).bytes(key.kind.to_string().as_bytes())?,
            Kind::Module(module) if is_data => {
                text.raw(r#","type":"#).bytes(key.kind.to_string().as_bytes())?;
                if key.kind != key.kind.in_newest_encoding() {
                    text.raw(r#","encoding":"#).integer(module.version());
                }
                &mut *text
            }
            Kind::Module(module) => {
                text.raw(r#","type":"module","module":"#).bytes(&module.name())?
            }
        };
        if let Some(at) = key.header.expires_at {
            text.raw(r#","expires_at_ms":"#).integer(at);
        }
        if let Some(seconds) = key.header.idle_seconds {
            text.raw(r#","idle_seconds":"#).integer(seconds);
        }
        if let Some(frequency) = key.header.frequency {
            text.raw(r#","frequency":"#).integer(frequency);
        }
        if key.is_never_evicted {
            text.raw(r#","never_evict":true"#);
        }
        if !members.is_empty() {
            text.raw(r#","member_expiries":["#);
            for (member, at) in members.iter() {
                text.raw("[").bytes(member)?.raw(",").integer(at).raw("],");
            }
            text.end_list();
        }
        if !metadata.is_empty() {
            text.raw(r#","module_metadata":"#).hex(metadata)?;
        }
        text.raw(r#","value":"#);
        Ok(())
    }

    #[inline]
    fn item(&mut self, item: Item<'_>) -> io::Result<()> {
        let text = &mut self.text;
        match item {
            Item::Element(element) => text.element(element)?.raw(","),
            Item::Scored(member, score) => {
                text.raw("[").element(member)?.raw(",").score(score).raw("],")
            }
            Item::Field(field) => {
                text.raw("[").element(field.name)?.raw(",").element(field.value)?;
                if let Some(at) = field.expires_at {
                    text.raw(",").integer(at);
                }
                text.raw("],")
            }
        };
        Ok(())
    }

    fn array(&mut self, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        let text = self.text.raw(r#"{"slots":["#);
        let mut cursor = None;
        while let Some(part) = value.next_part()? {
            match part {
                Part::ArrayCursor(index) => cursor = Some(index),
                Part::ArraySlot(index, slot) => {
                    text.raw("[").integer(index).raw(",").bytes(&slot.text())?.raw("],");
                }
                _ => {}
            }
        }
        text.end_list();
        if let Some(index) = cursor {
            text.raw(r#","last_inserted":"#).integer(index);
        }
        text.raw("}");
        Ok(())
    }

    fn path_hash(&mut self, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        let text = self.text.raw("[");
        let mut is_in_path = false;
        while let Some(part) = value.next_part()? {
            match part {
                Part::Path(path) => {
                    if is_in_path {
                        text.end_list().raw("],");
                    }
                    is_in_path = true;
                    text.raw("[").element(path)?.raw(",[");
                }
                Part::PathField(name, value) => {
                    text.raw("[").element(name)?.raw(",").element(value)?.raw("],");
                }
                _ => {}
            }
        }
        if is_in_path {
            text.end_list().raw("]");
        }
        text.end_list();
        Ok(())
    }

    fn stream(&mut self, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        let text = &mut self.text;
        text.raw(r#"{"entries":["#);
        while let Some(part) = value.next_part()? {
            match part {
                Part::StreamNode(node) => {
                    for entry in node.entries() {
                        text.raw("[").id(entry.id).raw(",[");
                        for (field, value) in entry.fields {
                            text.element(field)?.raw(",").element(value)?.raw(",");
                        }
                        text.end_list().raw("],");
                    }
                }
                Part::StreamMeta(meta) => {
                    text.end_list().raw(r#","last_id":"#).id(meta.last_id);
                    text.raw(r#","first_id":"#).id(meta.first_id);
                    text.raw(r#","max_deleted_id":"#).id(meta.max_deleted_id);
                    text.raw(r#","entries_added":"#).integer(meta.entries_added);
                    text.raw(r#","groups":["#);
                }
                Part::StreamGroup(group) => {
                    text.serialized(&Group::from(group))?.raw(",");
                }
                _ => {}
            }
        }
        text.end_list();
        let idempotency = value.stream_idempotency();
        if *idempotency != Default::default() {
            text.raw(r#","idempotency":"#).serialized(&Idempotency::from(idempotency))?;
        }
        text.raw("}");
        Ok(())
    }
}

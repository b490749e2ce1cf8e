//! A dump's records as the commands that rebuild them.

mod array;
mod sink;
mod stream;

use std::io::{self, Write};

use amber_resp::FloatText;

pub use self::sink::{CommandSink, RespSink, WordSink};
use crate::exact::ExactValue;
use crate::{
    Command, CopyError, Element, Item, Key, Kind, OtherKind, Part, RawValue, Source, ValueReader,
    payload,
};

/// A key or library replaces one of the same name. A large key goes in pieces.
pub struct Rebuilder<C> {
    commands: C,
    db: Option<u32>,
    keeps_idempotency: bool,
}

impl<W: Write> Rebuilder<RespSink<W>> {
    /// Writes RESP to `out`, which needs no buffer: each `write_all` is a run of whole commands.
    pub fn new(out: W) -> Self {
        Self::to(RespSink::new(out))
    }

    /// Writes what is buffered, and flushes the sink.
    pub fn finish(self) -> io::Result<W> {
        self.commands.finish()
    }
}

impl<F: FnMut(&[&[u8]]) -> io::Result<()>> Rebuilder<WordSink<F>> {
    /// Calls `take` with the words of each command, as soon as it is whole.
    pub fn calling(take: F) -> Self {
        Self::to(WordSink::new(take))
    }
}

impl<C: CommandSink> Rebuilder<C> {
    fn to(commands: C) -> Self {
        Self { commands, db: None, keeps_idempotency: false }
    }

    /// A stream that remembers anything for `XADD IDMP` becomes a `RESTORE`, which only a server
    /// that reads the dump's version takes. Otherwise that is left out.
    pub fn with_idempotency(self) -> Self {
        Self { keeps_idempotency: true, ..self }
    }

    pub fn function(&mut self, source: &[u8]) -> io::Result<()> {
        self.commands.send(&[b"FUNCTION", b"LOAD", b"REPLACE", source])
    }

    pub fn script(&mut self, source: &[u8]) -> io::Result<()> {
        self.commands.send(&[b"SCRIPT", b"LOAD", source])
    }

    /// Passes on a command that was among the keys.
    pub fn command(&mut self, command: &Command) -> io::Result<()> {
        self.select(command.db)?;
        // It may select another.
        self.db = None;
        self.commands.send(&Vec::from_iter(command.words.iter().map(Vec::as_slice)))
    }

    /// A module's value becomes a `RESTORE`, in the version of its dump.
    pub fn key<S: Source>(
        &mut self,
        key: &Key<'_>,
        value: &mut ValueReader<S>,
    ) -> Result<(), CopyError> {
        let name = key.header.name;
        self.select(key.db)?;
        let member_expiries = value.member_expiries()?;
        match key.kind {
            Kind::String => {
                if let Some(Part::String(string)) = value.next_part()? {
                    self.commands.send(&[b"SET", name, &string.text()])?;
                }
            }
            Kind::List => self.collection(b"RPUSH", name, value)?,
            Kind::Set => self.collection(b"SADD", name, value)?,
            Kind::SortedSet => self.collection(b"ZADD", name, value)?,
            Kind::Hash => self.collection(b"HSET", name, value)?,
            Kind::Stream => match value.raw()? {
                raw if self.keeps_idempotency && stream::has_idempotency(raw)? => {
                    self.restore(name, raw)?
                }
                raw => stream::export(&mut self.commands, name, raw)?,
            },
            Kind::Array => array::export(&mut self.commands, name, value)?,
            Kind::Other(OtherKind::PathHash) => self.path_hash(name, value)?,
            Kind::Module(_) | Kind::Other(_) => self.restore(name, value.raw()?)?,
        }
        for (member, at) in member_expiries.iter() {
            let at = Element::Int(at).text();
            if value.version().has_redis_8_12_types() {
                self.commands.send(&[b"SPEXPIREAT", name, &at, b"MEMBERS", b"1", member])?;
            } else {
                // In an earlier version they are KeyDB's.
                self.commands.send(&[b"PEXPIREMEMBERAT", name, member, &at])?;
            }
        }
        if key.is_never_evicted {
            self.commands.send(&[b"BLESS", b"SET", name, b"NO-EVICT"])?;
        }
        Ok(self.expire(name, key.header.expires_at)?)
    }

    /// Replaces the key that was rebuilt last, and which had that expiry.
    pub fn exact_value(&mut self, value: ExactValue<'_>, expiry: Option<i64>) -> io::Result<()> {
        self.commands.send(&[b"RESTORE", value.key, b"0", value.payload, b"REPLACE"])?;
        self.expire(value.key, expiry)
    }

    fn expire(&mut self, key: &[u8], expiry: Option<i64>) -> io::Result<()> {
        let Some(at) = expiry else { return Ok(()) };
        self.commands.send(&[b"PEXPIREAT", key, &Element::Int(at).text()])
    }

    fn select(&mut self, db: u32) -> io::Result<()> {
        if self.db.replace(db) == Some(db) {
            return Ok(());
        }
        self.commands.send(&[b"SELECT", &Element::Int(db.into()).text()])
    }

    fn path_hash<S: Source>(
        &mut self,
        key: &[u8],
        value: &mut ValueReader<S>,
    ) -> Result<(), CopyError> {
        self.commands.send(&[b"DEL", key])?;
        let mut path = Vec::new();
        while let Some(part) = value.next_part()? {
            match part {
                Part::Path(next) => path = next.text().to_vec(),
                Part::PathField(name, text) => {
                    let (name, text) = (name.text(), text.text());
                    self.commands.send(&[b"PHSET", key, &path, b"FIELDS", b"1", &name, &text])?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn restore(&mut self, key: &[u8], value: RawValue<'_>) -> io::Result<()> {
        self.commands.send(&[b"RESTORE", key, b"0", &payload::dump_raw(value), b"REPLACE"])
    }

    fn collection<S: Source>(
        &mut self,
        command: &[u8],
        key: &[u8],
        value: &mut ValueReader<S>,
    ) -> Result<(), CopyError> {
        let commands = &mut self.commands;
        commands.send(&[b"DEL", key])?;
        let start = [command, key];
        value.for_each_item(|item| {
            let name = item.name().text();
            match item {
                Item::Element(_) => commands.gather(&start, &[&name])?,
                Item::Scored(_, score) => {
                    commands.gather(&start, &[&FloatText::new(score), &name])?
                }
                Item::Field(field) => commands.gather(&start, &[&name, &field.value.text()])?,
            }
            if let Some(at) = item.expires_at() {
                commands.send_gathered(&start)?;
                let at = Element::Int(at).text();
                commands.send(&[b"HPEXPIREAT", key, &at, b"FIELDS", b"1", &name])?;
            }
            Ok::<_, CopyError>(())
        })?;
        Ok(commands.send_gathered(&start)?)
    }
}

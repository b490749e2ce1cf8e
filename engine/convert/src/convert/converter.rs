//! Copying dumps' records to one or more new dumps.

use std::io::Write;

use amber_rdb::exact::{EXACT_FIELD, is_exact_field};
use amber_rdb::support::{DEFAULT_DATABASES, Foreign};
use amber_rdb::{
    CopyError, Element, Key, KeyHeader, KeyMetadata, Kind, OtherKind, Reader, Record, ValueReader,
    ValueWriter, Version, WriteError, WriteOptions, Writer,
};
use amber_resp::Identity;
use amber_text::{Escaped, Time};

use super::losses::Losses;
use super::value::{Clock, Collected, StreamSurvey, write_whole};
use super::{Options, Ttl, Whole};
use crate::{Dump, Error, KeyMap, Loss, Observer, Target, library_name};

/// Decides where records go.
pub trait Router {
    /// Whether one output gets them all, so that the dump's counts of keys still hold.
    const KEEPS_ALL_KEYS: bool = false;

    /// The index of the output for a key that has passed the filter.
    fn route(&mut self, key: &Key<'_>) -> Result<Option<usize>, Error>;

    /// Whether the outputs get the function library or module data that was just read.
    fn keeps_keyless(&mut self) -> bool {
        true
    }

    fn keeps_library(&mut self, _source: &[u8]) -> bool {
        self.keeps_keyless()
    }

    /// Whether the first output has all the keys that Valkey's commands among them are meant for.
    fn keeps_commands(&self) -> bool {
        Self::KEEPS_ALL_KEYS
    }
}

/// A dump that is being written.
pub struct Sink<W> {
    writer: Writer<W>,
    db: Option<u32>,
    pub keys: u64,
}

impl<W: Write> Sink<W> {
    fn select(&mut self, db: u32) -> Result<(), WriteError> {
        if self.db.replace(db) == Some(db) { Ok(()) } else { self.writer.select_db(db) }
    }

    fn key<'a>(
        &'a mut self,
        key: &Key<'a>,
        metadata: &[u8],
    ) -> Result<ValueWriter<'a, W>, WriteError> {
        self.select(key.db)?;
        self.keys += 1;
        let value = self.writer.key(key.header)?;
        let value = if key.is_never_evicted { value.never_evicted()? } else { value };
        Ok(value.with_key_metadata(metadata))
    }

    pub(super) fn aux(&mut self, name: &[u8], value: Element<'_>) -> Result<(), WriteError> {
        self.writer.aux(name, value)
    }

    pub fn finish(self) -> Result<W, Error> {
        Ok(self.writer.finish()?)
    }
}

pub struct Converter<'a> {
    options: &'a Options,
    map: Option<&'a KeyMap>,
    version: Version,
    keeps_modules: bool,
    is_for_amberkv: bool,
    highest_db: u32,
    now: Time,
    /// For a restore, when the backup was taken. What had expired by then does not come back.
    moment: Option<Time>,
    identity: Option<Identity>,
    is_base: bool,
    /// Valkey's commands among the keys were meant for the whole of the data, as it was saved.
    keeps_commands: bool,
    losses: Losses,
}

impl<'a> Converter<'a> {
    /// `usual` is the version if the options name none. Then module data stays, unless dropped.
    pub fn new(options: &'a Options, usual: Version) -> Self {
        let target = &options.target;
        let usual = if usual.is_writable() { usual.read_as() } else { Version::REDIS_6_2 };
        let is_same_server = target.version().is_none() && !target.drop.contains(&Loss::Modules);
        let is_for_amberkv = target.to == Some(Target::Amberkv);
        Self {
            options,
            map: None,
            version: target.version().unwrap_or(usual),
            keeps_modules: !is_for_amberkv && (target.keep_modules || is_same_server),
            is_for_amberkv,
            highest_db: 0,
            now: Time::now(),
            moment: None,
            identity: None,
            is_base: false,
            keeps_commands: options.ttl == Ttl::Keep && !options.filter.is_active(),
            losses: Losses::default(),
        }
    }

    /// Gives the keys of one dump the names and the database that `map` says.
    pub fn mapping(self, map: &'a KeyMap) -> Self {
        let map = Some(map).filter(|map| map.is_active());
        Self { map, keeps_commands: self.keeps_commands && map.is_none(), ..self }
    }

    /// For a restore of a backup that was taken at `moment`.
    pub(crate) fn restoring(self, moment: Option<Time>, identity: Option<Identity>) -> Self {
        // A date in the future is a wrong clock's, and must expire no key that is still alive.
        Self { moment: moment.map(|moment| moment.min(self.now)), identity, ..self }
    }

    /// For data that is only a start, as a log's base is. What follows may still save its expired
    /// keys, and make those that a filter asks for.
    pub(crate) fn for_base(self) -> Self {
        Self { is_base: true, ..self }
    }

    /// For a copy that is sent to a server key by key.
    pub(crate) fn for_replay(self) -> Self {
        Self { keeps_commands: false, ..self }
    }

    /// Converts one sound dump to one output.
    pub fn write(mut self, dump: &Dump, out: impl Write) -> Result<(), Error> {
        if let Some(map) = self.map {
            let unused = map.require_fit(dump, &self.options.filter)?;
            if !self.is_base {
                unused.note(dump.observer());
            }
        }
        let mut sinks = [self.sink(out, dump.saved_at())?];
        self.copy(dump, &mut sinks, &mut Whole)?;
        let [sink] = sinks;
        self.finish(sink.keys, dump.observer())?;
        sink.finish().map(drop)
    }

    /// Of the input's aux fields only the time is kept: a replication offset, for one, would be
    /// wrong for other data.
    pub fn sink<W: Write>(&self, out: W, saved_at: Option<Time>) -> Result<Sink<W>, Error> {
        let Time(saved_at) =
            saved_at.filter(|_| self.options.ttl != Ttl::Shift).unwrap_or(self.now);
        let mut sink = self.bare_sink(out)?;
        sink.writer.identify(redis_version(self.version), saved_at / 1000)?;
        if let Some((name, value)) = self.identity.map(Identity::aux_field) {
            sink.aux(name.as_bytes(), Element::new(value.as_bytes()))?;
        }
        Ok(sink)
    }

    /// With no aux fields.
    pub(super) fn bare_sink<W: Write>(&self, out: W) -> Result<Sink<W>, Error> {
        let options = WriteOptions { version: self.version, ..WriteOptions::default() };
        Ok(Sink { writer: Writer::new(out, options)?, db: None, keys: 0 })
    }

    pub fn clock(&self, dump: &Dump) -> Result<Clock, Error> {
        let shift = match (self.options.ttl, self.moment.or(dump.saved_at())) {
            (Ttl::Keep, _) => Some(0),
            (Ttl::Drop, _) => None,
            (Ttl::Shift, Some(Time(saved_at))) => Some(self.now.0.saturating_sub(saved_at)),
            (Ttl::Shift, None) => {
                return Err(Error::Unable(format!(
                    "{} does not say when it was saved, so its TTLs cannot be shifted. \
                     Use --ttl drop or --ttl keep",
                    dump.path().display()
                )));
            }
        };
        let gone_by = self.moment.filter(|_| self.options.ttl != Ttl::Keep).map(|Time(at)| at);
        Ok(Clock { now: self.now.0, shift, gone_by })
    }

    /// Copies a sound dump. What the target cannot hold is noted for [`Converter::finish`].
    pub fn copy<W: Write, R: Router>(
        &mut self,
        dump: &Dump,
        sinks: &mut [Sink<W>],
        router: &mut R,
    ) -> Result<(), Error> {
        let (clock, progress, filter) = (self.clock(dump)?, dump.progress(), &self.options.filter);
        let unread = |error| dump.failure(&error);
        let mut reader = Reader::new(dump.bytes()).map_err(unread)?;
        let mut db = 0;
        let mut sink_of_last_key = None;
        while let Some(record) = reader.next_record().map_err(unread)? {
            match record {
                Record::Key(key, value) => {
                    sink_of_last_key = None;
                    if filter.selects(&key, value).map_err(unread)?
                        && let Some(index) = router.route(&key)?
                    {
                        let keys_before = sinks[index].keys;
                        let map = self.map;
                        let mut copy = |key: Key<'_>, value: &mut ValueReader<&[u8]>| {
                            let loss = self.loss_of(&key, value, dump)?;
                            let copied = self.key(key, value, loss, clock, &mut sinks[index]);
                            copied.map_err(|error| dump.copy_failure(error))
                        };
                        match map {
                            Some(map) => map.apply(key, value, copy)??,
                            None => copy(key, value)?,
                        }
                        sink_of_last_key = (sinks[index].keys > keys_before).then_some(index);
                    }
                    progress.reach(value.offset());
                }
                Record::Aux { name, value }
                    if is_exact_field(name) && self.keeps_exact_values() =>
                {
                    if let Some(index) = sink_of_last_key {
                        let mapped = self.map.and_then(|map| map.exact_field(&value.text()));
                        let field = mapped.as_deref().map_or(value, Element::Bytes);
                        sinks[index].writer.aux(EXACT_FIELD, field)?;
                    }
                }
                Record::SelectDb(selected) => db = selected,
                Record::SizeHint { keys, expiring }
                    if R::KEEPS_ALL_KEYS && !filter.is_active() && self.map.is_none() =>
                {
                    sinks[0].select(db)?;
                    sinks[0].writer.size_hint(keys, expiring);
                }
                Record::Function(source) if !router.keeps_library(&source.text()) => {}
                Record::ModuleAux(_) if !router.keeps_keyless() => {}
                Record::Function(source) if self.version.has_functions() => {
                    sinks.iter_mut().try_for_each(|sink| sink.writer.function(&source.text()))?;
                }
                Record::Function(source) => {
                    let name = library_name(&source.text());
                    self.losses.note(Loss::Functions, format_args!("the library \"{name:.60}\""));
                }
                Record::ModuleAux(_) if self.keeps_modules || self.is_for_amberkv => {
                    let stored = reader.module_aux();
                    sinks.iter_mut().try_for_each(|sink| sink.writer.module_aux(stored))?;
                }
                Record::ModuleAux(module) => {
                    self.losses.note(Loss::Modules, format_args!("data of {module} outside keys"));
                }
                Record::SlotImport => {
                    self.losses.note(Loss::SlotImports, format_args!("an unfinished slot import"));
                }
                Record::Command(command)
                    if router.keeps_commands()
                        && self.keeps_commands
                        && self.version.has_valkey_9_2_types() =>
                {
                    sinks[0].select(db)?;
                    sinks[0].writer.command(&command.words)?;
                }
                Record::Command(command) => {
                    let words =
                        command.words.iter().take(2).map(|word| format!("{:.60}", Escaped(word)));
                    let start = Vec::from_iter(words).join(" ");
                    self.losses.note(Loss::Commands, format_args!("\"{start}\" in db {db}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails if a loss was not accepted; otherwise tells what was lost. `keys` were written.
    pub fn finish(self, keys: u64, observer: &dyn Observer) -> Result<(), Error> {
        let target = match self.options.target.to {
            Some(target) => target.to_string(),
            None => format!("RDB version {}", self.version.number()),
        };
        self.losses.settle(&target, &self.options.target.drop, !self.is_for_amberkv, observer)?;
        if !self.is_base {
            self.options.filter.names.note_missing_keys(observer);
            if keys == 0 && self.options.filter.is_active() {
                return Err(Error::NoKeyPasses);
            }
        }
        if self.is_for_amberkv && self.highest_db >= DEFAULT_DATABASES {
            observer
                .note(format_args!("note: the server needs `databases {}`", self.highest_db + 1));
        }
        Ok(())
    }

    fn key<W: Write>(
        &mut self,
        key: Key<'_>,
        value: &mut ValueReader<&[u8]>,
        loss: Option<Loss>,
        clock: Clock,
        sink: &mut Sink<W>,
    ) -> Result<(), CopyError> {
        if clock.was_gone(key.header.expires_at) {
            return Ok(());
        }
        let header = KeyHeader { expires_at: clock.adjust(key.header.expires_at), ..key.header };
        let has_mark = key.is_never_evicted;
        let is_never_evicted = has_mark && self.version.has_redis_8_12_types();
        let key = Key { header, is_never_evicted, ..key };
        // A server would not load it, so leaving it out where it is in the way loses nothing.
        let has_expired = clock.has_passed(header.expires_at);
        self.losses.expired_keys += u64::from(has_expired && !self.is_base);
        if let Some(loss) = loss {
            if !has_expired || loss == Loss::Modules {
                self.losses.note_key(loss, &key);
            }
            return Ok(());
        }
        self.highest_db = self.highest_db.max(key.db);
        if has_mark && !is_never_evicted {
            self.losses.simplify("never-evict marks");
        }
        let metadata = self.metadata(&key, value);
        let members = value.member_expiries()?;
        let raw = value.raw()?;
        match key.kind {
            Kind::String | Kind::Array | Kind::Module(_) | Kind::Other(_) => {
                write_whole(raw, self.version, sink.key(&key, &metadata)?)?
            }
            Kind::Stream => {
                let stream = StreamSurvey::of(raw)?;
                stream.simplifications(self.version).for_each(|what| self.losses.simplify(what));
                stream.write(self.version, sink.key(&key, &metadata)?)?;
            }
            Kind::List | Kind::Set | Kind::SortedSet | Kind::Hash => {
                let collection = Collected::of(raw, key.kind, members, self.version, clock)?;
                if collection.loses_ttls && !has_expired {
                    let loss =
                        if key.kind == Kind::Hash { Loss::FieldTtl } else { Loss::MemberTtl };
                    self.losses.note_key(loss, &key);
                }
                if !collection.is_empty() {
                    collection.write(sink.key(&key, &metadata)?)?;
                }
            }
        }
        Ok(())
    }

    /// Only AmberKV reads them, and without a target the result is for the same server.
    fn keeps_exact_values(&self) -> bool {
        self.is_for_amberkv || self.options.target.version().is_none()
    }

    /// Why the target has no place for the key's value, if it has none.
    fn loss_of(
        &self,
        key: &Key<'_>,
        value: &mut ValueReader<&[u8]>,
        dump: &Dump,
    ) -> Result<Option<Loss>, Error> {
        if self.is_for_amberkv {
            match Foreign::of_key(key, value).map_err(|error| dump.failure(&error))? {
                // The key stays without its metadata.
                None | Some(Foreign::KeyMetadata) => return Ok(None),
                Some(foreign) if foreign.dropped_as().is_none() => {
                    return Err(Error::Unable(format!(
                        "nothing was written, as amberkv cannot hold {foreign}, such as \"{:.60}\" \
                         in db {}. Leave such keys out with --db or --not-key",
                        Escaped(key.header.name),
                        key.db
                    )));
                }
                Some(_) => {}
            }
        }
        let version = self.version;
        let has_vector_sets =
            version.has_arrays() || self.options.target.to.is_some_and(Target::has_vector_sets);
        Ok(match key.kind {
            Kind::Array if !version.has_arrays() => Some(Loss::Arrays),
            Kind::Module(_) if self.keeps_modules => None,
            Kind::Module(module) if module.is_vector_set() => {
                (!has_vector_sets).then_some(Loss::VectorSets)
            }
            Kind::Module(_) => Some(Loss::Modules),
            Kind::Other(OtherKind::PathHash) if !version.has_valkey_9_2_types() => {
                Some(Loss::PathHashes)
            }
            Kind::Other(OtherKind::Limiter) if !version.has_templates() => Some(Loss::RateLimiters),
            Kind::Other(OtherKind::HugeBitmap) if !version.has_redis_8_12_types() => {
                Some(Loss::HugeBitmaps)
            }
            _ => None,
        })
    }

    /// What modules attached to the key, if that is kept.
    fn metadata(&mut self, key: &Key<'_>, value: &ValueReader<&[u8]>) -> Vec<u8> {
        match key.metadata {
            KeyMetadata::None => {}
            _ if self.keeps_modules && self.version.has_redis_8_state() => {
                return value.key_metadata().to_vec();
            }
            KeyMetadata::Optional => self.losses.simplify("modules' optional metadata"),
            KeyMetadata::Required => self.losses.note_key(Loss::Modules, key),
        }
        Vec::new()
    }
}

/// The first Redis that loads `version`; for Valkey's, the one that Valkey says it is.
fn redis_version(version: Version) -> &'static str {
    match version.number() {
        9 => "5.0.0",
        10 => "7.0.0",
        12 => "7.4.0",
        13 => "8.6.0",
        14 => "8.8.0",
        15 => "8.10.0",
        17 => "8.12.0",
        _ => "7.2.4",
    }
}

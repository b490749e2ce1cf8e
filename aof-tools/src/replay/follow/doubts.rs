//! Finds the keys that may differ in the target, because it had expired them before a write came.
//!
//! The target gets each TTL as it was logged, and expires keys by its own clock. So a write that was
//! in time at the source may be too late there: to extend a TTL, to add to a value, or to copy it.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use amber_cli::Failure;
use amber_commands::logged;
use amber_convert::Dump;
use amber_rdb::{Field, Item, Kind, Reader, Record};
use amber_resp::parse_i64;
use amber_text::Time;

use crate::replay::expiries::Retiming;
use crate::replay::holds::Holds;
use crate::replay::later_uses::LaterUses;
use crate::{CommandId, Entry};

pub(super) struct Doubts {
    /// The expiries in the source. Some may be of keys that are gone, which costs a needless mending.
    expiries: Holds,
    every_key: LaterUses,
    /// Those in which the target may have keys.
    databases: BTreeSet<u32>,
    keys: HashMap<Vec<u8>, Doubt>,
}

#[derive(Clone, Copy)]
struct Doubt {
    /// `None` if it may concern the key of that name in any database.
    db: Option<u32>,
    since: Since,
}

/// When a doubt arose, and a place in the log before its cause.
#[derive(Clone, Copy)]
pub(super) struct Since {
    pub(super) instant: Instant,
    pub(super) place: CommandId,
}

impl Doubts {
    pub(super) fn new() -> Self {
        Self {
            expiries: Holds::never_holding(),
            every_key: LaterUses::of_every_key(),
            databases: BTreeSet::from([0]),
            keys: HashMap::new(),
        }
    }

    /// Notes the expiries of a base, and shows `see` each key's database and name.
    pub(super) fn read_base(
        &mut self,
        base: &Dump,
        mut see: impl FnMut(u32, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let unread = |error| base.failure(&error);
        let mut reader = Reader::new(base.bytes()).map_err(unread)?;
        while let Some(record) = reader.next_record().map_err(unread)? {
            let Record::Key(key, value) = record else { continue };
            let (db, name) = (key.db, key.header.name);
            see(db, name)?;
            self.databases.insert(db);
            if let Some(expiry) = key.header.expires_at {
                self.expiries.hold(db, name, None, expiry);
            }
            if key.kind == Kind::Hash {
                let note = |item: Item<'_>| {
                    if let Item::Field(Field { name: field, expires_at: Some(at), .. }) = item {
                        self.expiries.hold(db, name, Some(&field.text()), at);
                    }
                    Ok(())
                };
                value.for_each_item(note).map_err(unread)?;
            }
        }
        Ok(())
    }

    /// Takes in what the next command does to the expiries.
    pub(super) fn follow(&mut self, entry: &Entry<'_>) {
        self.databases.extend(databases_of(entry));
        let (holds, uses) = (&mut self.expiries, &self.every_key);
        Retiming { holds, uses, number: 0, db: entry.db }.apply(entry.args);
    }

    /// Takes in the next command, which the target had run by the time `ran`, before
    /// [`Self::follow`] does. Tells whether that may have had another result than in the source.
    pub(super) fn judge(&mut self, entry: &Entry<'_>, ran: Time, since: Since) -> bool {
        if entry.is("FLUSHALL") {
            self.keys.clear();
        } else if entry.is("SWAPDB") {
            self.keys.values_mut().for_each(|doubt| doubt.db = None);
        } else if is_overwrite(entry) {
            for key in logged::keys(entry.args) {
                if self.keys.get(key).is_some_and(|doubt| doubt.db == Some(entry.db)) {
                    self.keys.remove(key);
                }
            }
        } else if logged::keys(entry.args).any(|key| self.may_differ(entry, key, ran)) {
            self.doubt(entry, since);
            return true;
        }
        false
    }

    /// Doubts the keys that a command writes, and tells whether it has any.
    pub(super) fn doubt(&mut self, entry: &Entry<'_>, since: Since) -> bool {
        let db = (databases_of(entry).count() == 1).then_some(entry.db);
        let mut has_keys = false;
        for key in logged::written_keys(entry.args) {
            let doubt = self.keys.entry(key.to_vec()).or_insert(Doubt { db, since });
            doubt.db = doubt.db.filter(|_| doubt.db == db);
            has_keys = true;
        }
        has_keys
    }

    pub(super) fn are_any(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(super) fn oldest(&self) -> Option<Since> {
        self.keys.values().map(|doubt| doubt.since).min_by_key(|since| since.instant)
    }

    pub(super) fn highest_db(&self) -> u32 {
        self.databases.last().copied().unwrap_or(0)
    }

    /// Each doubted key, with its database.
    pub(super) fn keys(&self) -> Vec<(u32, Vec<u8>)> {
        let mut keys = Vec::new();
        for (name, doubt) in &self.keys {
            let is_meant = |db: &&u32| doubt.db.is_none_or(|only| only == **db);
            keys.extend(self.databases.iter().filter(is_meant).map(|&db| (db, name.clone())));
        }
        keys
    }

    /// The target has been given that key as the source has it, with or without a TTL.
    pub(super) fn settle(&mut self, db: u32, key: &[u8], has_ttl: bool) {
        self.keys.remove(key);
        if !has_ttl {
            self.expiries.forget(db, key, None);
        }
    }

    /// For those that the source has no more use for. A collection that is emptied leaves one.
    pub(super) fn forget_expiries_before(&mut self, Time(limit): Time) {
        for &db in &self.databases {
            self.expiries.keys(db).retain(|_, known| {
                known.key.take_if(|expiry| *expiry < limit);
                known.fields.retain(|_, expiry| *expiry >= limit);
                known.key.is_some() || !known.fields.is_empty()
            });
        }
    }

    fn may_differ(&mut self, entry: &Entry<'_>, key: &[u8], Time(ran): Time) -> bool {
        if self.keys.contains_key(key) {
            return true;
        }
        // That is how the expiry of a field is logged.
        let known = self.expiries.keys(entry.db).get(key).filter(|_| !entry.is("HDEL"));
        let Some(known) = known else { return false };
        let is_over = |expiry: &i64| *expiry <= ran;
        // A hash goes with its last field, and takes its own TTL along.
        let needs_all_fields = known.key.is_some()
            || ["RENAME", "RENAMENX", "MOVE", "COPY"].iter().any(|name| entry.is(name));
        known.key.as_ref().is_some_and(is_over)
            || match needs_all_fields {
                true => known.fields.values().any(is_over),
                false => entry.args.iter().filter_map(|&word| known.fields.get(word)).any(is_over),
            }
    }
}

/// Whether its result is the same whatever its keys held.
fn is_overwrite(entry: &Entry<'_>) -> bool {
    match entry.args {
        [_, _, _] if entry.is("SET") => true,
        [_, _, _, option, _] if entry.is("SET") => option.eq_ignore_ascii_case(b"PXAT"),
        _ => entry.is("DEL") || entry.is("UNLINK"),
    }
}

/// The one that is selected, and any that the command names.
pub(in crate::replay) fn databases_of<'e>(entry: &Entry<'e>) -> impl Iterator<Item = u32> + 'e {
    let named: &[&[u8]] = match entry.args {
        [_, both @ ..] if entry.is("SWAPDB") => both,
        [_, _, db @ ..] if entry.is("MOVE") => db,
        [_, _, _, options @ ..] if entry.is("COPY") => options,
        _ => &[],
    };
    let numbers = named.iter().filter_map(|word| parse_i64(word)?.try_into().ok());
    [entry.db].into_iter().chain(numbers)
}

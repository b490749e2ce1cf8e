//! The server that is changed: whether it is the right one, what it holds, and its transactions.

use std::time::Duration;

use amber_cli::Failure;
use amber_client::{ConnectArgs, Server, refusal};
use amber_resp::client::Value;
use amber_resp::{Identity, SLOTS, key_slot};
use amber_store::snapshot::{Format, Restorable, dump_exact, dump_unlinked};
use amber_store::{Coverage, Limits};
use amber_text::Time;

use super::journal::MARKER_KEY;
use crate::content::{Content, Item};
use crate::partial::partners;

const CLIENT_NAME: &str = "aof-tools-undo";
const NEEDED_COMMANDS: &str =
    "WATCH, UNWATCH, MULTI, EXEC, SELECT, DUMP, PEXPIRETIME, RESTORE, SET and DEL";
/// The first that loads the payloads of RDB 11.
const OLDEST_REDIS: [u32; 2] = [7, 2];

pub(super) struct Target {
    server: Server,
    /// The one that the URL names.
    only_db: Option<u32>,
    identity: Option<Identity>,
    /// In a cluster, a marker key for each slot.
    marker_keys: Vec<String>,
    /// How far its clock is ahead of ours.
    clock_lead_ms: i64,
    is_paused: bool,
    /// AmberKV runs a transaction that begins with `CLIENT UNPAUSE` ahead of the clients who wait.
    unpauses_in_transaction: bool,
}

/// What the server holds under a name.
pub(super) enum Found {
    Nothing,
    Key { payload: Vec<u8>, expiry: Option<i64> },
    Library(Vec<u8>),
}

pub(super) type Command = Vec<Vec<u8>>;

/// Why a batch of keys was not read or written.
pub(super) enum Setback {
    /// One of them was written after it was read.
    Written,
    /// The node's answer, as their slot is another's or is moving.
    Elsewhere(String),
}

impl Target {
    pub(super) fn connect(connection: &ConnectArgs, url: &str) -> Result<Self, Failure> {
        let (mut server, only_db) = connection.connect_with_database(url)?;
        let (info, name) = (server.info()?, server.name());
        if info.get("role") == Some("slave") {
            let [host, port] = ["master_host", "master_port"].map(|it| info.get(it).unwrap_or("?"));
            return Err(Failure::Unable(format!(
                "{name} is a replica. Give its primary, {}:{}, and the replicas will follow",
                host.escape_debug(),
                port.escape_debug()
            )));
        }
        let numbers = info.get("redis_version").unwrap_or_default().split('.');
        let version = Vec::from_iter(numbers.map_while(|number| number.parse::<u32>().ok()));
        if !version.is_empty() && version[..] < OLDEST_REDIS[..] {
            return Err(Failure::Unable(format!(
                "{name} is older than Redis 7.2, and cannot take the values. `aof-tools convert` \
                 can write a data folder without the selected writes"
            )));
        }
        let identity = info.get("dataset_id").zip(info.get("dataset_history"));
        let identity =
            identity.and_then(|(id, of)| Identity::parse(format!("{id}-{of}").as_bytes()));
        let marker_keys = if server.is_in_cluster()? { marker_keys() } else { Vec::new() };
        // The user may lack the right to these two, which only help.
        server.call(&[b"CLIENT", b"SETNAME", CLIENT_NAME.as_bytes()])?;
        let time = millis_of(&server.call(&[b"TIME"])?);
        let clock_lead_ms = time.map_or(0, |time| time - Time::now().0);
        Ok(Self {
            server,
            only_db,
            identity,
            marker_keys,
            clock_lead_ms,
            is_paused: false,
            unpauses_in_transaction: info.get("amberkv_version").is_some(),
        })
    }

    pub(super) fn name(&self) -> String {
        self.server.name()
    }

    /// By its clock, which decides what has expired.
    pub(super) fn now(&self) -> Time {
        Time(Time::now().0 + self.clock_lead_ms)
    }

    /// Fails if it holds another data set than a log, and tells whether it may be writing that log.
    pub(super) fn may_continue(&self, of_log: Option<Identity>) -> Result<bool, Failure> {
        match self.identity.zip(of_log) {
            Some((own, logged)) if own.data_set != logged.data_set => {
                Err(Failure::Unable(format!(
                    "{} holds another data set ({:032x}) than the log ({:032x}), so nothing was \
                 changed. Give the server that wrote the log",
                    self.name(),
                    own.data_set,
                    logged.data_set
                )))
            }
            both => Ok(both.is_none_or(|(own, logged)| own == logged)),
        }
    }

    /// Fails unless the URL and the server allow for the databases of all items.
    pub(super) fn require_databases(&mut self, items: &[Item]) -> Result<(), Failure> {
        let mut databases = items.iter().filter_map(|item| item.db);
        if let Some(named) = self.only_db
            && let Some(other) = databases.clone().find(|&db| db != named)
        {
            return Err(Failure::Unable(format!(
                "the URL names database {named}, but keys of database {other} are affected too. \
                 Leave the number out of the URL, or select with --db {named}"
            )));
        }
        Ok(databases.try_for_each(|db| self.server.require_db(db))?)
    }

    /// After a refused `MULTI`, the commands that follow would run unguarded.
    pub(super) fn require_transactions(&mut self) -> Result<(), Failure> {
        let begun = self.server.call(&[b"MULTI"])?;
        self.setback_of(&[begun])?;
        let ended = self.server.call(&[b"EXEC"])?;
        self.setback_of(&[ended]).map(drop)
    }

    /// Equal for the items that can share a transaction.
    pub(super) fn group_of(&self, item: &Item) -> (Option<u32>, u16) {
        let has_slot = item.db.is_some() && !self.marker_keys.is_empty();
        (item.db, if has_slot { key_slot(&item.name) } else { 0 })
    }

    /// Holds back all clients' writes until the next commit or release, if the user may do that.
    /// It ends by itself after `limit`, whatever becomes of the tool.
    pub(super) fn pause(&mut self, limit: Duration) -> Result<(), Failure> {
        let millis = limit.as_millis().to_string();
        let reply = self.server.call(&[b"CLIENT", b"PAUSE", millis.as_bytes(), b"WRITE"])?;
        self.is_paused = refusal(&reply).is_none();
        Ok(())
    }

    /// Reads items of one group, and watches them until the next commit or release.
    pub(super) fn watch(&mut self, items: &[Item]) -> Result<Result<Vec<Found>, Setback>, Failure> {
        let Some(db) = items[0].db else { return self.libraries(items).map(Ok) };
        let names = items.iter().map(|item| &*item.name);
        self.server.queue(db, &Vec::from_iter([&b"WATCH"[..]].into_iter().chain(names.clone())));
        for name in names {
            self.server.queue(db, &[b"DUMP", name]);
            self.server.queue(db, &[b"PEXPIRETIME", name]);
        }
        let replies = self.server.exchange()?;
        if let Some(setback) = self.setback_of(&replies)? {
            return Ok(Err(setback));
        }
        let found = |[payload, expiry]: &[Value; 2]| match payload.as_bytes() {
            Some(payload) => Found::Key {
                payload: payload.to_vec(),
                expiry: expiry.as_int().filter(|&at| at >= 0),
            },
            None => Found::Nothing,
        };
        Ok(Ok(replies[1..].as_chunks().0.iter().map(found).collect()))
    }

    fn libraries(&mut self, items: &[Item]) -> Result<Vec<Found>, Failure> {
        let reply = [self.server.call(&[b"FUNCTION", b"LIST", b"WITHCODE"])?];
        self.setback_of(&reply)?;
        let listed = reply[0].as_items().unwrap_or_default();
        let found = |item: &Item| {
            let library = listed.iter().find(|it| field(it, "library_name") == Some(&item.name))?;
            Some(Found::Library(field(library, "library_code")?.to_vec()))
        };
        Ok(items.iter().map(|item| found(item).unwrap_or(Found::Nothing)).collect())
    }

    /// Ends the watch and the pause, and writes nothing.
    pub(super) fn release(&mut self) -> Result<(), Failure> {
        self.end_pause(0);
        self.server.queue(0, &[b"UNWATCH"]);
        let replies = self.server.exchange()?;
        self.setback_of(&replies).map(drop)
    }

    /// Runs the commands as one transaction, unless a watched key was written. `member` is any item
    /// of their group. The result has the error of each command that failed.
    pub(super) fn commit(
        &mut self,
        member: &Item,
        marker: &str,
        commands: &[Command],
    ) -> Result<Result<Vec<Option<String>>, Setback>, Failure> {
        let db = member.db.unwrap_or(0);
        let was_paused = self.is_paused;
        let slot = match member.db {
            None if !self.marker_keys.is_empty() => self.own_slot()?,
            _ => self.group_of(member).1,
        };
        // Redis lets the clients who waited go on once it has run all that it read with this.
        if !self.unpauses_in_transaction {
            self.end_pause(db);
        }
        self.server.queue(db, &[b"MULTI"]);
        self.end_pause(db);
        let key = self.marker_keys.get(usize::from(slot)).map_or(MARKER_KEY, String::as_str);
        self.server.queue(db, &[b"SET", key.as_bytes(), marker.as_bytes()]);
        self.server.queue(db, &[b"DEL", key.as_bytes()]);
        for command in commands {
            self.server.queue(db, &Vec::from_iter(command.iter().map(Vec::as_slice)));
        }
        self.server.queue(db, &[b"EXEC"]);
        let replies = self.server.exchange()?;
        let outcomes = replies.last().and_then(Value::as_items);
        if let Some(own) =
            outcomes.and_then(|all| all.get(all.len().checked_sub(commands.len())?..))
        {
            return Ok(Ok(own.iter().map(refusal).collect()));
        }
        if was_paused {
            // A transaction that did not run has not ended the pause.
            self.server.call(&[b"CLIENT", b"UNPAUSE"])?;
        }
        Ok(Err(self.setback_of(&replies)?.unwrap_or(Setback::Written)))
    }

    fn own_slot(&mut self) -> Result<u16, Failure> {
        let topology = self.server.topology()?;
        Ok(topology.myself().slots.0.first().map_or(0, |range| *range.start()))
    }

    fn end_pause(&mut self, db: u32) {
        if std::mem::take(&mut self.is_paused) {
            self.server.queue(db, &[b"CLIENT", b"UNPAUSE"]);
        }
    }

    /// Any refusal but a redirection would meet the other keys too, and so ends the undo.
    fn setback_of(&self, replies: &[Value]) -> Result<Option<Setback>, Failure> {
        let Some(error) = replies.iter().find_map(refusal) else { return Ok(None) };
        match error.split(' ').next() {
            Some("MOVED" | "ASK" | "TRYAGAIN") => Ok(Some(Setback::Elsewhere(error))),
            Some("NOPERM") => Err(Failure::Unable(format!(
                "{} refused: {error}\nAn undo needs {NEEDED_COMMANDS}, on the affected keys and on \
                 {MARKER_KEY}*. Once the user has those, the same command does what is left",
                self.name()
            ))),
            _ => Err(Failure::Unable(format!(
                "{} refused: {error}\nOnce that is mended, the same command does what is left",
                self.name()
            ))),
        }
    }
}

impl Found {
    /// Equal values can differ in their payloads, so this one is decoded.
    pub(super) fn is(&self, content: Option<Content<'_>>, now: Time) -> bool {
        // A log of Redis does not give back all of a stream's counters.
        let equal = |one, other| Content::are_equal(one, other, Coverage::WhatRedisLogs, now);
        let decode = |payload: &[u8], expiry| {
            Restorable::read(b"", payload, expiry, &Limits::default(), usize::MAX).ok()
        };
        match (self, content) {
            (Self::Nothing, _) => content.is_none(),
            (Self::Library(source), _) => equal(Some(Content::Library(source)), content),
            (Self::Key { payload, expiry }, _) => {
                let Some(held) = decode(payload, *expiry) else { return false };
                let held = Content::of_key(held.stored(), now);
                let Some(Content::Key(stored)) = content else { return held.is_none() };
                // `DUMP` leaves out the rules of a time series.
                let as_dumped =
                    || decode(&dump_unlinked(stored, Format::default()).ok()?, stored.expiry());
                equal(held, content)
                    || partners(stored).next().and_then(|_| as_dumped()).is_some_and(|dumped| {
                        let dumped = Some(Content::Key(dumped.stored()));
                        Content::are_equal(held, dumped, Coverage::WhatRedisLogs, now)
                    })
            }
        }
    }
}

/// The command that gives an item this content.
pub(super) fn command_for(item: &Item, content: Option<Content<'_>>) -> Result<Command, Failure> {
    let command = |words: &[&[u8]]| Vec::from_iter(words.iter().map(|word| word.to_vec()));
    Ok(match content {
        None if item.db.is_some() => command(&[b"DEL", &item.name]),
        None => command(&[b"FUNCTION", b"DELETE", &item.name]),
        Some(Content::Library(source)) => command(&[b"FUNCTION", b"LOAD", b"REPLACE", source]),
        Some(Content::Key(stored)) => {
            let expiry = stored.expiry().unwrap_or(0).to_string();
            let payload = dump_exact(stored, Format::default())?;
            command(&[b"RESTORE", &item.name, expiry.as_bytes(), &payload, b"REPLACE", b"ABSTTL"])
        }
    })
}

fn marker_keys() -> Vec<String> {
    let mut keys = vec![String::new(); SLOTS.into()];
    let mut missing = keys.len();
    for tag in 0_u32.. {
        let key = &mut keys[usize::from(key_slot(tag.to_string().as_bytes()))];
        if key.is_empty() {
            *key = format!("{MARKER_KEY}:{{{tag}}}");
            missing -= 1;
        }
        if missing == 0 {
            break;
        }
    }
    keys
}

/// From the reply to `TIME`.
fn millis_of(reply: &Value) -> Option<i64> {
    let [seconds, micros] = reply.as_items()? else { return None };
    let number = |part: &Value| amber_resp::parse_i64(part.as_bytes()?);
    number(seconds)?.checked_mul(1000)?.checked_add(number(micros)? / 1000)
}

fn field<'a>(flat: &'a Value, name: &str) -> Option<&'a [u8]> {
    let mut pairs = flat.as_items()?.as_chunks().0.iter();
    pairs.find(|[found, _]| found.as_bytes() == Some(name.as_bytes()))?[1].as_bytes()
}

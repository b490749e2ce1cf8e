//! The affected keys, twice: as the server has them, and as it would without the mistake.
//!
//! Both go on with the live log. This undo's own writes count only for the first, so a key is done
//! once the log shows the two alike, whatever other clients have written in between.

use std::collections::{HashMap, HashSet};

use amber_aof::{Kind, Rdb};
use amber_cli::Failure;
use amber_disk::File;
use amber_store::Coverage;
use amber_text::Time;

use super::conflict::Conflict;
use super::journal::{is_marker, run_begun_by};
use super::mistake::Mistake;
use super::obstacles::Obstacles;
use crate::content::{Content, Item, differences};
use crate::convert::Failed;
use crate::data::BEFORE_ANY_EXPIRY;
use crate::divergence::run_diverged;
use crate::partial::{Action, KeyName, Scope, Write, load_base, partners, trim};
use crate::{Data, Databases, Entry, Player};

pub(super) struct Rules {
    pub(super) databases: Databases,
    /// The id of this undo.
    pub(super) run: String,
    /// A write that no longer fits is left out, and is no obstacle.
    pub(super) skips_failing: bool,
}

pub(super) struct Worlds<'a> {
    rules: &'a Rules,
    mistake: Mistake,
    scope: Scope,
    wanted: Data,
    /// Until the mistake begins, `wanted` stands for both.
    actual: Option<Data>,
    obstacles: Obstacles,
    left_out: Failed,
    /// So many more commands were known when the scope was chosen.
    surveyed_commands: u64,
    /// The keys that later commands have tied to keys outside the scope, each with its database.
    escaped: HashMap<KeyName, u32>,
    /// Such a command has made any key doubtful.
    is_outdated: bool,
    written_meanwhile: HashSet<KeyName>,
    is_in_own_transaction: bool,
    own_transactions: u64,
    drops_finished_keys: bool,
}

impl<'a> Worlds<'a> {
    pub(super) fn new(rules: &'a Rules, mistake: Mistake, scope: Scope, surveyed: u64) -> Self {
        Self {
            rules,
            mistake,
            scope,
            wanted: Data::new(rules.databases),
            actual: None,
            obstacles: Obstacles::default(),
            left_out: Failed::default(),
            surveyed_commands: surveyed,
            escaped: HashMap::new(),
            is_outdated: false,
            written_meanwhile: HashSet::new(),
            is_in_own_transaction: false,
            own_transactions: 0,
            drops_finished_keys: false,
        }
    }

    pub(super) fn mistake(&self) -> &Mistake {
        &self.mistake
    }

    /// What has to change.
    pub(super) fn differences(&mut self, now: Time) -> Vec<Item> {
        let Some(actual) = &mut self.actual else { return Vec::new() };
        let mut items = differences(actual, &mut self.wanted, now);
        items.extend(self.obstacles.hidden_changes());
        items.sort();
        items.dedup();
        items
    }

    /// What the server has by the log, and what it should have.
    pub(super) fn contents(&mut self, item: &Item, now: Time) -> [Option<Content<'_>>; 2] {
        let wanted = item.content(&mut self.wanted, now);
        [self.actual.as_mut().map_or(wanted, |actual| item.content(actual, now)), wanted]
    }

    /// Why the item must be left alone.
    pub(super) fn obstacle(&self, item: &Item) -> Option<Conflict> {
        self.obstacles.reason_for(item).cloned()
    }

    pub(super) fn take_left_out(&mut self) -> Failed {
        std::mem::take(&mut self.left_out)
    }

    /// The keys that only a new reading of the log can work out.
    pub(super) fn escaped(&self) -> impl Iterator<Item = Item> {
        self.escaped.iter().map(|(name, &db)| Item { db: Some(db), name: name.clone() })
    }

    /// Whether that goes for all keys.
    pub(super) fn is_outdated(&self) -> bool {
        self.is_outdated || self.scope.has_missed()
    }

    pub(super) fn take_missed(&mut self) -> HashSet<KeyName> {
        self.scope.take_missed()
    }

    /// Whether another client has written to it since the log was surveyed.
    pub(super) fn is_busy(&self, item: &Item) -> bool {
        self.written_meanwhile.contains(&item.name)
    }

    /// How many of this undo's transactions the log has shown since it was surveyed.
    pub(super) fn own_transactions(&self) -> u64 {
        self.own_transactions
    }

    /// From now on a key leaves memory once it is done, instead of being held twice.
    pub(super) fn drop_finished_keys(&mut self) {
        self.drops_finished_keys = true;
    }

    fn take_surveyed(&mut self, entry: &Entry<'_>, write: &Write<'_>) {
        if self.scope.is_changed_by(write) {
            self.run(entry, write, self.mistake.includes(entry.id, write));
        }
    }

    /// Nothing has seen to it that the scope has all the keys of such a write.
    fn take_new(&mut self, entry: &Entry<'_>, write: &Write<'_>) {
        let has_sources = self.scope.has_sources_of(write);
        if let Action::Swap(..) = write.action {
            self.is_outdated |= !has_sources || !self.escaped.is_empty();
        } else if write.links_keys()
            && (!has_sources || write.written().any(|key| !self.scope.contains(key.db, key.name)))
        {
            let is_affected = self.depends_on_mistake(write);
            for key in write.written() {
                if !has_sources && self.scope.contains(key.db, key.name) {
                    let mut others = self.rules.databases.all().filter(|&db| db != key.db);
                    if let Some(db) = others.find(|&db| self.differs(db, key.name)) {
                        self.escaped.insert(key.name.into(), db);
                    }
                    self.forget(key.name);
                }
                if is_affected && !self.scope.contains(key.db, key.name) {
                    self.escaped.insert(key.name.into(), key.db);
                }
            }
        }
        if !self.scope.is_changed_by(write) {
            return;
        }
        self.run(entry, write, self.is_in_own_transaction);
        for key in write.written() {
            if self.is_in_own_transaction {
                self.drop_if_finished(key.name);
            } else if self.scope.contains(key.db, key.name) {
                self.written_meanwhile.insert(key.name.into());
            }
        }
    }

    fn depends_on_mistake(&mut self, write: &Write<'_>) -> bool {
        let mut decisive = write.keys.iter().filter(|key| !key.is_replaced);
        write.source_prefixes().next().is_some()
            || decisive
                .any(|key| self.escaped.contains_key(key.name) || self.differs(key.db, key.name))
    }

    fn differs(&mut self, db: u32, name: &[u8]) -> bool {
        let Some(actual) = &mut self.actual else { return false };
        let [actual, wanted] =
            [actual, &mut self.wanted].map(|data| data.peek(db, name).map(Content::Key));
        !Content::are_equal(actual, wanted, Coverage::Everything, BEFORE_ANY_EXPIRY)
    }

    fn drop_if_finished(&mut self, name: &[u8]) {
        let databases = self.rules.databases;
        if self.drops_finished_keys
            && databases.all().all(|db| {
                let stored = self.wanted.peek(db, name);
                stored.is_none_or(|it| partners(it).next().is_none()) && !self.differs(db, name)
            })
        {
            self.forget(name);
        }
    }

    fn forget(&mut self, name: &[u8]) {
        self.scope.give_up(name);
        for data in self.actual.iter_mut().chain([&mut self.wanted]) {
            self.rules.databases.all().for_each(|db| data.remove(db, name));
        }
    }

    fn run(&mut self, entry: &Entry<'_>, write: &Write<'_>, is_left_out: bool) {
        if is_left_out && self.actual.is_none() {
            let is_flushed =
                |db| matches!(write.action, Action::Flush(it) if it.is_none_or(|it| it == db));
            self.actual = Some(self.wanted.copy_without(self.rules.databases, is_flushed));
        }
        let misfit = match (is_left_out, write.action) {
            (true, Action::Flush(flushed)) => {
                let is_spared = |db, name: &[u8]| self.mistake.includes_share(entry.id, db, name);
                self.wanted.flush_except(flushed, is_spared);
                None
            }
            (true, _) => None,
            (false, _) => {
                self.obstacles.follow(write);
                self.run_as_wanted(entry, write).err()
            }
        };
        let failure = match &mut self.actual {
            Some(actual) => actual.run_one(write.db, write.args).err(),
            None => misfit.clone(),
        };
        for data in self.actual.iter_mut().chain([&mut self.wanted]) {
            trim(data, write, &mut self.scope);
        }
        match (failure, misfit) {
            (Some(error), _) => {
                let reason = Conflict::Unreplayable { write: entry.brief(), error };
                self.obstacles.add(write, &reason, is_left_out);
            }
            (None, Some(error)) if self.rules.skips_failing => self.left_out.add(entry, &error),
            (None, Some(error)) => {
                let reason = Conflict::Misfit { write: entry.brief(), error };
                self.obstacles.add(write, &reason, false);
            }
            (None, None) => {}
        }
    }

    /// Comes before the write is run on the actual data.
    fn run_as_wanted(&mut self, entry: &Entry<'_>, write: &Write<'_>) -> Result<(), String> {
        match &mut self.actual {
            Some(actual) => run_diverged(entry, write, &mut self.wanted, Some(actual)),
            None => self.wanted.run_one(write.db, write.args),
        }
    }
}

impl Player for Worlds<'_> {
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        load_base(file, &mut self.wanted, &mut self.scope)
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        for entry in entries {
            self.rules.databases.require(entry)?;
            let is_new = self.surveyed_commands == 0;
            self.surveyed_commands = self.surveyed_commands.saturating_sub(1);
            if entry.kind != Kind::Other {
                self.is_in_own_transaction = false;
            } else if is_marker(entry) {
                if is_new && run_begun_by(entry).is_some_and(|(run, _)| run == self.rules.run) {
                    self.is_in_own_transaction = true;
                    self.own_transactions += 1;
                }
            } else if is_new {
                Write::each_of(entry, |write| self.take_new(entry, write));
            } else {
                Write::each_of(entry, |write| self.take_surveyed(entry, write));
            }
        }
        Ok(())
    }
}

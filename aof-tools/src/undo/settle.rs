//! Brings the server to the wanted data, a batch of keys at a time.
//!
//! A batch is watched and read, and then the log is read on to its end. Each key that the server
//! holds as the log says is replaced, in a transaction that fails if any was written meanwhile.
//! What is left is tried again, by then with the newer writes worked in.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use amber_cli::{Failure, warn};
use amber_store::Coverage;
use amber_text::Time;

use super::conflict::{Conflict, Conflicts};
use super::journal::marker;
use super::report::{Report, Status};
use super::target::{Found, Setback, Target, command_for};
use super::worlds::Worlds;
use crate::Follower;
use crate::content::{Content, Item, Transition};
use crate::data::BEFORE_ANY_EXPIRY;

const ATTEMPTS: u32 = 12;
/// From this attempt on, the server's writes are paused for the keys that others keep writing.
const FIRST_PAUSED_ATTEMPT: u32 = 6;
/// Once so many pauses were too short for their keys, more would only hold up the clients.
const MAX_LAPSED_PAUSES: u32 = 2;
/// The log may trail the server, so attempts are this far apart.
const RETRY_DELAY: Duration = Duration::from_millis(25);
/// For the same reason, a paused server is given this long to show in its log.
const MAX_LAG_IN_PAUSE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(1);

const MAX_BATCH_KEYS: usize = 500;
/// One busy key fails its whole batch, so later attempts have smaller ones.
const MAX_RETRIED_KEYS: usize = 32;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// With more keys to change, memory counts for more than a further reading of the log.
const MANY_KEYS: usize = 10_000;

pub(super) struct Manner<'a> {
    /// The id of this undo, if it is to write. Otherwise the server is only read.
    pub(super) run: Option<&'a str>,
    /// `None` if the server's writes are never to be paused.
    pub(super) max_pause: Option<Duration>,
    /// How long this undo's own writes may take to show in the log.
    pub(super) patience: Duration,
}

pub(super) struct Settler<'a, 'w> {
    worlds: &'a mut Worlds<'w>,
    target: &'a mut Target,
    report: &'a mut Report,
    manner: Manner<'a>,
    /// `None` if the log does not go on with this server.
    follower: Option<Follower>,
    transactions: u64,
    lapsed_pauses: u32,
    /// What has failed in this attempt, and is worth another.
    postponed: Vec<Item>,
    /// What is not tried again. Those with a reason are conflicts.
    closed: BTreeMap<Item, Option<Conflict>>,
}

impl<'a, 'w> Settler<'a, 'w> {
    pub(super) fn new(
        worlds: &'a mut Worlds<'w>,
        target: &'a mut Target,
        report: &'a mut Report,
        manner: Manner<'a>,
        follower: Option<Follower>,
    ) -> Self {
        let (postponed, closed) = Default::default();
        Self {
            worlds,
            target,
            report,
            manner,
            follower,
            transactions: 0,
            lapsed_pauses: 0,
            postponed,
            closed,
        }
    }

    /// Reports the keys as they are done, and returns the conflicts with their reasons.
    pub(super) fn settle(mut self) -> Result<Conflicts, Failure> {
        let mut pending = self.worlds.differences(self.target.now());
        if pending.len() > MANY_KEYS {
            self.worlds.drop_finished_keys();
        }
        if self.manner.run.is_some() {
            self.target.require_transactions()?;
        }
        for attempt in 0..ATTEMPTS {
            if pending.is_empty() || self.worlds.is_outdated() {
                break;
            } else if attempt > 0 {
                sleep(RETRY_DELAY);
            }
            self.target.require_databases(&pending)?;
            self.attempt(pending, attempt)?;
            pending = std::mem::take(&mut self.postponed);
            // The log has the last word on what is left.
            if self.manner.run.is_some() && self.await_own_writes()? {
                pending = self.worlds.differences(self.target.now());
                pending.retain(|item| !self.closed.contains_key(item));
            }
        }
        let is_outdated = self.worlds.is_outdated();
        let unfinished = pending.into_iter().map(|item| {
            let is_busy = is_outdated || self.worlds.is_busy(&item);
            (item, if is_busy { Conflict::Busy } else { Conflict::NotAsLogged })
        });
        let refused = self.closed.into_iter().filter_map(|(item, reason)| Some((item, reason?)));
        let escaped = self.worlds.escaped().filter(|_| self.manner.run.is_some());
        Ok(unfinished.chain(refused).chain(escaped.map(|it| (it, Conflict::Busy))).collect())
    }

    fn attempt(&mut self, pending: Vec<Item>, attempt: u32) -> Result<(), Failure> {
        let (busy, quiet): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|item| self.worlds.is_busy(item));
        let quiet_len = if attempt == 0 { MAX_BATCH_KEYS } else { MAX_RETRIED_KEYS };
        let pauses = self.manner.max_pause.is_some() && attempt >= FIRST_PAUSED_ATTEMPT;
        let busy_len = if pauses || attempt == 0 { MAX_RETRIED_KEYS } else { 1 };
        for (mut items, max_len, pauses) in [(quiet, quiet_len, false), (busy, busy_len, pauses)] {
            items.sort_by_cached_key(|item| self.target.group_of(item));
            let mut rest = &items[..];
            while !rest.is_empty() {
                let batch = rest.split_off(..self.batch_len(rest, max_len)).expect("it is within");
                let is_last = attempt + 1 == ATTEMPTS;
                match self.manner.max_pause {
                    Some(limit) if pauses && self.lapsed_pauses < MAX_LAPSED_PAUSES => {
                        self.try_in_pause(batch, limit, is_last)?;
                    }
                    _ => self.try_batch(batch, Duration::ZERO, is_last)?,
                }
                self.report.flush()?;
            }
        }
        Ok(())
    }

    /// How many of the first items go together.
    fn batch_len(&mut self, items: &[Item], max_len: usize) -> usize {
        let (group, mut bytes) = (self.target.group_of(&items[0]), 0);
        let fits = |item: &&Item| {
            let has_room = bytes < MAX_BATCH_BYTES && self.target.group_of(item) == group;
            for content in self.worlds.contents(item, BEFORE_ANY_EXPIRY) {
                if let Some(Content::Key(stored)) = content {
                    bytes += stored.heap_bytes(1);
                }
            }
            has_room
        };
        items.iter().take(max_len).take_while(fits).count()
    }

    fn try_in_pause(
        &mut self,
        batch: &[Item],
        limit: Duration,
        is_last: bool,
    ) -> Result<(), Failure> {
        // What can be read before the pause need not be read during it.
        self.read_on()?;
        let postponed_before = self.postponed.len();
        let began = Instant::now();
        self.target.pause(limit)?;
        self.try_batch(batch, MAX_LAG_IN_PAUSE.min(limit), is_last)?;
        if self.postponed.len() > postponed_before && began.elapsed() > limit {
            self.lapsed_pauses += 1;
        }
        Ok(())
    }

    /// The log is given `max_lag` to show what the server holds.
    fn try_batch(
        &mut self,
        batch: &[Item],
        max_lag: Duration,
        is_last: bool,
    ) -> Result<(), Failure> {
        let found = match self.target.watch(batch)? {
            Ok(found) => found,
            Err(setback) => {
                self.set_back(batch.iter(), &setback);
                return self.target.release();
            }
        };
        let began = Instant::now();
        let (now, as_logged) = loop {
            self.read_on()?;
            let now = self.target.now();
            let as_logged = self.compare_with_log(batch, &found, now);
            if !as_logged.contains(&false) || began.elapsed() >= max_lag {
                break (now, as_logged);
            }
            sleep(POLL);
        };

        let mut ready = Vec::new();
        for ((item, found), is_as_logged) in batch.iter().zip(&found).zip(as_logged) {
            let other = (!is_as_logged).then_some(found);
            if self.judge(item, other, now, is_last)? {
                ready.push(item);
            }
        }
        match self.manner.run {
            Some(run) if !ready.is_empty() => self.write(run, &ready, now),
            _ => self.target.release(),
        }
    }

    /// For each item, whether the server holds it as the log says.
    fn compare_with_log(&mut self, batch: &[Item], found: &[Found], now: Time) -> Vec<bool> {
        let pairs = batch.iter().zip(found);
        pairs.map(|(item, found)| found.is(self.worlds.contents(item, now)[0], now)).collect()
    }

    /// Tells whether the item is to be written now, and otherwise sees to it. `other` is what the
    /// server holds, if that is not what the log says.
    fn judge(
        &mut self,
        item: &Item,
        other: Option<&Found>,
        now: Time,
        is_last: bool,
    ) -> Result<bool, Failure> {
        if self.worlds.is_outdated() {
            self.postponed.push(item.clone());
            return Ok(false);
        }
        let is_busy = self.worlds.is_busy(item);
        let obstacle = self.worlds.obstacle(item);
        let [actual, wanted] = self.worlds.contents(item, now);
        if obstacle.is_some() {
            self.closed.insert(item.clone(), obstacle);
        } else if Content::are_equal(actual, wanted, Coverage::Everything, now) {
            // A later write has replaced it.
        } else if self.manner.run.is_none() && (is_busy || other.is_none()) {
            self.report.add(Transition::new(item, actual, wanted), Status::Planned)?;
        } else if other.is_none() {
            return Ok(true);
        } else if !is_busy
            && (is_last || self.follower.is_none())
            && other.is_some_and(|found| found.is(wanted, now))
        {
            // In a log that goes on, that may be the work of a write which has yet to show.
            self.report.add(Transition::new(item, actual, wanted), Status::AlreadyDone)?;
            self.closed.insert(item.clone(), None);
        } else if self.follower.is_some() {
            self.postponed.push(item.clone());
        } else {
            self.closed.insert(item.clone(), Some(Conflict::NotAsLogged));
        }
        Ok(false)
    }

    fn write(&mut self, run: &str, items: &[&Item], now: Time) -> Result<(), Failure> {
        let (mut commands, mut transitions) = (Vec::new(), Vec::new());
        for item in items {
            let [actual, wanted] = self.worlds.contents(item, now);
            commands.push(command_for(item, wanted)?);
            transitions.push(Transition::new(item, actual, wanted));
        }
        let record = (self.transactions == 0).then(|| self.worlds.mistake().record());
        let errors = match self.target.commit(items[0], &marker(run, record), &commands)? {
            Ok(errors) => errors,
            Err(setback) => {
                self.set_back(items.iter().copied(), &setback);
                return Ok(());
            }
        };
        self.transactions += 1;
        for ((&item, transition), error) in items.iter().zip(transitions).zip(errors) {
            match error {
                Some(error) => {
                    self.closed.insert(item.clone(), Some(Conflict::Refused(error)));
                }
                None => self.report.add(transition, Status::Done)?,
            }
        }
        Ok(())
    }

    fn set_back<'i>(&mut self, items: impl Iterator<Item = &'i Item>, setback: &Setback) {
        match setback {
            Setback::Written => self.postponed.extend(items.cloned()),
            Setback::Elsewhere(answer) => {
                let reason = Conflict::Elsewhere(answer.clone());
                self.closed.extend(items.map(|item| (item.clone(), Some(reason.clone()))));
            }
        }
    }

    fn read_on(&mut self) -> Result<(), Failure> {
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let began = Instant::now();
        // Just after a rewrite, the next file may be on its way to the archive.
        while !follower.catch_up(self.worlds, Err)? {
            if began.elapsed() > self.manner.patience {
                return follower.poll(self.worlds);
            }
            sleep(POLL);
        }
        Ok(())
    }

    /// Tells whether the log has shown them all. If not, it is no longer followed.
    fn await_own_writes(&mut self) -> Result<bool, Failure> {
        let began = Instant::now();
        while self.follower.is_some() {
            self.read_on()?;
            if self.worlds.own_transactions() >= self.transactions {
                return Ok(true);
            } else if began.elapsed() > self.manner.patience {
                let server = self.target.name();
                warn(format_args!(
                    "aof-tools: note: the log does not show what {server} writes now"
                ));
                self.follower = None;
            }
            sleep(POLL);
        }
        Ok(false)
    }
}

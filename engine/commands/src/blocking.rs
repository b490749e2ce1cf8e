//! Clients that wait. A blocked command is kept, and simply run again when it may succeed, first
//! come, first served; at its deadline it is run once more and may not block.

use std::collections::{BTreeSet, VecDeque};

use amber_resp::EffectOffset;
use amber_store::ValueKind;
use amber_time::Uptime;

use crate::ClientId;
use crate::args::OwnedArgs;
use crate::key_map::KeyMap;

pub(crate) struct Blocked {
    pub(crate) command: OwnedArgs,
    pub(crate) wait: Wait,
    pub(crate) deadline: Option<Uptime>,
    /// When it may succeed although no key has changed.
    pub(crate) retry_at: Option<Uptime>,
    /// The newest change that made it wait. However the wait ends, its reply tells of that change.
    pub(crate) needed: EffectOffset,
}

impl Blocked {
    /// When its connection's timer is to fire.
    #[inline]
    pub(crate) fn timer(&self) -> Option<Uptime> {
        self.deadline.into_iter().chain(self.retry_at).min()
    }
}

pub(crate) enum Wait {
    /// For a change to one of these keys of the client's database.
    Keys(OwnedArgs, Wants),
    /// For the log, or the replicas, to come further.
    Log,
    /// For the end of a pause. The command has not run yet.
    Pause,
}

/// What a changed key must be for the command to be run again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wants {
    Kind(ValueKind),
    /// Anything, or nothing: the command wants to report that its key is gone.
    AnyChange,
}

#[derive(Default)]
struct Queue {
    waiters: VecDeque<(ClientId, Wants)>,
    is_ready: bool,
}

#[derive(Default)]
pub(crate) struct Waiters {
    queues: KeyMap<Queue>,
    ready: VecDeque<(usize, Box<[u8]>)>,
    for_log: BTreeSet<ClientId>,
    /// Those should be run again, as soon as the running request ends.
    has_log_news: bool,
    /// In order of arrival.
    paused: Vec<ClientId>,
    /// Those whose time is up as soon as the running request ends.
    cut_short: VecDeque<ClientId>,
}

impl Waiters {
    pub(crate) fn add(&mut self, client: ClientId, db: usize, wait: &Wait) {
        match wait {
            Wait::Keys(keys, wants) => self.join_queues(client, db, keys, *wants),
            Wait::Log => _ = self.for_log.insert(client),
            Wait::Pause => self.paused.push(client),
        }
    }

    pub(crate) fn remove(&mut self, client: ClientId, db: usize, wait: &Wait) {
        match wait {
            Wait::Keys(keys, _) => self.leave_queues(client, db, keys),
            Wait::Log => _ = self.for_log.remove(&client),
            Wait::Pause => self.paused.retain(|&paused| paused != client),
        }
    }

    pub(crate) fn has_log_waiters(&self) -> bool {
        !self.for_log.is_empty()
    }

    /// The log or a replica has come further.
    pub(crate) fn note_log_news(&mut self) {
        self.has_log_news = true;
    }

    /// Those who wait for the log, if there has been news of it since the last call.
    #[inline]
    pub(crate) fn take_log_news(&mut self) -> Option<BTreeSet<ClientId>> {
        std::mem::take(&mut self.has_log_news).then(|| self.for_log.clone())
    }

    /// Has the client's wait time out as soon as the running request ends.
    pub(crate) fn cut_short(&mut self, client: ClientId) {
        self.cut_short.push_back(client);
    }

    #[inline]
    pub(crate) fn next_cut_short(&mut self) -> Option<ClientId> {
        self.cut_short.pop_front()
    }

    pub(crate) fn take_paused(&mut self) -> Vec<ClientId> {
        std::mem::take(&mut self.paused)
    }

    fn join_queues(&mut self, client: ClientId, db: usize, keys: &OwnedArgs, wants: Wants) {
        for key in keys.words() {
            let waiters = &mut self.queues.get_or_default(db, key).waiters;
            if waiters.back().is_none_or(|&(last, _)| last != client) {
                waiters.push_back((client, wants));
            }
        }
    }

    fn leave_queues(&mut self, client: ClientId, db: usize, keys: &OwnedArgs) {
        for key in keys.words() {
            self.queues.shrink(db, key, |Queue { waiters, .. }| {
                if let Some(place) = waiters.iter().position(|&(waiter, _)| waiter == client) {
                    waiters.remove(place);
                }
                waiters.is_empty()
            });
        }
    }

    #[inline]
    pub(crate) fn key_changed(&mut self, db: usize, key: &[u8]) {
        if let Some(queue) = self.queues.get_mut(db, key).filter(|queue| !queue.is_ready) {
            queue.is_ready = true;
            self.ready.push_back((db, key.into()));
        }
    }

    #[inline]
    pub(crate) fn next_ready(&mut self) -> Option<(usize, Box<[u8]>)> {
        let (db, key) = self.ready.pop_front()?;
        if let Some(queue) = self.queues.get_mut(db, &key) {
            queue.is_ready = false;
        }
        Some((db, key))
    }

    /// The first waiter from place `from` on that has a use for a key of `kind`, and its place.
    pub(crate) fn next_waiter(
        &mut self,
        db: usize,
        key: &[u8],
        kind: Option<ValueKind>,
        from: usize,
    ) -> Option<(usize, ClientId)> {
        let waiters = &self.queues.get_mut(db, key)?.waiters;
        let has_use =
            |wants: Wants| wants == Wants::AnyChange || Some(wants) == kind.map(Wants::Kind);
        let place = (from..waiters.len()).find(|&place| has_use(waiters[place].1))?;
        Some((place, waiters[place].0))
    }

    pub(crate) fn keys(&self, db: usize) -> impl Iterator<Item = &[u8]> {
        self.queues.keys(db)
    }

    /// How many keys are waited for, and how many of them by a command that wants any change.
    pub(crate) fn key_counts(&self) -> (usize, usize) {
        let wants_any =
            |queue: &&Queue| queue.waiters.iter().any(|waiter| waiter.1 == Wants::AnyChange);
        (self.queues.values().count(), self.queues.values().filter(wants_any).count())
    }
}

//! Removes keys that no command has named: those that have expired, and those beyond `maxmemory`.

use std::time::Duration;

use amber_store::Expiring;

use super::Engine;
use crate::Host;
use crate::args::Args;
use crate::client::Client;
use crate::effects::own_key;
use crate::shared::Shared;
use crate::table::Command;
use crate::writer_line::EXPIRY;

/// How long one round of active expiry may hold up the clients.
const EXPIRY_BUDGET: Duration = Duration::from_millis(1);
/// How long one round of eviction may.
const EVICTION_BUDGET: Duration = Duration::from_micros(500);
/// A round of eviction takes this many steps before it looks at the clock.
const UNTIMED_EVICTIONS: usize = 16;

impl Engine {
    /// Removes expired keys for about a millisecond at most. Returns whether more may be left, so
    /// that another round should follow soon.
    pub fn expire_some(&mut self, host: &mut dyn Host) -> bool {
        self.enter(host, |engine, host| {
            engine.resume_if_due(host);
            if engine.shared.pause.is_on() || engine.shared.is_active_expiry_off {
                return false;
            }
            let deadline = engine.shared.now.uptime + EXPIRY_BUDGET;
            let are_many = engine.expire_own_keys(|| host.uptime() < deadline);
            are_many || (engine.store.expiring == Expiring::Remove && engine.sweep(host))
        })
    }

    /// Expires the keys that a replica's own clients wrote. Returns whether it ran out of time.
    #[inline]
    pub(super) fn expire_own_keys(&mut self, has_time: impl Fn() -> bool) -> bool {
        while self.store.has_own_keys() {
            if !has_time() {
                return true;
            }
            self.store.set_change_offset(self.shared.effects.next_offset());
            let Some((db, key)) = self.store.expire_own_key(self.shared.now.unix_millis()) else {
                break;
            };
            self.report_store_events();
            // Other fields may expire later.
            if self.shared.replication.is_replica() {
                own_key(&mut self.store, &mut self.shared.effects, &EXPIRY, db, &key);
                self.shared.end_unit();
            }
            self.store.take_needed_offset();
        }
        false
    }

    fn sweep(&mut self, host: &dyn Host) -> bool {
        let now = self.shared.now.unix_millis();
        let deadline = self.shared.now.uptime + EXPIRY_BUDGET;
        let mut idle_dbs = 0;
        while idle_dbs < self.store.databases() {
            self.next_db_to_sweep = (self.next_db_to_sweep + 1) % self.store.databases();
            self.store.set_change_offset(self.shared.effects.next_offset());
            if self.store.sweep(self.next_db_to_sweep, now).is_none() {
                idle_dbs += 1;
                continue;
            }
            idle_dbs = 0;
            self.report_store_events();
            if host.uptime() >= deadline {
                return true;
            }
        }
        false
    }

    /// Evicts for half a millisecond, if need be. Returns whether another round should follow soon.
    pub fn evict_some(&mut self, host: &mut dyn Host) -> bool {
        self.enter(host, |engine, host| engine.reduce_excess(false, None, host))
    }

    /// Evicts ahead of a request, and tells whether that may run now. If not, it is to be offered
    /// again once other clients have had their turn.
    #[inline]
    pub(super) fn make_room(
        &mut self,
        client: &mut Client,
        command: Option<&'static Command>,
        args: Args<'_>,
        host: &mut dyn Host,
    ) -> bool {
        if self.shared.settings.max_memory == 0 {
            return true;
        }
        let is_needed = command.is_some_and(Command::may_take_memory);
        let is_behind = self.reduce_excess(is_needed, Some(client), host);
        if is_needed {
            let bytes = args.iter().map(|word| word.len()).sum();
            if is_behind && self.shared.memory.holds_up(bytes) {
                return false;
            }
            self.shared.memory.note_write(bytes);
        }
        true
    }

    /// One round of eviction. Tells whether an excess is left that is on its way out.
    #[inline]
    fn reduce_excess(
        &mut self,
        is_room_needed: bool,
        running: Option<&mut Client>,
        host: &mut dyn Host,
    ) -> bool {
        // A busy script lets other clients in, but its keys must not change under it.
        let Shared { settings, is_loading, scripts, .. } = &self.shared;
        if settings.max_memory == 0 || *is_loading || scripts.is_busy() {
            return false;
        }
        let is_freeing = self.store.pending_frees() > 0;
        let allowed = settings.max_memory + self.shared.uncounted_memory(host);
        let excess = host.used_memory().saturating_sub(allowed);
        if !self.shared.memory.assess(excess, is_room_needed) {
            return false;
        }
        // While it may not evict, no write runs either, so none has to be refused for memory.
        if self.store.expiring != Expiring::Remove || self.shared.write_refusal(host).is_some() {
            self.shared.memory.note_round(excess, false);
            return false;
        }
        // What has been deleted already must not cost another key its place.
        if is_freeing {
            self.shared.memory.note_round(excess, self.shared.memory.is_exhausted());
            return true;
        }
        let left = self.evict(excess, host);
        if left < excess {
            self.deliver(self.shared.effects.end(), running);
        }
        left > 0 && !self.shared.memory.is_exhausted()
    }

    /// Returns the excess that is left. The bytes freed are estimated, since the messages that
    /// announce evictions might take as much again.
    #[cold]
    fn evict(&mut self, excess: usize, host: &mut dyn Host) -> usize {
        let goal = self.shared.memory.goal(excess, self.shared.now.uptime);
        let deadline = self.shared.now.uptime + EVICTION_BUDGET;
        let mut freed = 0;
        let mut steps = 0;
        let mut has_run_out_of_keys = false;
        while freed < goal {
            if steps >= UNTIMED_EVICTIONS && host.uptime() >= deadline {
                self.shared.memory.note_slice_end(host.uptime());
                break;
            }
            self.store.set_change_offset(self.shared.effects.next_offset());
            let Some(bytes) = self.store.evict(self.shared.now.unix_millis()) else {
                has_run_out_of_keys = true;
                break;
            };
            freed += bytes;
            steps += 1;
            self.report_store_events();
        }
        self.store.take_needed_offset();
        let left = excess.saturating_sub(freed);
        self.shared.memory.note_round(left, has_run_out_of_keys);
        left
    }
}

#[cfg(test)]
mod tests;

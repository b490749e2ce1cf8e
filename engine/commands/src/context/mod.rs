//! What a handler works with, and the one way to call a handler.

mod access;
mod route;
mod usage;

use amber_resp::Reply;
use amber_store::Db;
use amber_time::Uptime;

use crate::args::{Args, OwnedArgs};
use crate::blocking::{Blocked, Wait};
use crate::client::Session;
use crate::client_line::ClientLine;
use crate::diagnostics::Call;
use crate::effects::{CommandLog, own_key};
use crate::error::Outcome;
use crate::origin::Origin;
use crate::shared::Shared;
use crate::table::{Command, Flags};
use crate::{Core, EngineData, Error, Host, Notifications, Settings};

pub(crate) type Handler = fn(&mut Context<'_>, Args<'_>) -> Outcome;

/// The parts are separate fields, so that a value from `db` can be written to `reply` or `log`.
pub(crate) struct Context<'a> {
    pub(crate) db: Db<'a>,
    pub(crate) reply: &'a mut Reply,
    pub(crate) log: &'a mut CommandLog,
    pub(crate) session: &'a mut Session,
    pub(crate) shared: &'a mut Shared,
    pub(crate) host: &'a mut dyn Host,
    pub(crate) origin: Origin,
    /// The row of the running command.
    pub(crate) command: &'static Command,
    /// By the command's id.
    pub(crate) handlers: &'static [Handler],
}

impl Context<'_> {
    /// Whether the command comes from a log or a primary, also by way of a script. No setting,
    /// limit, role or pause may then change what it does.
    #[inline]
    pub(crate) fn is_replay(&self) -> bool {
        self.db.is_replay()
    }

    /// One of the configured limits. What was logged was within the limit of its day.
    #[inline]
    pub(crate) fn limit(&self, of: impl FnOnce(&Settings) -> usize) -> usize {
        if self.is_replay() { usize::MAX } else { of(&self.shared.settings) }
    }

    /// Must follow each change to a key. It gets the command logged, breaks watches, wakes blocked
    /// clients, and announces `event`.
    #[inline]
    pub(crate) fn changed(&mut self, key: &[u8], class: Notifications, event: &str) {
        self.changed_unannounced(key);
        self.announce(key, class, event);
    }

    /// [`Self::changed`] for a command that took from a collection, and perhaps `emptied` it.
    #[inline]
    pub(crate) fn shrank(&mut self, key: &[u8], class: Notifications, event: &str, emptied: bool) {
        self.changed(key, class, event);
        if emptied {
            self.db.remove(key);
            self.announce(key, Notifications::GENERIC, "del");
        }
    }

    /// [`Self::changed`] for the second key of what counts as one change.
    pub(crate) fn also_changed(&mut self, key: &[u8], class: Notifications, event: &str) {
        self.note_change(key);
        self.announce(key, class, event);
    }

    /// Removes a key as `DEL` does, and tells whether it was there.
    pub(crate) fn delete(&mut self, key: &[u8]) -> bool {
        let existed = self.db.remove(key);
        if existed {
            self.changed(key, Notifications::GENERIC, "del");
        }
        existed
    }

    /// [`Self::delete`], logged as `DEL` in place of the running command.
    pub(crate) fn delete_as_del(&mut self, key: &[u8]) -> bool {
        let existed = self.delete(key);
        if existed {
            self.log.instead(&[b"DEL", key]);
        }
        existed
    }

    #[inline]
    pub(crate) fn changed_unannounced(&mut self, key: &[u8]) {
        self.mark_dirty();
        self.note_change(key);
    }

    #[inline]
    fn note_change(&mut self, key: &[u8]) {
        self.shared.key_changed_by(Some(self.session.id), self.db.index(), key);
        if self.shared.replication.is_replica() && !self.is_replay() {
            self.log.written_on_replica.push((self.db.index(), key.to_vec()));
        }
    }

    /// Gets the command logged, for a change that no watcher or waiter is to notice.
    #[inline]
    pub(crate) fn mark_dirty(&mut self) {
        self.log.changed = true;
        self.shared.changes += 1;
    }

    /// A keyspace notification alone.
    #[inline]
    pub(crate) fn announce(&mut self, key: &[u8], class: Notifications, event: &str) {
        self.report_store_events();
        self.shared.announce(self.db.index(), key, class, event);
    }

    /// Logs and announces what lookups have expired, ahead of the command's own effects.
    #[inline]
    pub(crate) fn report_store_events(&mut self) {
        if self.db.store().has_events() {
            for event in self.db.store().take_events() {
                self.shared.report(event);
            }
        }
    }

    /// Runs `work` with another database selected.
    pub(crate) fn in_db<R>(&mut self, index: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let home = self.db.index();
        self.db.select(index);
        let result = work(self);
        self.db.select(home);
        result
    }

    /// Blocks the client, to run `command` again later. Returns false where it cannot block, or
    /// its time is up; the handler then gives its empty reply.
    pub(crate) fn block(
        &mut self,
        command: Args<'_>,
        wait: Wait,
        deadline: Option<Uptime>,
    ) -> bool {
        let can_block = matches!(self.origin, Origin::Client | Origin::Retry) && !self.is_replay();
        if can_block {
            self.session.blocked = Some(Blocked {
                command: OwnedArgs::new(command),
                wait,
                deadline,
                retry_at: None,
                needed: Default::default(),
            });
        }
        can_block
    }

    /// Whether other commands of a transaction or script may have run before, or may follow.
    pub(crate) fn is_nested(&self) -> bool {
        matches!(self.origin, Origin::Transaction | Origin::Script)
    }

    /// The host, and the data that it is lent.
    pub(crate) fn host_and_data(&mut self) -> (&mut dyn Host, EngineData<'_>) {
        self.report_store_events();
        let is_nested = self.is_nested();
        (self.host, self.shared.lend(self.db.store(), is_nested))
    }

    /// The host, and the engine as a whole.
    pub(crate) fn host(&mut self) -> (&mut dyn Host, Core<'_>) {
        self.report_store_events();
        let is_nested = self.is_nested();
        (self.host, Core::new(self.db.store(), self.shared, is_nested))
    }

    /// Closes any open transaction, and ends all watches.
    pub(crate) fn end_transaction(&mut self) {
        self.shared.watches.clear(self.session.id);
        self.session.transaction = None;
    }

    pub(crate) fn client_line(&self) -> ClientLine<'_> {
        ClientLine {
            session: self.session,
            db: self.db.index(),
            reply: self.reply,
            shared: self.shared,
        }
    }

    /// For a client that has just been blocked until the replicas have its writes.
    pub(crate) fn ask_for_acks(&mut self) {
        if self.origin == Origin::Client {
            self.shared.replication.replicas_mut().ask_for_acks();
        }
    }

    pub(crate) fn reply_error(&mut self, error: &Error) {
        self.shared.stats.count_error(error.text());
        self.reply.error(error.text());
    }

    /// [`Self::call`], with an error as the reply.
    #[inline]
    pub(crate) fn call_and_reply(&mut self, command: &'static Command, args: Args<'_>) {
        if let Err(error) = self.call(command, args) {
            self.reply_error(&error);
        }
    }

    /// Runs an admitted command and records its effects. Clients, transactions, scripts and
    /// replays all come through here. After an error, nothing has been replied.
    #[inline]
    pub(crate) fn call(&mut self, command: &'static Command, args: Args<'_>) -> Outcome {
        let reply_start = self.reply.bytes().len();
        let started = self.shared.now.uptime;
        let caller = std::mem::replace(&mut self.command, command);
        self.log.reset(self.shared.effects.is_recording());
        self.db.store().set_change_offset(self.shared.effects.next_offset());
        self.db.store().ignores_use = self.session.no_touch;
        self.db.set_writing(command.is(Flags::WRITE));
        // Monitors see a script before the commands that it runs.
        if command.is(Flags::SKIP_MONITOR) && !self.shared.diagnostics.monitors.is_empty() {
            self.show_to_monitors(command, args);
        }

        let outcome = (self.handlers[command.id])(self, args);

        self.db.set_writing(false);
        self.report_store_events();
        if self.shared.tracking.is_used() {
            self.shared.tracking.note_command(self.session.id, command, args);
        }
        let has_effects = self.log.has_effects();
        let writer = self.session.writer();
        self.shared.effects.push_command(writer, self.db.index(), args, self.log);
        if !self.log.written_on_replica.is_empty() {
            for (db, key) in std::mem::take(&mut self.log.written_on_replica) {
                own_key(self.db.store(), &mut self.shared.effects, writer, db, &key);
            }
        }
        self.command = caller;
        if outcome.is_err() {
            self.reply.bytes_mut().truncate(reply_start);
        }
        if !self.is_replay() || self.session.is_primary {
            self.note_end(command, args, started, reply_start, outcome.is_err());
            if has_effects {
                self.shared.write_time += self.shared.now.uptime - started;
            }
        }
        outcome
    }

    /// Reads the clock, which serves as the start of the next command too.
    #[inline]
    fn note_end(
        &mut self,
        command: &Command,
        args: Args<'_>,
        started: Uptime,
        reply_start: usize,
        has_failed: bool,
    ) {
        self.shared.advance_clocks(self.host);
        let Shared { settings, stats, diagnostics, now, .. } = &mut *self.shared;
        // A command that blocks is counted once, when its wait has ended.
        if self.session.blocked.is_none() {
            let settings = &settings.diagnostics;
            let micros = (now.uptime - started).as_micros() as i64;
            stats.count_call(command, micros as u64, has_failed);
            if settings.tracks_latency {
                stats.record_latency(command, micros as u64);
            }
            if settings.spike_millis > 0 && micros / 1000 >= settings.spike_millis {
                let event = if command.is(Flags::FAST) { "fast-command" } else { "command" };
                diagnostics.spikes.add(event, micros / 1000, *now);
            }
            let reply_bytes = self.reply.bytes().len().saturating_sub(reply_start) as u64;
            let call = Call { command, args, micros: micros as u64, reply_bytes };
            if diagnostics.may_want(&call, settings) {
                self.note_usage(call);
            }
        }
        let is_first_run = !matches!(self.origin, Origin::Retry | Origin::Timeout);
        if !self.shared.diagnostics.monitors.is_empty()
            && is_first_run
            && !command.is(Flags::SKIP_MONITOR)
        {
            self.show_to_monitors(command, args);
        }
    }

    #[cold]
    fn show_to_monitors(&mut self, command: &Command, args: Args<'_>) {
        if !command.is(Flags::ADMIN) {
            let Shared { diagnostics, channels, now, .. } = &mut *self.shared;
            let remote = &self.session.endpoints.remote;
            let source = if self.origin == Origin::Script { "lua" } else { remote };
            channels.post(diagnostics.monitors.message(
                command,
                args,
                self.db.index(),
                source,
                *now,
            ));
        }
    }
}

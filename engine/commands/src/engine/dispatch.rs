//! A request's way through the engine: admission, its handler, its effects and its output.

use amber_resp::EffectOffset;
use amber_store::Stored;

use super::{Engine, admission, backpressure};
use crate::args::Args;
use crate::blocking::Blocked;
use crate::client::Client;
use crate::context::Context;
use crate::input_block::InputBlock;
use crate::origin::Origin;
use crate::output::Piece;
use crate::shared::Shared;
use crate::table::{Command, Flags};
use crate::{Batch, ClientId, Host, Status, registry};

/// A batch ends early once it has made this much output, so that it is sent before more is made.
const MAX_BATCH_OUTPUT: usize = 1 << 20;

impl Engine {
    /// Returns how many of the requests have run.
    #[inline]
    pub(super) fn run_batch(
        &mut self,
        client: &mut Client,
        batch: &Batch<'_>,
        host: &mut dyn Host,
    ) -> usize {
        batch.prefetch(&self.store, client.session.db);
        let now = self.shared.now.uptime;
        client.session.active_at = now;
        if client.session.is_replica {
            self.shared.replication.replicas_mut().heard_from(client.session.id.into(), now);
        }
        client.session.awaits_log = None;
        client.session.input_block = batch.input_block.clone();
        let effects_limit = backpressure::effects_limit(host);
        let mut done = 0;
        for (command, args) in batch.requests() {
            let status = client.session.status(self.shared.as_replica(&client.session));
            if status != Status::Ready || client.output.len() > MAX_BATCH_OUTPUT {
                break;
            }
            if !args.is_empty() {
                let (command, args) = self.shared.settings.renames.resolve(command, args);
                if self.shared.effects.end() > effects_limit {
                    let session = &mut client.session;
                    session.awaits_log = self.offset_to_await(session, command, &args, host);
                    if session.awaits_log.is_some() {
                        break;
                    }
                }
                if !self.make_room(client, command, &args, host) {
                    break;
                }
                self.run_request(client, command, &args, host);
            }
            done += 1;
        }
        client.session.input_block = InputBlock::default();
        done
    }

    /// Runs one request of a client, and then whatever that unblocks.
    #[inline]
    fn run_request(
        &mut self,
        client: &mut Client,
        command: Option<&'static Command>,
        args: Args<'_>,
        host: &mut dyn Host,
    ) {
        self.run(client, command, args, Origin::Client, host);
        if let Some(blocked) = &client.session.blocked {
            self.shared.waiters.add(client.session.id, client.session.db, &blocked.wait);
        }
        self.follow_up(client.session.seen_offset, Some(client), host);
    }

    #[inline]
    fn run(
        &mut self,
        client: &mut Client,
        command: Option<&'static Command>,
        args: Args<'_>,
        origin: Origin,
        host: &mut dyn Host,
    ) {
        let reply_start = client.output.reply.bytes().len();
        let effects_start = self.shared.effects.end();
        let feed_start = self.shared.replication.feed().end();
        client.session.last_command = command;
        client.session.request_began = self.shared.now;
        let mut cx = Context {
            db: self.store.db(client.session.db, self.shared.now.unix_millis()),
            reply: &mut client.output.reply,
            log: &mut self.log,
            session: &mut client.session,
            shared: &mut self.shared,
            host,
            origin,
            command: command.unwrap_or_else(|| &registry::table().all()[0]),
            handlers: self.handlers,
        };
        match command
            .ok_or_else(|| admission::unknown_command(args, &cx.shared.settings.renames))
            .and_then(|command| admission::admit(&mut cx, command, args))
        {
            Err(error) => admission::reject(&mut cx, command, args, error),
            Ok(()) if admission::postpone(&mut cx, args) => {}
            Ok(()) if admission::queue(&mut cx, args) => {}
            Ok(()) => cx.call_and_reply(cx.command, args),
        }
        end_request(&mut cx, reply_start);
        client.session.db = cx.db.index();
        self.shared.end_unit();
        let end = self.shared.effects.end();
        // A lookup for writing marks its key even if nothing is then logged.
        let mut needed = self.store.take_needed_offset().min(end);
        if end > effects_start {
            needed = end;
            client.session.write_offset = end;
        }
        if self.shared.replication.feed().end() > feed_start {
            client.session.feed_offset = self.shared.replication.feed().end();
        }
        if let Some(blocked) = &mut client.session.blocked {
            blocked.needed = needed;
        }
        client.session.seen_offset = client.session.seen_offset.max(needed);
        client.output.hold(reply_start, needed, Piece::Reply);
    }

    /// Sends the messages of what has just ended, to wait for `offset`, and serves blocked clients.
    #[inline]
    pub(super) fn follow_up(
        &mut self,
        offset: EffectOffset,
        mut running: Option<&mut Client>,
        host: &mut dyn Host,
    ) {
        // What a busy script has published or pushed is not to be seen before its end.
        if !self.shared.scripts.is_busy() {
            self.deliver(offset, running.as_deref_mut());
            self.serve_blocked(running, host);
        }
    }

    /// Hands invalidations and messages to their recipients.
    #[inline]
    pub(super) fn deliver(&mut self, offset: EffectOffset, mut running: Option<&mut Client>) {
        let Shared { tracking, channels, clients, settings, .. } = &mut self.shared;
        if tracking.is_used() || tracking.has_garbage() {
            tracking.hand_garbage_to(&mut self.store);
            tracking.deliver(clients, settings.max_tracked_keys, offset, running.as_deref_mut());
        }
        if !channels.has_undelivered() {
            return;
        }
        for message in channels.take_undelivered() {
            for id in message.to {
                if let Some(client) = clients.get_or_running(id, running.as_deref_mut()) {
                    client.send(offset, &message.write);
                }
            }
        }
    }

    /// Runs the commands that are blocked on keys which have changed.
    #[inline]
    fn serve_blocked(&mut self, mut running: Option<&mut Client>, host: &mut dyn Host) {
        while let Some(id) = self.shared.waiters.next_cut_short() {
            self.retry(id, Origin::Timeout, running.as_deref_mut(), host);
        }
        if let Some(waiting) = self.shared.waiters.take_log_news() {
            for id in waiting {
                self.retry(id, Origin::Retry, running.as_deref_mut(), host);
            }
        }
        while let Some((db, key)) = self.shared.waiters.next_ready() {
            let mut from = 0;
            while let kind = self.store.peek(db, &key).map(Stored::kind)
                && let Some((place, id)) = self.shared.waiters.next_waiter(db, &key, kind, from)
            {
                let has_left_queue = self.retry(id, Origin::Retry, running.as_deref_mut(), host);
                from = place + usize::from(!has_left_queue);
            }
        }
    }

    /// Runs a client's blocked command again, and tells whether that ended its wait.
    pub(super) fn retry(
        &mut self,
        id: ClientId,
        origin: Origin,
        running: Option<&mut Client>,
        host: &mut dyn Host,
    ) -> bool {
        let Some(mut client) = self.shared.clients.check_out(id) else { return false };
        // What is popped for a client that was killed would be lost.
        let is_alive = client.session.ending.is_none();
        let mut has_ended = false;
        if let Some(blocked) = client.session.blocked.take_if(|_| is_alive) {
            let args = blocked.command.words();
            self.store.need_offset(blocked.needed);
            self.run(&mut client, registry::table().find(&args), &args, origin, host);
            if let Some(again) = &mut client.session.blocked {
                if again.retry_at != blocked.retry_at {
                    (client.wake)();
                }
                *again = Blocked { needed: again.needed, retry_at: again.retry_at, ..blocked };
            } else {
                has_ended = true;
                self.shared.waiters.remove(id, client.session.db, &blocked.wait);
                (client.wake)();
            }
        }
        let offset = client.session.seen_offset;
        self.shared.clients.check_in(client);
        self.deliver(offset, running);
        has_ended
    }

    /// Ends a pause whose time is up, and runs what has waited. No client may be checked out.
    #[inline]
    pub(super) fn resume_if_due(&mut self, host: &mut dyn Host) {
        while self.shared.pause_deadline().is_some_and(|end| end <= self.shared.now.uptime)
            && !self.shared.scripts.is_busy()
        {
            self.shared.pause.lift();
            self.core().settle_expiring();
            for id in self.shared.waiters.take_paused() {
                self.resume(id, host);
            }
        }
    }

    fn resume(&mut self, id: ClientId, host: &mut dyn Host) {
        let Some(mut client) = self.shared.clients.check_out(id) else { return };
        let is_alive = client.session.ending.is_none();
        if let Some(paused) = client.session.blocked.take_if(|_| is_alive) {
            let args = paused.command.words();
            let command = registry::table().find(&args);
            // It has left its connection's input, and so cannot be offered again.
            self.make_room(&mut client, command, &args, host);
            self.run_request(&mut client, command, &args, host);
            (client.wake)();
        }
        self.shared.clients.check_in(client);
    }
}

/// Applies and uses up the modes that last for one request, unless this one has yet to end.
#[inline]
fn end_request(cx: &mut Context<'_>, reply_start: usize) {
    if cx.session.blocked.is_some() {
        return;
    }
    if cx.session.is_asking && cx.session.transaction.is_none() {
        cx.session.is_asking = cx.command.is(Flags::ASKS);
    }
    if cx.shared.tracking.is_used() {
        let is_in_transaction = cx.session.transaction.is_some();
        cx.shared.tracking.end_request(cx.session.id, cx.command, is_in_transaction);
    }
    if !cx.session.replies.wants_next() {
        // What confirms a subscription counts as a message, which is sent regardless.
        let is_error = cx.reply.bytes().get(reply_start) == Some(&b'-');
        if is_error || !cx.command.flags.contains(Flags::PUBSUB | Flags::WHILE_SUBSCRIBED) {
            cx.reply.bytes_mut().truncate(reply_start);
        }
    }
}

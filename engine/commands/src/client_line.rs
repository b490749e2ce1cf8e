//! A client as `CLIENT LIST` and `ACL LOG` describe it.

use std::fmt::{self, Display};

use amber_resp::Reply;
use bstr::ByteSlice;

use crate::Status;
use crate::channels::Topic;
use crate::client::{ClientKind, Session};
use crate::client_eviction;
use crate::shared::Shared;
use crate::tracking::{Mode, Tracker};

/// One client's line, without its end.
pub(crate) struct ClientLine<'a> {
    pub(crate) session: &'a Session,
    pub(crate) db: usize,
    /// What its connection has yet to collect.
    pub(crate) reply: &'a Reply,
    pub(crate) shared: &'a Shared,
}

impl Display for ClientLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, shared, .. } = *self;
        let (buffers, endpoints) = (&*session.buffers, &session.endpoints);
        let seconds_since = |time| (shared.now.uptime - time).as_secs();
        let subscribed = |topic| session.subscriptions.of(topic).len();
        let queued = session.transaction.as_ref().map(|transaction| transaction.queued());
        let (input, input_room) = (buffers.input.len(), buffers.input.capacity());
        let output = buffers.output.len() + self.reply.bytes().len();
        let output_room = buffers.output.capacity() + self.reply.bytes().len();
        // A user's name has no ASCII space, but may have other characters that end a line.
        let is_unplain = |c: char| c.is_control() || c.is_whitespace();
        let user = session.user_name.to_str_lossy().replace(is_unplain, "?");
        let fields: &[(&str, &dyn Display)] = &[
            ("addr", &endpoints.remote),
            ("laddr", &endpoints.local),
            ("fd", &endpoints.fd),
            ("name", &session.name.as_bstr()),
            ("age", &seconds_since(session.connected_at)),
            ("idle", &seconds_since(session.active_at)),
            ("flags", &self.flags()),
            ("db", &self.db),
            ("sub", &subscribed(Topic::Channel)),
            ("psub", &subscribed(Topic::Pattern)),
            ("ssub", &subscribed(Topic::Shard)),
            ("multi", &queued.map_or(-1, |queued| queued.len() as i64)),
            ("watch", &shared.watches.of(session.id).map_or(0, |watching| watching.keys.len())),
            ("qbuf", &input),
            ("qbuf-free", &input_room.saturating_sub(input)),
            ("argv-mem", &session.blocked_bytes()),
            ("multi-mem", &session.queued_bytes()),
            ("rbs", &output_room),
            ("rbp", &output_room),
            // There is one output buffer, and no list beside it.
            ("obl", &0),
            ("oll", &0),
            ("omem", &output),
            ("tot-mem", &client_eviction::memory_of(shared, session, self.reply)),
            ("events", &if output > 0 { "rw" } else { "r" }),
            ("cmd", &session.last_command.map_or("NULL", |command| command.name)),
            ("user", &user),
            ("redir", &self.tracker().map_or(-1, Tracker::redirect_number)),
            ("resp", &if self.reply.is_resp3() { 3 } else { 2 }),
            ("lib-name", &session.library_name.as_bstr()),
            ("lib-ver", &session.library_version.as_bstr()),
        ];
        write!(f, "id={}", session.id.0)?;
        fields.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

impl ClientLine<'_> {
    fn tracker(&self) -> Option<&Tracker> {
        self.shared.tracking.tracker(self.session.id)
    }

    pub(crate) fn flags(&self) -> String {
        let (session, tracker) = (self.session, self.tracker());
        let flags = [
            ('O', self.shared.diagnostics.monitors.contains(session.id)),
            ('S', session.is_replica),
            ('M', session.is_primary),
            ('P', session.kind() == ClientKind::PubSub),
            ('x', session.transaction.is_some()),
            ('b', session.blocked.is_some()),
            ('t', tracker.is_some()),
            ('R', tracker.is_some_and(|tracker| tracker.is_redirect_broken)),
            ('B', tracker.is_some_and(|tracker| tracker.mode == Mode::Broadcast)),
            ('d', self.shared.watches.of(session.id).is_some_and(|watching| watching.is_broken)),
            ('c', session.ending == Some(Status::Closing)),
            ('r', session.reads_replicas),
            ('U', session.endpoints.is_unix),
            ('e', session.no_evict),
            ('T', session.no_touch),
        ];
        let letters: String = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
        if letters.is_empty() { "N".into() } else { letters }
    }
}

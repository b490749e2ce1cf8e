//! Joins the state machine of `amber-replication` to the clients and the data. The server brings
//! the sockets and the snapshots.

use amber_rdb::Version;
use amber_replication::{Address, FeedOffset, Provenance, Resume, Unfit};
use amber_resp::{EffectOffset, HistoryId, Identity, Parsed, Position, RequestParser};
use amber_time::Uptime;

use super::Engine;
use super::replay::{ReplayError, Step, admit};
use crate::client::Session;
use crate::data::needs_of;
use crate::primary_stream::{Meaning, NO_LIMITS};
use crate::shared::Shared;
use crate::{ClientId, Endpoints, Error, Host, slot_notices};

/// How far a replica has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Applied {
    /// In the primary's stream.
    pub offset: FeedOffset,
    /// The log has all of that once it has come this far.
    pub log_end: EffectOffset,
    pub wants_ack: bool,
}

impl Engine {
    /// Hands the replicas what is new. To be called at the end of every hold of the lock.
    #[inline]
    pub fn feed_replicas(&mut self) {
        let Shared { replication, clients, effects, .. } = &mut self.shared;
        if !replication.feed().has_history() {
            return;
        }
        // Like a reply, the stream waits until the log has secured it.
        let needed = effects.end();
        let cut_off = replication.flush(|peer, pieces| {
            if let Some(client) = clients.get_mut(peer.into()) {
                client.send(needed, |reply| {
                    pieces.iter().for_each(|piece| reply.bytes_mut().extend_from_slice(piece));
                });
            }
        });
        self.shared.close_peers(cut_off);
    }

    /// All that falls due with time. To be called several times a second.
    pub fn tend_replication(&mut self, host: &mut dyn Host) {
        self.enter(host, |engine, host| {
            engine.shared.replication.set_writable(host.write_refusal().is_none());
            let actions = engine.shared.replication.tick(engine.shared.now.uptime);
            engine.core().carry_out(actions, host);
        });
    }

    /// The version in which a replica is to get the data as it is now; `None` for a tool.
    pub fn choose_snapshot_for(&mut self, id: ClientId) -> Result<Option<Version>, Error> {
        let needs = needs_of(&mut self.store);
        Ok(self.shared.replication.replicas_mut().choose_snapshot(id.into(), needs)?)
    }

    /// A snapshot is being forked for these replicas, and their stream begins where it ends.
    pub fn begin_snapshot_for(&mut self, ids: &[ClientId]) -> Position {
        let Shared { replication, clients, .. } = &mut self.shared;
        let is_alive = |id| clients.get(id).is_some_and(|client| client.session.ending.is_none());
        replication.begin_snapshot(ids.iter().filter(|&&id| is_alive(id)).map(|&id| id.into()))
    }

    pub fn snapshot_sent(&mut self, id: ClientId, has_mark: bool, now: Uptime) {
        self.shared.replication.replicas_mut().snapshot_sent(id.into(), has_mark, now);
        if let Some(client) = self.shared.clients.get_mut(id) {
            client.session.active_at = now;
        }
    }
}

/// The steps of a link, in order. The server takes none after
/// [`primary_changed`](crate::ProcessHost::primary_changed).
impl Engine {
    /// The server to connect to, if there is one.
    pub fn begin_link(&mut self) -> Option<Address> {
        self.shared.replication.begin_link()
    }

    /// See [`amber_replication::Replication::fitness`].
    pub fn fitness(&self) -> Result<(), Unfit> {
        self.shared.replication.fitness()
    }

    /// See [`amber_replication::Replication::link_meets`].
    pub fn link_meets(&mut self, primary: &Provenance, now: Uptime) -> Result<(), String> {
        self.shared.replication.link_meets(primary, now)
    }

    pub fn resume_point(&self) -> Resume {
        self.shared.replication.resume_point()
    }

    /// The primary goes on from the [`Self::resume_point`]. Returns false if there is none.
    pub fn link_continues(&mut self, id: Option<HistoryId>, identity: Option<Identity>) -> bool {
        let outdated = self.shared.replication.link_continues(id, identity);
        outdated.map(|peers| self.shared.close_peers(peers)).is_some()
    }

    pub fn link_syncing(&mut self, received: u64) {
        self.shared.replication.link_syncing(received);
    }

    /// Returns the client that stands for the primary. `wake` is called when that is killed.
    pub fn link_up(
        &mut self,
        endpoints: Endpoints,
        wake: Box<dyn Fn() + Send>,
        now: Uptime,
    ) -> ClientId {
        let id = self.connect(endpoints, wake, now);
        self.shared.clients.get_mut(id).expect("it has just connected").session.is_primary = true;
        self.shared.replication.link_up(id.into(), now);
        id
    }

    /// Runs what a [`Splitter`](crate::Splitter) has found whole. `None` if the link of `client`
    /// has been closed, or is halted now, which may leave the data
    /// [torn](crate::EngineData::is_torn).
    pub fn apply(
        &mut self,
        client: ClientId,
        stream: &[u8],
        host: &mut dyn Host,
    ) -> Option<Applied> {
        self.enter(host, |engine, _| {
            let now = engine.shared.now.uptime;
            if !engine.shared.replication.heard_from_primary(client.into(), now) {
                return None;
            }
            // A replay would take them for live ones.
            engine.expire_own_keys(|| true);
            let result = engine.run_stream(client, stream);
            let shared = &mut engine.shared;
            match result {
                Ok(wants_ack) => {
                    let offset = shared.replication.feed().end();
                    Some(Applied { offset, log_end: shared.effects.end(), wants_ack })
                }
                Err(error) => {
                    let outdated = shared.replication.halt(cause_of_halt(&error), now);
                    shared.close_peers(outdated);
                    None
                }
            }
        })
    }

    /// Ends a link at any of its steps.
    pub fn link_down(&mut self, cause: String, host: &mut dyn Host) {
        self.shared.replication.set_writable(host.write_refusal().is_none());
        let actions = self.shared.replication.link_down(cause, host.uptime());
        self.core().carry_out(actions, host);
    }

    /// Like a log, the stream alone decides: nothing expires or is refused. Tells whether the
    /// primary wants an acknowledgement.
    fn run_stream(&mut self, client: ClientId, stream: &[u8]) -> Result<bool, ReplayError> {
        let (mut words, mut ends) = (Vec::new(), Vec::new());
        let mut rest = stream;
        while let Ok(Parsed::Command { len }) =
            RequestParser::default().parse(rest, NO_LIMITS, &mut words)
        {
            ends.push(words.len());
            rest = &rest[len..];
        }
        let (mut steps, mut start, mut whole) = (Vec::with_capacity(ends.len()), 0, 0);
        let (mut is_in_transaction, mut wants_ack) = (false, false);
        let mut db = self.shared.replication.feed().db() as u32;
        let mut checked = Ok(());
        let mut notices = Vec::new();
        for end in ends {
            let args = &words[std::mem::replace(&mut start, end)..end];
            match Meaning::of(args) {
                Meaning::Multi => is_in_transaction = true,
                Meaning::Exec => is_in_transaction = false,
                Meaning::Select(selected) => db = selected,
                Meaning::AckWanted => wants_ack = true,
                Meaning::Notice => notices.extend(slot_notices::read(args)),
                Meaning::Nothing => {}
                Meaning::Command => steps.push(Step { ends_unit: false, ..Step::new(db, args) }),
            }
            let Some(last) = steps[whole..].last_mut() else { continue };
            // No part of a transaction is run, if some of it plainly cannot be.
            let command = last.command.or_else(|| self.shared.settings.renames.find(last.args));
            checked = match (last.db as usize) < self.store.databases() {
                true => admit(command, last.args).map(drop),
                false => Err(ReplayError::Database(last.db)),
            };
            if checked.is_err() {
                break;
            } else if !is_in_transaction {
                last.ends_unit = true;
                whole = steps.len();
            }
        }
        let mut session = self.primary_session(client);
        let now = self.shared.now.unix_millis();
        self.replay_steps(&mut steps[..whole], &mut session, now).map_err(|(_, error)| error)?;
        checked?;
        self.shared.replication.applied(stream, db as usize);
        self.take_slot_notices(notices);
        Ok(wants_ack)
    }

    /// It has the primary's address, for `MONITOR`, and no user's restrictions.
    fn primary_session(&mut self, id: ClientId) -> Session {
        let mut session = Session::for_replay(self.shared.now.unix_millis());
        session.is_primary = true;
        if let Some(client) = self.shared.clients.get_mut(id) {
            client.session.active_at = self.shared.now.uptime;
            session.endpoints = client.session.endpoints.clone();
        }
        session
    }
}

fn cause_of_halt(error: &ReplayError) -> String {
    if !error.is_for_a_module() {
        return error.to_string();
    }
    format!(
        "{error}. It is a module's. A full sync brings that module's data, but each such write \
         halts the replica again, so the primary must take no more of them"
    )
}

//! Joins a group's member to the clients and the data. `amber-group` says when.

use amber_replication::Address;
use amber_replication::group::{MEMBER_PROTOCOL, Standing};

use super::Engine;
use super::replay::{ReplayError, Step};
use crate::access::check;
use crate::args::Args;
use crate::channels::Topic;
use crate::client::Session;
use crate::membership::Membership;
use crate::primary_stream::Meaning;
use crate::{ClientId, Host, Status};

impl Engine {
    /// For a server with `group-name`, before any client has connected.
    pub fn join_group(&mut self, name: String) {
        self.shared.group = Some(Membership::new(name));
        self.core().settle_expiring();
    }

    /// It may end the process, if a shutdown has waited for the handover.
    pub fn set_standing(&mut self, standing: Standing, host: &mut dyn Host) {
        let Some(group) = &mut self.shared.group else { return };
        group.standing = standing;
        let is_handing_over = standing == Standing::HandingOver;
        let shutdown = group.shutdown.take_if(|_| !is_handing_over);
        self.enter(host, |engine, host| {
            let actions = engine.shared.replication.hold_writes(is_handing_over);
            engine.core().carry_out(actions, host);
            engine.core().settle_expiring();
            if let Some(how) = shutdown {
                engine.core().finish_shutdown(how, host);
            }
            engine.resume_if_due(host);
        });
    }

    /// For a leader that was deposed. Clients then look for the new one, and a request with no
    /// reply has an unknown outcome.
    pub fn close_clients(&mut self, has_lost_writes: bool) {
        for client in self.shared.clients.iter_mut() {
            // A replica's snapshot may never end.
            if has_lost_writes || client.session.is_replica {
                client.kill();
            } else {
                client.session.ending.get_or_insert(Status::Closing);
                (client.wake)();
            }
        }
    }

    /// The name under which a client is logged in.
    pub fn user_of(&self, id: ClientId) -> Option<Vec<u8>> {
        self.shared.clients.get(id).map(|client| client.session.user_name.clone())
    }

    /// Whether that user could open a member's link now.
    pub fn may_link(&self, user: &[u8]) -> bool {
        let args: Args<'_> = &[b"PSYNC", MEMBER_PROTOCOL.as_bytes(), b"name"];
        let psync = self.shared.settings.renames.table().find(args);
        let found = self.shared.access.user(user).zip(psync);
        found.is_some_and(|(user, psync)| check(user.selectors(), psync, args).is_ok())
    }

    /// Tells subscribers what a Sentinel would.
    pub fn announce_leader(&mut self, old: &Address, new: &Address, host: &mut dyn Host) {
        let Some(Membership { name, .. }) = &self.shared.group else { return };
        let [from, to] = [old, new].map(|Address { host, port }| format!("{host} {port}"));
        let events = [
            ("+switch-master", format!("{name} {from} {to}")),
            // node-redis does not subscribe to the first, and would stay with a frozen leader.
            ("+slave", format!("slave {old} {from} @ {name} {to}")),
        ];
        self.enter(host, |engine, _| {
            for (channel, text) in events {
                engine.shared.channels.publish(Topic::Channel, channel.as_bytes(), text.as_bytes());
            }
        });
    }

    /// Runs a committed entry as a log is run. After an error the data may have a part of it.
    pub fn apply_entry<'a>(
        &mut self,
        commands: impl Iterator<Item = (u32, Args<'a>)>,
        host: &mut dyn Host,
    ) -> Result<(), ReplayError> {
        let mut steps: Vec<Step<'_>> = Vec::new();
        let mut is_in_transaction = false;
        for (db, args) in commands {
            match Meaning::of(args) {
                Meaning::Multi => is_in_transaction = true,
                Meaning::Exec => is_in_transaction = false,
                Meaning::Command => steps.push(Step { ends_unit: false, ..Step::new(db, args) }),
                _ => {}
            }
            if let Some(last) = steps.last_mut() {
                last.ends_unit |= !is_in_transaction;
            }
        }
        self.enter(host, |engine, _| {
            let now = engine.shared.now.unix_millis();
            let outcome = engine.replay_steps(&mut steps, &mut Session::for_replay(now), now);
            outcome.map_err(|(_, error)| error)
        })
    }
}

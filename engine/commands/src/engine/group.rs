//! Joins a group's member to the clients and the data. `amber-group` says when.

use amber_replication::Address;
use amber_replication::group::Standing;

use super::Engine;
use super::replay::{ReplayError, Step};
use crate::args::Args;
use crate::channels::Topic;
use crate::client::Session;
use crate::membership::Membership;
use crate::primary_stream::Meaning;
use crate::{Host, Status};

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

    /// Tells subscribers what a Sentinel would.
    pub fn announce_leader(&mut self, old: &Address, new: &Address, host: &mut dyn Host) {
        let Some(Membership { name, .. }) = &self.shared.group else { return };
        let text = format!("{name} {} {} {} {}", old.host, old.port, new.host, new.port);
        self.enter(host, |engine, _| {
            engine.shared.channels.publish(Topic::Channel, b"+switch-master", text.as_bytes());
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

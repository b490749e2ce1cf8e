//! The engine as a node of a cluster: it keeps its role and its keys in step with the protocol.

use amber_cluster::{Action, Cluster, Slot, SlotSet};
use amber_resp::{EffectOffset, SLOTS, key_slot};

use super::Engine;
use crate::Host;
use crate::blocking::Wait;
use crate::channels::Topic;
use crate::origin::Origin;
use crate::shared::Shared;
use crate::slot_feed;
use crate::writer_line;

/// What the server has to do before it lets go of the lock.
#[non_exhaustive]
pub struct ClusterWork {
    /// The new `nodes.conf`, which must be on disk before the actions, and before any reply.
    pub file: Option<String>,
    pub actions: Vec<Action>,
}

impl Engine {
    /// To be called before the data is loaded.
    pub fn join_cluster(&mut self, cluster: Cluster, host: &mut dyn Host) {
        self.shared.cluster = Some(Box::new(cluster));
        self.core().take_cluster_role(host);
    }

    /// To be called once the data is loaded.
    pub fn account_for_keys(&mut self) {
        self.account_for_keys_in(0..SLOTS);
    }

    fn account_for_keys_in(&mut self, slots: impl IntoIterator<Item = Slot>) {
        let mut db = self.store.db(0, self.shared.now.unix_millis());
        if let Some(cluster) = &mut self.shared.cluster {
            let used: SlotSet =
                slots.into_iter().filter(|&slot| db.count_in_slot(slot) > 0).collect();
            cluster.account_for_keys(&used);
        }
        self.store.take_needed_offset();
    }

    /// Follows up what has happened in the cluster. To be called at the end of every hold of the
    /// lock, until it returns `None`.
    #[inline]
    pub fn settle_cluster(&mut self, host: &mut dyn Host) -> Option<ClusterWork> {
        let Shared { cluster, is_loading, scripts, .. } = &mut self.shared;
        let cluster = cluster.as_mut().filter(|_| !*is_loading && !scripts.is_busy())?;
        let output = cluster.take_output()?;
        let file = output.must_save.then(|| cluster.to_file());
        for message in output.messages {
            let topic = if message.is_sharded { Topic::Shard } else { Topic::Channel };
            self.shared.channels.publish(topic, &message.channel, &message.text);
            self.deliver(EffectOffset::START, None);
        }
        if output.reroutes {
            self.reroute_blocked(host);
            drop_foreign_channels(&mut self.shared);
        }
        self.core().take_cluster_role(host);
        if !self.shared.replication.is_replica() {
            output.lost_slots.into_iter().for_each(|slot| self.empty_slot(slot));
        } else if !output.lost_slots.is_empty() {
            self.note_leftovers(&output.lost_slots);
        }
        if !output.doubtful_slots.is_empty() {
            self.account_for_keys_in(output.doubtful_slots);
        }
        slot_feed::send_slot_notices(&mut self.shared);
        self.resume_if_due(host);
        Some(ClusterWork { file, actions: output.actions })
    }

    /// A blocked command that is run again gets its redirection, or goes on waiting.
    fn reroute_blocked(&mut self, host: &mut dyn Host) {
        let sessions = self.shared.clients.iter().map(|client| &client.session);
        let for_keys = sessions.filter(|session| {
            session.blocked.as_ref().is_some_and(|blocked| matches!(blocked.wait, Wait::Keys(..)))
        });
        for id in for_keys.map(|session| session.id).collect::<Vec<_>>() {
            self.retry(id, Origin::Retry, None, host);
        }
    }

    fn empty_slot(&mut self, slot: Slot) {
        let now = self.shared.now.unix_millis();
        let keys: Vec<_> = self.store.db(0, now).keys_in_slot(slot).map(<[u8]>::to_vec).collect();
        for key in keys {
            self.store.set_change_offset(self.shared.effects.next_offset());
            if self.store.db(0, now).remove(&key) {
                self.shared.note_deletion(&writer_line::SERVER, 0, &key);
                self.shared.end_unit();
            }
            self.report_store_events();
        }
        self.store.take_needed_offset();
        self.deliver(self.shared.effects.end(), None);
    }
}

/// Ends the subscriptions to the channels of slots that have gone to another shard.
fn drop_foreign_channels(shared: &mut Shared) {
    let Some(cluster) = &shared.cluster else { return };
    let served = &cluster.leader_of(cluster.myself()).slots;
    let channels = shared.channels.subscribers(Topic::Shard).iter();
    let foreign = channels.filter(|(name, _)| !served.contains(key_slot(name)));
    let ended: Vec<_> = foreign.map(|(name, ids)| (name.clone(), ids.clone())).collect();
    for (name, id) in ended.iter().flat_map(|(name, ids)| ids.iter().map(move |id| (name, id))) {
        let Some(client) = shared.clients.get_mut(*id) else { continue };
        shared.channels.unsubscribe(
            client.session.id,
            &mut client.session.subscriptions,
            Topic::Shard,
            name,
        );
        let left = client.session.subscriptions.of(Topic::Shard).len();
        client.send(EffectOffset::START, |reply| {
            reply.push(3);
            reply.bulk("sunsubscribe");
            reply.bulk(name);
            reply.count(left);
        });
    }
}

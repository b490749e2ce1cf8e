//! The settings of a group's member, and what they ask of the others.

use std::time::Duration;

use amber_persist::SyncPolicy;

use super::Config;

#[derive(Debug, Clone)]
pub(crate) struct GroupSettings {
    /// Empty for a server that is no member.
    pub(crate) name: String,
    pub(crate) timeout_ms: u64,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self { name: String::new(), timeout_ms: 1000 }
    }
}

impl GroupSettings {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }
}

impl Config {
    pub(crate) fn is_member(&self) -> bool {
        !self.group.name.is_empty()
    }

    /// Sets what follows from `group-name`. Redis's stock file has `appendfsync everysec`, so that is
    /// overruled rather than refused.
    pub(super) fn settle_group(&mut self) {
        self.persist.is_member = self.is_member();
        if self.is_member() {
            self.persist.sync = SyncPolicy::Always;
        }
    }

    /// Each directive that cannot be as it is beside `group-name`, and why.
    pub(super) fn group_conflicts(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let conflicts = [
            (!self.append_only, "appendonly", "a member needs its log, so it must be yes"),
            (self.persist.sync != SyncPolicy::Always, "appendfsync", "a member always syncs"),
            (self.is_cluster(), "cluster-enabled", "a group cannot be part of a cluster"),
            (self.link.primary.is_some(), "replicaof", "a member follows only its leader"),
            (self.preload.is_some(), "preload-file", "load the file once without group-name"),
            (
                self.engine.replication.needs_replicas(),
                "min-replicas-to-write",
                "a write waits for a majority of members instead, so it must be 0",
            ),
        ];
        let found = conflicts.into_iter().filter(|(applies, ..)| *applies && self.is_member());
        found.map(|(_, directive, reason)| (directive, reason))
    }
}

//! What the configuration decides about replication.

use std::time::Duration;

use amber_rdb::support::Module;

use crate::Features;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReplicationSettings {
    pub backlog_size: usize,
    /// A link is given up after this much silence.
    pub timeout_seconds: i64,
    pub ping_seconds: i64,
    /// Writes need so many replicas that were heard from within `max_lag_seconds`.
    pub min_replicas: usize,
    pub max_lag_seconds: i64,
    /// How long a shutdown waits for replicas to catch up.
    pub shutdown_seconds: i64,
    pub uses_tls: bool,
    pub is_read_only: bool,
    pub serves_stale_data: bool,
    /// Whether the replicas that are Redis have the RedisBloom module.
    pub replicas_have_bloom: bool,
    /// Further modules that they have.
    pub replicas_have_modules: Vec<Module>,
    /// For Sentinel.
    pub priority: u32,
    pub is_announced: bool,
}

impl Default for ReplicationSettings {
    fn default() -> Self {
        Self {
            backlog_size: 10 << 20,
            timeout_seconds: 60,
            ping_seconds: 10,
            min_replicas: 0,
            max_lag_seconds: 10,
            shutdown_seconds: 10,
            uses_tls: false,
            is_read_only: true,
            serves_stale_data: true,
            replicas_have_bloom: false,
            replicas_have_modules: Vec::new(),
            priority: 100,
            is_announced: true,
        }
    }
}

impl ReplicationSettings {
    pub(crate) fn ping_period(&self) -> Duration {
        Duration::from_secs(self.ping_seconds.unsigned_abs())
    }

    pub fn modules_of_replicas(&self) -> Features {
        let named = self.replicas_have_modules.iter().copied().map(Features::of_module);
        Features::from_iter(named) | Features::BLOOM.when(self.replicas_have_bloom)
    }

    /// Whether writes depend on `min_replicas`.
    #[inline]
    pub fn needs_replicas(&self) -> bool {
        self.min_replicas > 0 && self.max_lag_seconds > 0
    }
}

//! What is noted of each command for operators: latency, the logs of commands, hot keys, the use
//! of slots and `MONITOR`.

mod call;
mod command_log;
mod heavy_keys;
mod hot_keys;
mod monitor;
mod secrets;
mod slot_usage;
mod spikes;

pub(crate) use call::Call;
pub use command_log::{CommandLogLimit, CommandLogSettings};
pub(crate) use command_log::{CommandLogs, Excess};
pub(crate) use hot_keys::{Cost, HotKeyTerms, HotKeys};
pub(crate) use monitor::Monitors;
pub(crate) use secrets::before_secrets;
pub use secrets::is_secret_directive;
pub use slot_usage::SlotMetrics;
pub(crate) use slot_usage::SlotUsage;
pub(crate) use spikes::{SpikeLog, Spikes};

#[derive(Default)]
pub(crate) struct Diagnostics {
    pub(crate) command_logs: CommandLogs,
    pub(crate) hot_keys: Option<Box<HotKeys>>,
    pub(crate) slot_usage: SlotUsage,
    pub(crate) spikes: SpikeLog,
    pub(crate) monitors: Monitors,
}

impl Diagnostics {
    /// Whether anything beyond the counters may want to know of the call. Usually nothing does.
    #[inline]
    pub(crate) fn may_want(&self, call: &Call<'_>, settings: &DiagnosticSettings) -> bool {
        settings.command_logs.may_log(call)
            || !settings.slot_metrics.is_empty()
            || self.hot_keys.as_ref().is_some_and(|hot_keys| hot_keys.is_active())
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DiagnosticSettings {
    pub command_logs: CommandLogSettings,
    pub slot_metrics: SlotMetrics,
    pub tracks_latency: bool,
    pub latency_percentiles: Vec<f64>,
    /// An event that takes as long is a spike; 0 for none.
    pub spike_millis: i64,
}

impl Default for DiagnosticSettings {
    fn default() -> Self {
        Self {
            command_logs: CommandLogSettings::default(),
            slot_metrics: SlotMetrics::empty(),
            tracks_latency: true,
            latency_percentiles: vec![50.0, 99.0, 99.9],
            spike_millis: 0,
        }
    }
}

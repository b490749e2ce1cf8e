//! Tells the logs of commands, `HOTKEYS` and the statistics of slots what a command has cost.

use super::Context;
use crate::diagnostics::{Call, Excess};
use crate::origin::Origin;
use crate::shared::Shared;
use crate::table::Flags;

impl Context<'_> {
    #[cold]
    pub(super) fn note_usage(&mut self, call: Call<'_>) {
        let Shared { settings, diagnostics, now, .. } = &mut *self.shared;
        let settings = &settings.diagnostics;
        // A script's commands cross no network, and their time is part of the script's.
        let is_request = self.origin != Origin::Script;
        if !call.command.is(Flags::SKIP_SLOWLOG) {
            let logs = &mut diagnostics.command_logs;
            let mut offer =
                |excess| logs.offer(excess, &call, self.session, &settings.command_logs, *now);
            offer(Excess::Time);
            if is_request {
                offer(Excess::Request);
                offer(Excess::Reply);
            }
        }
        // The commands of a transaction have been counted one by one.
        if !is_request || call.command.is(Flags::RUNS_QUEUE) {
            return;
        }
        if let Some(slot) = self.session.slot.filter(|_| !settings.slot_metrics.is_empty()) {
            diagnostics.slot_usage.record(slot, &call, settings.slot_metrics);
        }
        if let Some(hot_keys) = &mut diagnostics.hot_keys {
            hot_keys.stop_if_due(now.uptime, self.host);
            if hot_keys.is_active() {
                hot_keys.record(&call, self.session.slot);
            }
        }
    }
}

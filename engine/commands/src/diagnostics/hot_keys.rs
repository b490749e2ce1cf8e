//! A session of `HOTKEYS`: which keys have cost the most time and traffic.

use std::collections::BTreeSet;
use std::time::Duration;

use amber_time::{Now, Uptime};

use super::Call;
use super::heavy_keys::HeavyKeys;
use crate::table::KeyFlags;
use crate::{CpuTime, StatsHost};

/// What `HOTKEYS START` has asked for.
pub(crate) struct HotKeyTerms {
    pub(crate) by_time: bool,
    pub(crate) by_bytes: bool,
    pub(crate) count: usize,
    pub(crate) duration: Option<Duration>,
    /// One command in so many is looked at.
    pub(crate) sample_ratio: u64,
    /// `None` for all.
    pub(crate) slots: Option<BTreeSet<u16>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    pub(crate) micros: u64,
    /// Of requests and replies.
    pub(crate) bytes: u64,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.micros += other.micros;
        self.bytes += other.bytes;
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) all_slots: Cost,
    pub(crate) selected_slots: Cost,
    /// The part of `selected_slots` that was looked at.
    pub(crate) sampled: Cost,
    pub(crate) by_time: HeavyKeys,
    pub(crate) by_bytes: HeavyKeys,
}

pub(crate) struct HotKeys {
    terms: HotKeyTerms,
    findings: Findings,
    start: (Now, CpuTime),
    end: Option<(Uptime, CpuTime)>,
}

impl HotKeys {
    pub(crate) fn start(terms: HotKeyTerms, now: Now, host: &dyn StatsHost) -> Self {
        Self { terms, findings: Findings::default(), start: (now, host.cpu_time()), end: None }
    }

    pub(crate) fn terms(&self) -> &HotKeyTerms {
        &self.terms
    }

    pub(crate) fn findings(&self) -> &Findings {
        &self.findings
    }

    pub(crate) fn started_at(&self) -> Now {
        self.start.0
    }

    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.end.is_none()
    }

    pub(crate) fn stop(&mut self, now: Uptime, host: &dyn StatsHost) {
        self.end.get_or_insert_with(|| (now, host.cpu_time()));
    }

    /// No timer ends a session, so this must come before each use of it.
    pub(crate) fn stop_if_due(&mut self, now: Uptime, host: &dyn StatsHost) {
        let deadline = self.terms.duration.map(|duration| self.start.0.uptime + duration);
        if let Some(deadline) = deadline.filter(|&deadline| deadline <= now) {
            self.stop(deadline, host);
        }
    }

    /// How long it has run, and what the process has used meanwhile.
    pub(crate) fn spent(&self, now: Uptime, host: &dyn StatsHost) -> (Duration, CpuTime) {
        let (started, before) = self.start;
        let (ended, after) = self.end.unwrap_or_else(|| (now, host.cpu_time()));
        let used = CpuTime { user: after.user - before.user, system: after.system - before.system };
        (ended - started.uptime, used)
    }

    /// A command's keys share its cost evenly.
    pub(crate) fn record(&mut self, call: &Call<'_>, slot: Option<u16>) {
        let Self { terms, findings, .. } = self;
        let cost = Cost { micros: call.micros, bytes: call.request_bytes() + call.reply_bytes };
        findings.all_slots.add(cost);
        if terms.slots.as_ref().is_some_and(|slots| slot.is_none_or(|it| !slots.contains(&it))) {
            return;
        }
        findings.selected_slots.add(cost);
        if fastrand::u64(..terms.sample_ratio) != 0 {
            return;
        }
        findings.sampled.add(cost);
        let mut keys = call.command.find_keys(call.args).unwrap_or_default();
        keys.retain(|(_, flags)| !flags.contains(KeyFlags::NOT_KEY));
        // Most commands take under a microsecond, and must still count.
        let share = |amount: u64| (amount / keys.len() as u64).max(1);
        for key in keys.iter().map(|&(index, _)| call.args[index]) {
            if terms.by_time {
                findings.by_time.add(key, share(cost.micros));
            }
            if terms.by_bytes {
                findings.by_bytes.add(key, share(cost.bytes));
            }
        }
    }
}

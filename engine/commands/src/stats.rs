//! The counters that `INFO` shows and `CONFIG RESETSTAT` clears.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use hdrhistogram::Histogram;

use crate::access::Reason;
use crate::table::{Command, Table};
use crate::{Info, InfoValue};

/// Scripts can make up error codes without end.
const MAX_ERROR_CODES: usize = 128;
/// A longer call counts as this many microseconds.
const LONGEST_LATENCY: u64 = 60_000_000;

pub(crate) struct Stats {
    table: &'static Table,
    /// By the command's id.
    commands: Vec<CommandStats>,
    errors: BTreeMap<Vec<u8>, u64>,
    totals: Totals,
}

#[derive(Debug, Clone, Default)]
struct CommandStats {
    calls: u64,
    micros: u64,
    /// Refused before running.
    rejected: u64,
    failed: u64,
    /// In microseconds. Most commands are never used, and so need none.
    latency: Option<Box<Histogram<u64>>>,
}

#[derive(Default)]
struct Totals {
    connections: u64,
    error_replies: u64,
    full_syncs: u64,
    partial_syncs: u64,
    /// Those of the full syncs that were asked for as partial ones.
    refused_resumes: u64,
    evicted_scripts: u64,
    evicted_clients: u64,
    /// Refusals by access control, by their [`Reason`].
    denials: [u64; 4],
}

impl Stats {
    pub(crate) fn new(table: &'static Table) -> Self {
        Self {
            table,
            commands: vec![CommandStats::default(); table.all().len()],
            errors: BTreeMap::new(),
            totals: Totals::default(),
        }
    }

    pub(crate) fn count_connection(&mut self) {
        self.totals.connections += 1;
    }

    #[inline]
    pub(crate) fn count_call(&mut self, command: &Command, micros: u64, has_failed: bool) {
        let stats = &mut self.commands[command.id];
        stats.calls += 1;
        stats.micros += micros;
        stats.failed += u64::from(has_failed);
    }

    #[inline]
    pub(crate) fn record_latency(&mut self, command: &Command, micros: u64) {
        let new = || Histogram::new_with_max(LONGEST_LATENCY, 2).expect("the bounds are valid");
        let latency = &mut self.commands[command.id].latency;
        latency.get_or_insert_with(|| new().into()).saturating_record(micros);
    }

    /// For a command that replies with its error, and does not return it.
    pub(crate) fn count_failure(&mut self, command: &Command) {
        self.commands[command.id].failed += 1;
    }

    pub(crate) fn count_rejection(&mut self, command: &Command) {
        self.commands[command.id].rejected += 1;
    }

    pub(crate) fn count_error(&mut self, text: impl AsRef<[u8]>) {
        self.totals.error_replies += 1;
        let code = text.as_ref().split_once_str(" ").map(|(code, _)| code);
        let code = code.filter(|code| code.len() < 32).unwrap_or(b"ERR");
        if let Some(count) = self.errors.get_mut(code) {
            *count += 1;
        } else if self.errors.len() < MAX_ERROR_CODES {
            self.errors.insert(code.to_owned(), 1);
        }
    }

    pub(crate) fn count_denial(&mut self, reason: Reason) {
        self.totals.denials[reason as usize] += 1;
    }

    pub(crate) fn count_partial_sync(&mut self) {
        self.totals.partial_syncs += 1;
    }

    pub(crate) fn count_full_sync(&mut self, wanted_to_resume: bool) {
        self.totals.full_syncs += 1;
        self.totals.refused_resumes += u64::from(wanted_to_resume);
    }

    pub(crate) fn count_evicted_scripts(&mut self, count: u64) {
        self.totals.evicted_scripts += count;
    }

    pub(crate) fn count_evicted_client(&mut self) {
        self.totals.evicted_clients += 1;
    }

    pub(crate) fn total_calls(&self) -> u64 {
        self.commands.iter().map(|command| command.calls).sum()
    }

    /// In microseconds, for each command that has been timed.
    pub(crate) fn latencies(&self) -> impl Iterator<Item = (&'static Command, &Histogram<u64>)> {
        self.rows().filter_map(|(command, stats)| Some((command, stats.latency.as_deref()?)))
    }

    /// Adds its fields to `INFO stats`.
    pub(crate) fn describe_totals(&self, info: &mut Info) {
        let totals = &self.totals;
        info.field("total_connections_received", totals.connections);
        info.field("total_commands_processed", self.total_calls());
        info.field("total_error_replies", totals.error_replies);
        info.field("sync_full", totals.full_syncs);
        info.field("sync_partial_ok", totals.partial_syncs);
        info.field("sync_partial_err", totals.refused_resumes);
        info.field("evicted_clients", totals.evicted_clients);
        info.field("evicted_scripts", totals.evicted_scripts);
        for (what, count) in ["auth", "cmd", "key", "channel"].into_iter().zip(totals.denials) {
            info.field(format_args!("acl_access_denied_{what}"), count);
        }
    }

    /// `INFO commandstats`
    pub(crate) fn describe_commands(&self, info: &mut Info) {
        for (command, &CommandStats { calls, micros, rejected, failed, .. }) in self.rows() {
            if calls + rejected + failed > 0 {
                let mean = micros as f64 / calls.max(1) as f64;
                info.field(
                    format_args!("cmdstat_{}", command.name),
                    InfoValue::Parts(vec![
                        ("calls", calls.into()),
                        ("usec", micros.into()),
                        ("usec_per_call", InfoValue::Decimal { value: mean, places: 2 }),
                        ("rejected_calls", rejected.into()),
                        ("failed_calls", failed.into()),
                    ]),
                );
            }
        }
    }

    /// `INFO errorstats`
    pub(crate) fn describe_errors(&self, info: &mut Info) {
        for (code, count) in &self.errors {
            // A script chooses its error code, which must not pass for another field or section.
            let plain = code.iter().map(|byte| if b"#:\r\n".contains(byte) { &b'_' } else { byte });
            let name = b"errorstat_".iter().chain(plain).copied().collect();
            info.raw_field(name, format_args!("count={count}"));
        }
    }

    fn rows(&self) -> impl Iterator<Item = (&'static Command, &CommandStats)> {
        self.table.all().iter().zip(&self.commands)
    }
}

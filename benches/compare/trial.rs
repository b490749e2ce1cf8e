//! One server's turn at an item.

use std::time::{Duration, Instant};

use amberkv_tests::{Launch, Peer, Server};

use crate::table::{Figure, Unit};

#[derive(Clone, Copy)]
pub(crate) enum Log {
    Off,
    EverySecond,
    Always,
}

pub(crate) struct Trial {
    /// `None` for `amberkv`.
    pub(crate) peer: Option<Peer>,
    /// Has the data folder, which all the servers of a trial share.
    launch: Launch,
    scale: f64,
    figures: Vec<Figure>,
}

impl Trial {
    pub(crate) fn new(peer: Option<Peer>, scale: f64) -> Self {
        let launch = peer.map_or_else(Launch::new, |peer| Launch::new().peer(peer));
        Self { peer, launch, scale, figures: Vec::new() }
    }

    /// A server that saves and rewrites only when asked to.
    pub(crate) fn start(&self, log: Log) -> Server {
        let (appendonly, appendfsync) = match log {
            Log::Off => ("no", "everysec"),
            Log::EverySecond => ("yes", "everysec"),
            Log::Always => ("yes", "always"),
        };
        let args = [
            ["--appendonly", appendonly],
            ["--appendfsync", appendfsync],
            ["--auto-aof-rewrite-percentage", "0"],
            ["--save", ""],
            ["--maxclients", "10050"],
        ];
        self.start_with(args.as_flattened())
    }

    pub(crate) fn start_with(&self, args: &[&str]) -> Server {
        self.launch.args(args).start()
    }

    pub(crate) fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale) as usize).max(1)
    }

    pub(crate) fn record(&mut self, label: impl Into<String>, value: f64, unit: Unit) {
        self.figures.push(Figure { label: label.into(), value, unit });
    }

    pub(crate) fn record_time(&mut self, label: impl Into<String>, time: Duration) {
        self.record(label, time.as_secs_f64() * 1e3, Unit::Milliseconds);
    }

    pub(crate) fn record_memory(&mut self, label: impl Into<String>, bytes: u64) {
        self.record(label, bytes as f64 / 1e6, Unit::Megabytes);
    }

    pub(crate) fn record_time_per_key(&mut self, label: &str, time: Duration, keys: usize) {
        self.record(label, time.as_nanos() as f64 / keys as f64, Unit::NanosecondsPerKey);
    }

    pub(crate) fn record_bytes_per_key(&mut self, label: &str, bytes: u64, keys: usize) {
        self.record(label, bytes as f64 / keys as f64, Unit::BytesPerKey);
    }

    pub(crate) fn into_figures(self) -> Vec<Figure> {
        self.figures
    }
}

pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = Instant::now();
    (work(), began.elapsed())
}

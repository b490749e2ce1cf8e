//! What a person wants to know of a log first.

mod busy_writers;
mod hot_keys;
mod screen;
mod tally;
mod traffic;

use std::path::Path;

use amber_aof::{FileReport, Kind, Report, Role, Verdict};
use amber_cli::{Answer, Failure, print_report};
use amber_commands::logged;
use amber_text::Time;
use serde::Serialize;

use crate::timeline::{ClockStep, GenerationTimes, Outline, Reach};
use crate::writer::ShownWriter;
use crate::{Check, CheckOptions, CommandId, Entry, Input, Player, Timeline, shown};
use busy_writers::{BusyWriter, BusyWriters};
use hot_keys::{HotKey, HotKeys};
use tally::{CommandVolume, Tally};
use traffic::{Chart, Traffic};

/// A log names its writer only in RDB data, and by having frames.
const AMBERKV: &str = "AmberKV";
const REDIS: &str = "Redis or Valkey";

pub fn run(path: &Path, options: &CheckOptions, json: bool) -> Result<Answer, Failure> {
    let summary = Summary::of(&Input::open(path)?, options)?;
    print_report(&summary, json)?;
    Ok(summary.check.answer())
}

#[derive(Debug, Serialize)]
struct Summary {
    /// In the order in which they wrote the live log.
    writers: Vec<String>,
    oldest_time: Option<Time>,
    newest_time: Option<Time>,
    reachable: Reach,
    clock_steps: Vec<ClockStep>,
    files: Vec<FileSummary>,
    /// Those that the manifest lists after the first fault.
    unread_files: usize,
    archive: Archive,
    writes_over_time: Option<Chart>,
    by_command: Vec<CommandVolume>,
    most_written_keys: Vec<HotKey>,
    /// Otherwise there were too many keys to count them all, and the counts are lower bounds.
    key_counts_are_exact: bool,
    busiest_writers: Vec<BusyWriter>,
    /// The same for writers.
    writer_counts_are_exact: bool,
    flushes: Vec<Flush>,
    #[serde(flatten)]
    check: Check,
}

#[derive(Debug, Serialize)]
struct FileSummary {
    name: String,
    kind: &'static str,
    content: String,
    bytes: u64,
    commands: u64,
    frames: u64,
}

#[derive(Debug, Default, Serialize)]
struct Archive {
    generations: u64,
    bytes: u64,
    /// What is wrong with each generation that cannot be read to its end.
    faults: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Flush {
    id: CommandId,
    time: Option<Time>,
    command: &'static str,
    db: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer: Option<ShownWriter>,
}

/// Gathers the figures of all generations.
#[derive(Default)]
struct Activity {
    tally: Tally,
    traffic: Traffic,
    hot_keys: HotKeys,
    writers: BusyWriters,
    flushes: Vec<Flush>,
    /// Whether any command of the generation had a time. `None` before its first command.
    is_timed: Option<bool>,
}

impl Player for Activity {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        for entry in entries.iter().filter(|entry| !entry.in_base) {
            let Entry { id, time, db, .. } = *entry;
            self.is_timed = self.is_timed.max(Some(time.is_some()));
            self.tally.add(entry);
            if let (Kind::Other, Some(time)) = (entry.kind, time) {
                self.traffic.add(time);
            }
            if let (Kind::Other, Some(writer)) = (entry.kind, entry.writer) {
                self.writers.add(writer);
            }
            logged::written_keys(entry.args).for_each(|key| self.hot_keys.add(db, key));
            let flush = ["FLUSHALL", "FLUSHDB"].into_iter().find(|name| entry.is(name));
            if let Some(command) = flush {
                let writer = entry.writer.map(ShownWriter::from);
                self.flushes.push(Flush { id, time, command, db, writer });
            }
        }
        Ok(())
    }
}

impl Summary {
    fn of(input: &Input, options: &CheckOptions) -> Result<Self, Failure> {
        let (check, live) = Check::with_report(input, options)?;
        let (mut activity, mut times) = (Activity::default(), Vec::new());
        let (timeline, mut archive) = (Timeline::new(input)?, Archive::default());
        for (place, generation) in (1..).zip(timeline.generations()) {
            let report = generation.walk_whole(&mut activity)?;
            let is_timed = activity.is_timed.take() != Some(false);
            times.push(GenerationTimes::of(&report, generation.continues, is_timed));
            if place < timeline.generations().len() {
                archive.add(&report);
            }
        }
        let outline = Outline::new(&times);
        let reachable = outline.reach();
        let listed = live.manifest.as_ref().map_or(0, |manifest| manifest.files().count());
        Ok(Self {
            writers: writers(&live),
            oldest_time: reachable.0.first().map(|span| span.from),
            newest_time: reachable.0.last().map(|span| span.to),
            reachable,
            clock_steps: outline.steps().collect(),
            files: live.files.iter().map(FileSummary::new).collect(),
            unread_files: listed.saturating_sub(live.files.len()),
            archive,
            writes_over_time: activity.traffic.into_chart(),
            by_command: activity.tally.into_sorted(),
            key_counts_are_exact: activity.hot_keys.is_exact(),
            most_written_keys: activity.hot_keys.into_top(),
            writer_counts_are_exact: activity.writers.is_exact(),
            busiest_writers: activity.writers.into_top(),
            flushes: activity.flushes,
            check,
        })
    }
}

impl Archive {
    fn add(&mut self, report: &Report) {
        self.generations += 1;
        self.bytes += report.files.iter().map(|file| file.size).sum::<u64>();
        self.faults.extend(match &report.verdict {
            Verdict::Clean => None,
            Verdict::Torn(torn) => Some(format!("{}: {}", shown(&torn.path), torn.cause)),
            Verdict::Damaged(damage) => Some(damage.to_string()),
        });
    }
}

impl FileSummary {
    fn new(file: &FileReport) -> Self {
        let rdb = file.rdb.as_ref().and_then(|rdb| rdb.version);
        let parts = [
            rdb.map(|version| format!("RDB {}", version.number())),
            (file.frames > 0).then(|| "frames".to_owned()),
            (file.unframed_commands > 0).then(|| "commands".to_owned()),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        Self {
            name: shown(file.path.file_name().map_or(&file.path, Path::new)),
            kind: match file.role {
                Role::Base => "base",
                Role::Segment => "segment",
                Role::Lone => "file",
            },
            content: if parts.is_empty() { "nothing".to_owned() } else { parts.join(" + ") },
            bytes: file.size,
            commands: file.commands,
            frames: file.frames,
        }
    }
}

/// Each change of hands. Frames or commands are put down to the writer before them, if it could
/// have written them.
fn writers(report: &Report) -> Vec<String> {
    let mut writers: Vec<String> = Vec::new();
    for file in &report.files {
        let rdb = file.rdb.as_ref().and_then(|rdb| rdb.writer.as_deref());
        let framed = (file.frames > 0).then_some(AMBERKV);
        let unframed = (file.unframed_commands > 0).then_some(REDIS);
        for writer in [rdb, framed, unframed].into_iter().flatten() {
            let is_ours = writer.starts_with(AMBERKV);
            if writers.last().is_none_or(|last| last.starts_with(AMBERKV) != is_ours) {
                writers.push(writer.to_owned());
            }
        }
    }
    writers
}

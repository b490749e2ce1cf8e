//! Sends what is appended to the last segment, without reading the rest of the log again.

use std::time::{Duration, Instant};

use amber_aof::{Source, Tail, archive};
use amber_backup::log::TimeRange;
use amber_cli::Failure;
use amber_disk::RealDisk;
use amber_drafts::interrupt::Stop;
use amber_text::Time;

use super::local::{Local, identity};
use super::shipper::Shipper;
use crate::Input;
use crate::input::{CommitWatch, await_commit, require_log_on};

/// An idle log is described anew this often, so that its backup does not look old.
const HEARTBEAT_MS: u64 = 30_000;
/// A busy one this often. Its live pieces count without that, and a bucket may keep every description.
const DESCRIBE_AFTER: Duration = Duration::from_secs(300);
/// The whole log is judged, and the destination checked and pruned, at least this often.
const FULL_RUN_AFTER: Duration = Duration::from_secs(3600);
/// A fault that stays for this long is no write in progress.
const FAULT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(PartialEq, Eq)]
pub(super) enum Ending {
    /// The log has other files, is not being written, or has to be looked at as a whole.
    Changed,
    /// A stop was requested, and every write before that is stored.
    Stopped,
}

pub(super) fn follow(
    shipper: &mut Shipper<'_>,
    input: &Input,
    interval: Duration,
    stop: &Stop,
) -> Result<Ending, Failure> {
    let (started, local) = (Instant::now(), Local { input, source: input.source() });
    let index = shipper.live().files.len() - 1;
    let last = shipper.live().files[index].clone();
    let (file, mut tail) =
        (local.open(&last.name)?, Tail::new(local.open(&last.name)?, last.size)?);
    let (mut sound_at, mut described_at) = (started, started);
    let mut commit = input.commit_watch();
    while started.elapsed() < FULL_RUN_AFTER && sound_at.elapsed() < FAULT_PATIENCE + interval {
        let is_stopping = stop.sleep(interval);
        let mut began = Time::now();
        if is_stopping && commit.is_some() {
            await_commit(input.source())?;
        }
        // In this order, as a log that is turned on again gets a new manifest.
        let mut is_current = require_log_on(input.source()).is_ok() && is_current(input);
        let mut end = tail.written_end()?;
        if let Some(commit) = &mut commit {
            is_current &= commit.advance()? && Some(commit.segment()) == tail.report().id;
            end = committed_end(&tail, commit, input.source());
            began = commit.complete_until(began);
        }
        let before = shipper.live().clone();
        let stale = local.staleness(tail.report(), Some(&before))?;
        // Even of a segment that a rewrite has removed, as that leaves no gap.
        let fault = tail.read_to(end, shipper.judge())?;
        let has_grown = tail.report().end > before.files[index].size;
        let is_sound = has_grown || fault.is_none();
        if is_sound {
            sound_at = Instant::now();
        }
        let times = TimeRange::of(tail.report().stamp_ranges());
        // A step may belong with the frame before it, which only a whole reading has.
        let has_changed = !is_current || times.iter().any(|range| range.step_ms.is_some());
        let is_due = has_changed
            || is_stopping
            || shipper.has_new_config()
            || stale.map(|stale| stale.cause) != before.stale.map(|stale| stale.cause)
            || (!has_grown && began.0.abs_diff(before.until.0) >= HEARTBEAT_MS)
            || described_at.elapsed() >= DESCRIBE_AFTER;
        if !(has_grown || is_due) {
            continue;
        }

        let mut generation = before;
        if is_current && is_sound {
            generation.reach(began);
            generation.stale = stale;
        }
        generation.files[index].times = [&last.times[..], &times].concat();
        shipper.extend(&mut generation, index, &*file, tail.report().end, !is_due)?;
        if !is_due {
            shipper.note(generation);
            continue;
        }
        shipper.commit(generation)?;
        described_at = Instant::now();
        if has_changed {
            break;
        } else if is_stopping {
            return Ok(Ending::Stopped);
        }
    }
    Ok(Ending::Changed)
}

/// How far a member's segment may be stored.
fn committed_end(tail: &Tail, commit: &CommitWatch, source: &Source) -> u64 {
    let read = tail.report();
    // A base is published only once all before it is committed. An error is for the next full run.
    match archive::predecessor(&RealDisk, source) {
        Ok(Some(before_base)) if before_base.id == read.id => before_base.len,
        _ if Some(commit.segment()) == read.id => commit.end(),
        _ => read.end,
    }
}

/// Whether the files that are held are still the log. A manifest is replaced, never edited.
fn is_current(input: &Input) -> bool {
    let path = input.source().path();
    let (held, named) = (input.system_metadata(path), path.metadata());
    held.is_ok_and(|held| named.is_ok_and(|named| identity(&held) == identity(&named)))
}

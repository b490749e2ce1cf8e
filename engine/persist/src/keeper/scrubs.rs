//! When the log and the archive are scrubbed, and how fast.

use std::time::Duration;

use amber_aof::SegmentId;
use amber_aof::archive::Name;
use amber_disk::DiskError;
use amber_time::{Now, Uptime};

use super::{Keeper, Mode};
use crate::folder::LogFolder;
use crate::harm::{Harm, Unsound};
use crate::job::{DiskJob, JobResult};
use crate::scrub::Scrub;

/// The first scrub leaves the disk to the start-up, and to the clients that come back after it.
const FIRST_SCRUB_AFTER: Duration = Duration::from_secs(10);
/// Each piece is paid for in full, which also bounds how many small files are read in a second.
const PIECES_PER_SECOND: u32 = 32;
const MAX_PIECE: u64 = 4 << 20;

/// How the scrubs have gone.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Scrubbed {
    /// How often the log and the archive have both been read to their end.
    pub passes: u64,
    /// When the last of those ended, in Unix milliseconds.
    pub ended_ms: Option<u64>,
}

pub(super) struct Scrubs {
    started_at: Uptime,
    log: Track,
    archive: Track,
    /// The number of the last generation that this pass over the archive has taken up.
    archive_cursor: u64,
    was_turn_of_log: bool,
    rests_until: Uptime,
    is_hurried: bool,
    /// Somebody else has written to a file of the log since its scrub began.
    is_log_suspect: bool,
    is_reading_suspect: bool,
    /// Generations with a fault, which a chore is to judge.
    suspects: Vec<Name>,
    scrubbed: Scrubbed,
}

#[derive(Default)]
struct Track {
    began_at: Option<Uptime>,
    is_under_way: bool,
    /// `None` between two generations, and while a job has it.
    reading: Option<(Subject, Scrub)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Log,
    Archived(Name),
}

pub(crate) enum Piece {
    Read(Subject, Scrub),
    Unsound(Subject, Unsound),
    EndOfLog,
    EndOfArchive(Option<DiskError>),
}

impl Scrubs {
    pub(super) fn new(now: Now) -> Self {
        Self {
            started_at: now.uptime,
            log: Track::default(),
            archive: Track::default(),
            archive_cursor: 0,
            was_turn_of_log: false,
            rests_until: Uptime::START,
            is_hurried: false,
            is_log_suspect: false,
            is_reading_suspect: false,
            suspects: Vec::new(),
            scrubbed: Scrubbed::default(),
        }
    }

    pub(super) fn scrubbed(&self) -> Scrubbed {
        self.scrubbed
    }

    pub(super) fn suspect_log(&mut self) {
        self.is_log_suspect = true;
    }

    pub(super) fn is_log_suspect(&self) -> bool {
        self.is_log_suspect || self.is_reading_suspect
    }

    pub(super) fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub(super) fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    pub(super) fn until_next_piece(&self, now: Now) -> Option<Duration> {
        let is_under_way = self.log.is_under_way || self.archive.is_under_way;
        is_under_way.then(|| self.rests_until - now.uptime)
    }

    fn begin_what_is_due(&mut self, interval: Duration, now: Now) {
        let first_at = self.started_at + FIRST_SCRUB_AFTER.min(interval);
        let is_due = |track: &Track| {
            let due_at = track.began_at.map_or(first_at, |at| at + interval);
            !track.is_under_way && !interval.is_zero() && now.uptime >= due_at
        };
        let begun = || Track { began_at: Some(now.uptime), is_under_way: true, reading: None };
        if is_due(&self.archive) {
            self.archive = begun();
            self.archive_cursor = 0;
        }
        if is_due(&self.log) {
            self.log = begun();
        }
        if self.is_log_suspect && !self.is_reading_suspect {
            self.log.is_under_way = true;
            self.log.reading = None;
            self.is_log_suspect = false;
            self.is_reading_suspect = true;
        }
    }

    /// Whether the next piece is of the log. The two take turns, so that neither waits for the end
    /// of the other, however large that is.
    fn take_turn(&mut self) -> bool {
        let must_yield = self.was_turn_of_log && self.archive.is_under_way;
        self.was_turn_of_log = self.log.is_under_way && (self.is_reading_suspect || !must_yield);
        self.was_turn_of_log
    }

    pub(super) fn end_log(&mut self) {
        self.log.is_under_way = false;
        self.log.reading = None;
        self.is_reading_suspect = false;
    }
}

impl Keeper {
    pub(super) fn next_scrub_piece(&mut self, now: Now) -> Option<DiskJob> {
        let live = self.live_segment();
        let (scrubs, settings) = (&mut self.scrubs, self.settings.scrub);
        scrubs.begin_what_is_due(settings.interval, now);
        if live.is_none() {
            scrubs.end_log();
        }
        let is_hurried = scrubs.is_hurried && scrubs.is_reading_suspect;
        let is_under_way = scrubs.log.is_under_way || scrubs.archive.is_under_way;
        if !is_under_way || (now.uptime < scrubs.rests_until && !is_hurried) {
            return None;
        }
        let rate = settings.bytes_per_second.max(PIECES_PER_SECOND.into());
        let limit = (rate / u64::from(PIECES_PER_SECOND)).min(MAX_PIECE);
        let rest = Duration::from_secs_f64(limit as f64 / rate as f64);
        scrubs.rests_until = if is_hurried { now.uptime } else { now.uptime + rest };

        let (folder, limit) = (self.folder.clone(), limit as usize);
        let is_turn_of_log = scrubs.take_turn();
        Some(match live.filter(|_| is_turn_of_log) {
            Some(live) => {
                let scrub = scrubs.log.reading.take().map(|(_, scrub)| scrub);
                DiskJob::new(move || JobResult::Scrubbed(read_log(&folder, scrub, live, limit)))
            }
            None => {
                let (reading, after) = (scrubs.archive.reading.take(), scrubs.archive_cursor);
                DiskJob::new(move || {
                    JobResult::Scrubbed(read_archive(&folder, reading, after, limit))
                })
            }
        })
    }

    pub(super) fn finish_scrub_piece(&mut self, piece: Piece, now: Now) {
        self.watch.end_inspection();
        let scrubs = &mut self.scrubs;
        match piece {
            Piece::Read(Subject::Log, scrub) => scrubs.log.reading = Some((Subject::Log, scrub)),
            Piece::EndOfLog => scrubs.end_log(),
            Piece::Unsound(Subject::Log, Unsound::Unknown(error)) => {
                scrubs.end_log();
                tracing::warn!("The log could not be scrubbed: {error}");
            }
            Piece::Unsound(Subject::Log, Unsound::Harmed(harm)) => {
                scrubs.end_log();
                if self.mode == Mode::On {
                    self.mend(&harm);
                }
            }
            Piece::Read(subject @ Subject::Archived(name), scrub) => {
                scrubs.archive_cursor = name.number;
                scrubs.archive.reading = (!scrub.is_done()).then_some((subject, scrub));
            }
            Piece::Unsound(Subject::Archived(name), unsound) => {
                scrubs.archive_cursor = name.number;
                match unsound {
                    Unsound::Harmed(_) => scrubs.suspects.push(name),
                    Unsound::Unknown(error) => tracing::warn!("{name} was not scrubbed: {error}"),
                }
            }
            Piece::EndOfArchive(Some(error)) => {
                scrubs.archive.is_under_way = false;
                tracing::warn!("The log's history could not be scrubbed: {error}");
            }
            Piece::EndOfArchive(None) => {
                scrubs.archive.is_under_way = false;
                scrubs.scrubbed.passes += 1;
                scrubs.scrubbed.ended_ms = Some(now.unix_millis() as u64);
            }
        }
    }

    /// A chore, so that no other moves or removes the generation meanwhile.
    pub(super) fn next_judgement(&mut self) -> Option<DiskJob> {
        let (name, folder) = (self.scrubs.suspects.pop()?, self.folder.clone());
        Some(DiskJob::new(move || JobResult::Judged(folder.set_aside_if_damaged(name))))
    }

    pub(super) fn finish_judgement(&mut self, judged: Result<Option<Harm>, DiskError>) {
        match judged {
            Ok(Some(harm)) => {
                self.watch.count_fault(harm.to_string());
                self.history.is_urgent = true;
            }
            Ok(None) => {}
            Err(error) => tracing::warn!("A fault in the log's history was not judged: {error}"),
        }
    }
}

fn read_log(
    folder: &LogFolder,
    scrub: Option<Scrub>,
    live: (SegmentId, u64),
    limit: usize,
) -> Piece {
    let Some(mut scrub) = scrub else {
        return match folder.plan_scrub(live) {
            Ok(Some(scrub)) => Piece::Read(Subject::Log, scrub),
            Ok(None) => Piece::EndOfLog,
            Err(unsound) => Piece::Unsound(Subject::Log, unsound),
        };
    };
    let Some(path) = scrub.next_path().map(ToOwned::to_owned) else { return Piece::EndOfLog };
    match scrub.advance(&*folder.disk, limit) {
        // A rewrite has superseded the file. If it is kept, the pass over the archive reads it.
        _ if !folder.lists(&path) => Piece::EndOfLog,
        Ok(()) => Piece::Read(Subject::Log, scrub),
        Err(unsound) => Piece::Unsound(Subject::Log, unsound),
    }
}

fn read_archive(
    folder: &LogFolder,
    reading: Option<(Subject, Scrub)>,
    after: u64,
    limit: usize,
) -> Piece {
    let (subject, read) = match reading {
        Some((subject, mut scrub)) => {
            (subject, scrub.advance(&*folder.disk, limit).map(|()| scrub))
        }
        None => match folder.plan_scrub_of_archive(after) {
            Ok(Some((name, planned))) => (Subject::Archived(name), planned),
            ended => return Piece::EndOfArchive(ended.err()),
        },
    };
    match read {
        Ok(scrub) => Piece::Read(subject, scrub),
        Err(unsound) => Piece::Unsound(subject, unsound),
    }
}

//! Plays what a running server goes on to write, from one segment to the next.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use amber_aof::{Fault, LOG_OFF_FILE, Manifest, Report, SegmentId, Source, Verdict};
use amber_cli::{Failure, warn};
use amber_disk::{Disk, RealDisk};

use super::segment::{Extent, Segment};
use super::{FileTag, Player, Timeline};
use crate::input::{await_commit, read_manifest};
use crate::{Input, shown};

/// How long to wait before looking for new writes.
pub(crate) const POLL: Duration = Duration::from_millis(50);
/// What lasts for so many polls in a row is no write, or start of a server, in progress.
const PATIENT_POLLS: u32 = 100;
/// Well below the usual limit on open files. Further segments are opened once these are read.
const MAX_OPEN_SEGMENTS: usize = 200;

/// A place in a log, from which it reads on.
pub struct Follower {
    source: Source,
    extent: Extent,
    /// The files are copies, which nothing is added to.
    is_packed: bool,
    current: Segment,
    /// Open files outlive a rewrite that removes them.
    later: VecDeque<Segment>,
    /// The live log at the time when `later` was last looked for, unless that is due again.
    listed: Option<Listing>,
    /// A generation was on its way to the archive at that time, and so was in neither place.
    was_archiving: bool,
    /// What the last reading stopped at.
    fault: Option<Fault>,
    faulty_polls: u32,
    polls_with_log_off: u32,
}

/// How far one [`Follower::step`] has come.
pub(crate) enum Step {
    /// All that can be read now was played, or the player is done.
    CaughtUp,
    /// A segment was played to its end, and the next one continues it.
    NextSegment,
    /// Writes are missing here. A further step goes on with those after them, if there are any.
    Loss(Failure),
    /// The next segment cannot be found until the server has moved it to the archive.
    Archiving,
}

#[derive(PartialEq)]
struct Listing {
    manifest: Manifest,
    /// A Redis that starts afresh lists the very same names.
    modified: SystemTime,
}

impl Follower {
    /// Goes on from where `read` ended, with all that is written, whether it is secured or not. Of
    /// a member's log, every follower plays only what is committed.
    pub fn new(input: &Input, read: &Report) -> Result<Self, Failure> {
        let last = read.files.last().ok_or_else(|| no_segment(input))?;
        let mut follower = Self::at(input, FileTag::of(last), Extent::Written)?;
        follower.current.pass_up_to(last.end);
        Ok(follower)
    }

    /// Plays what is secured, from the start of that file on.
    pub(crate) fn of_secured(input: &Input, file: FileTag) -> Result<Self, Failure> {
        Self::at(input, file, if input.is_packed() { Extent::Written } else { Extent::Secured })
    }

    fn at(input: &Input, file: FileTag, extent: Extent) -> Result<Self, Failure> {
        let mut later = segments_from(input, |segment| segment.tag() == file)?;
        Ok(Self {
            source: input.source().clone(),
            extent,
            is_packed: input.is_packed(),
            current: later.pop_front().ok_or_else(|| no_segment(input))?,
            later,
            listed: None,
            was_archiving: input.is_archiving(),
            fault: None,
            faulty_polls: 0,
            polls_with_log_off: 0,
        })
    }

    /// The file that is being read.
    pub(crate) fn file(&self) -> FileTag {
        self.current.tag()
    }

    /// After this, all that a member has acknowledged so far can be played.
    pub(crate) fn await_commit(&self) -> Result<(), Failure> {
        let last = self.later.back().unwrap_or(&self.current);
        if last.awaits_commit() { await_commit(&self.source) } else { Ok(()) }
    }

    /// Plays all that is there now, and fails unless that is every write so far.
    pub fn poll(&mut self, player: &mut impl Player) -> Result<(), Failure> {
        if self.catch_up(player, Err)? { Ok(()) } else { Err(still_archiving(&self.source)) }
    }

    /// Plays all that is there now, and tells whether that is the end. It goes on past missing
    /// writes if `on_loss` accepts that.
    pub(crate) fn catch_up(
        &mut self,
        player: &mut impl Player,
        on_loss: impl Fn(Failure) -> Result<(), Failure>,
    ) -> Result<bool, Failure> {
        loop {
            match self.step(player)? {
                Step::CaughtUp => return Ok(true),
                Step::NextSegment => {}
                Step::Loss(loss) => on_loss(loss)?,
                Step::Archiving => return Ok(false),
            }
        }
    }

    /// Plays what is new in the current segment, and goes on to the next if there is one.
    pub(crate) fn step(&mut self, player: &mut impl Player) -> Result<Step, Failure> {
        // Looked at before the last read of a segment, which is complete once it has a successor.
        let is_replaced = self.is_lone_file_replaced();
        if self.later.is_empty() {
            self.look_for_later()?;
        }
        let end = self.current.readable_end(self.extent)?;
        self.fault = self.current.play(end, player)?;
        if player.is_done() {
            return Ok(Step::CaughtUp);
        } else if is_replaced {
            let path = shown(self.source.path());
            return Err(Failure::Unable(format!("{path} was rewritten or moved. Follow it anew")));
        } else if self.later.is_empty() || self.current.readable_end(Extent::Written)? > end {
            return self.watch();
        }

        let next = self.later.pop_front().expect("there is a later segment");
        let step = match next.continues(&self.current, self.fault.as_ref()) {
            true => Step::NextSegment,
            false if self.was_archiving => Step::Archiving,
            false => Step::Loss(self.loss_before(&next)),
        };
        match step {
            Step::Archiving => self.later.clear(),
            _ => self.current = next,
        }
        self.listed = None;
        self.faulty_polls = 0;
        Ok(step)
    }

    /// Fails if the last reading stopped at damage, and warns if it stopped at a torn tail.
    pub(crate) fn require_no_damage(&self, disk: &dyn Disk) -> Result<(), Failure> {
        if self.fault.is_none() {
            return Ok(());
        }
        let path = &self.current.report().path;
        match amber_aof::check(disk, &Source::File(path.clone()))?.verdict {
            Verdict::Clean => {}
            Verdict::Torn(torn) => {
                warn(format_args!("aof-tools: {} is torn at byte {}", shown(path), torn.keep));
            }
            Verdict::Damaged(damage) => {
                return Err(Failure::No(format!("{damage}. What follows it was not read")));
            }
        }
        Ok(())
    }

    /// Tells of what keeps the log from growing, once that has lasted.
    fn watch(&mut self) -> Result<Step, Failure> {
        let is_off = !self.is_packed && self.source.data_folder().join(LOG_OFF_FILE).exists();
        if has_just_lasted(&mut self.polls_with_log_off, is_off) {
            let log = shown(self.source.path());
            warn(format_args!("aof-tools: {log} gets no writes, as its server runs without it"));
        }
        if !has_just_lasted(&mut self.faulty_polls, self.fault.is_some()) {
            return Ok(Step::CaughtUp);
        }
        match self.require_no_damage(&RealDisk) {
            Err(damage @ Failure::No(_)) => Ok(Step::Loss(damage)),
            other => other.map(|()| Step::CaughtUp),
        }
    }

    fn loss_before(&self, next: &Segment) -> Failure {
        let (read, next) = (self.current.report(), shown(&next.report().path));
        let place = format!("byte {} of {}", read.end, shown(&read.path));
        match &self.fault {
            Some(fault) => Failure::No(format!("writes are lost after {place}: {fault}")),
            None => Failure::Unable(format!(
                "the history has a gap after {place}, as {next} does not continue it. The log was \
                 off or replaced, or a rewrite has removed a segment before it was read"
            )),
        }
    }

    fn is_lone_file_replaced(&self) -> bool {
        let Source::File(path) = &self.source else { return false };
        !self.is_packed && !path.metadata().is_ok_and(|named| named.ino() == self.current.inode())
    }

    fn look_for_later(&mut self) -> Result<(), Failure> {
        if self.is_packed || self.current.advance_commit()? {
            return Ok(());
        }
        let listed = Listing::of(&self.source);
        // A commit can reach a segment that was listed all along.
        if listed.is_none() || (listed == self.listed && !self.current.awaits_commit()) {
            return Ok(());
        }
        let (input, current) = (Input::open_at_once(self.source.path())?, &self.current);
        // A cut has taken the frame that told of the last commit, and the next will tell it again.
        let is_current = |(id, _): &(SegmentId, _)| Some(*id) == current.report().id;
        if input.commit_watch().is_some_and(|it| it.later_segments().iter().any(is_current)) {
            return Ok(());
        }
        let is_near = |other: &Segment| other.is(current) || other.names_as_predecessor(current);
        let mut found = segments_from(&input, is_near)?;
        if found.is_empty() {
            // The current one is no longer kept, so there is only the live log to go on with.
            let first = Timeline::new(&input)?.live().first_followed_file()?;
            found = segments_from(&input, |segment| Some(segment.tag()) == first)?;
        }
        found.iter().take(1).for_each(|first| self.current.learn_commit_from(first));
        found.retain(|segment| !segment.is(&self.current));
        self.later = found;
        self.listed = listed;
        self.was_archiving = input.is_archiving();
        Ok(())
    }
}

impl Listing {
    fn of(source: &Source) -> Option<Self> {
        let modified = source.path().metadata().ok()?.modified().ok()?;
        Some(Self { manifest: read_manifest(&RealDisk, source)?, modified })
    }
}

/// The newest segment that `is_first`, and those after it. Empty if there is none.
fn segments_from(
    input: &Input,
    is_first: impl Fn(&Segment) -> bool,
) -> Result<VecDeque<Segment>, Failure> {
    let mut segments = VecDeque::new();
    for generation in Timeline::new(input)?.generations.iter().rev() {
        for part in generation.followed_parts()?.iter().rev() {
            let Some(segment) = Segment::open(input, part)? else { continue };
            let is_found = is_first(&segment);
            segments.push_front(segment);
            if is_found {
                return Ok(segments);
            } else if !input.is_packed() {
                segments.truncate(MAX_OPEN_SEGMENTS);
            }
        }
    }
    Ok(VecDeque::new())
}

/// Counts the polls in a row at which something `holds`. It is true once in each such row.
fn has_just_lasted(polls: &mut u32, holds: bool) -> bool {
    *polls = if holds { polls.saturating_add(1) } else { 0 };
    *polls == PATIENT_POLLS
}

pub(super) fn no_segment(input: &Input) -> Failure {
    let path = shown(input.path());
    Failure::Unable(format!("{path} has no segment to follow. See `aof-tools check {path}`"))
}

pub(super) fn still_archiving(source: &Source) -> Failure {
    Failure::Unable(format!(
        "a part of {} is on its way to the archive. Start its server if that has stopped, and try \
         again",
        shown(source.path())
    ))
}

//! Keeps the target in step for as long as one connection to it lasts.
//!
//! A session reads the log from a base on. Up to the checkpoint it only learns the expiries, and
//! from there on it also sends the commands.

use std::time::{Duration, Instant};

use amber_aof::{Kind, Rdb};
use amber_cli::{Failure, warn};
use amber_commands::logged;
use amber_convert::Replay;
use amber_disk::File;
use amber_text::{Counted, Escaped, Time};

use super::checkpoint::{Checkpoint, Place, State};
use super::doubts::{Doubts, Since, databases_of};
use super::mend::mend;
use super::target::Target;
use super::{Run, START_OVER};
use crate::data::as_dump;
use crate::replay::client_form::{ClientForm, failure_in};
use crate::timeline::{POLL, Step, pass_over};
use crate::{Entry, Follower, Input, Player, Timeline};

/// Most doubts end by themselves within this time, as the source logs that the key has expired.
const MEND_AFTER: Duration = Duration::from_secs(1);
/// The source is taken to log no write to a key that expired this long ago.
const FORGET_EXPIRIES_AFTER: Duration = Duration::from_secs(3600);

pub(super) struct Session<'s, 'a> {
    run: &'s mut Run<'a>,
    target: &'s mut Target,
    /// As the target has it.
    checkpoint: Checkpoint,
    /// How far the log has been read.
    place: Place,
    phase: Phase,
    doubts: Doubts,
    form: ClientForm,
    began: Instant,
    forgot_expiries: Instant,
}

/// Where the reading is, against the places of the checkpoint that the session began with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Verified,
    Applied,
    New,
}

/// One logged command, with the error that the target has answered it with.
type Answered<'e> = (&'e Entry<'e>, Option<String>);

impl<'s, 'a> Session<'s, 'a> {
    /// The target must have that checkpoint.
    pub(super) fn new(
        run: &'s mut Run<'a>,
        target: &'s mut Target,
        checkpoint: Checkpoint,
    ) -> Self {
        Self {
            run,
            target,
            place: checkpoint.applied,
            checkpoint,
            phase: Phase::Verified,
            doubts: Doubts::new(),
            form: ClientForm::default(),
            began: Instant::now(),
            forgot_expiries: Instant::now(),
        }
    }

    /// Returns once a stop is requested, and the target has all writes before that.
    pub(super) fn follow(mut self, input: Input) -> Result<(), Failure> {
        let first = self.checkpoint.verified.file;
        let mut follower = Timeline::new(&input)?.play_base_before(first, &mut self)?;
        // It holds the base, whose space a rewrite is to free.
        drop(input);
        if self.checkpoint.state == State::Loading {
            self.store(Checkpoint { state: State::Following, ..self.checkpoint.clone() })?;
        }
        self.reach(Place::start_of(follower.file()));
        loop {
            let is_stopping = self.run.stop.is_requested();
            if is_stopping {
                follower.await_commit()?;
            }
            if self.catch_up(&mut follower)? && self.rest(is_stopping)? && is_stopping {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    fn catch_up(&mut self, follower: &mut Follower) -> Result<bool, Failure> {
        loop {
            match follower.step(self)? {
                Step::NextSegment => self.reach(Place::start_of(follower.file())),
                Step::Archiving => return Ok(false),
                Step::CaughtUp if self.phase == Phase::New => return Ok(true),
                Step::CaughtUp => {
                    return Err(Failure::Unable(format!(
                        "{} has writes up to {} that the log lacks, so that is an older copy or \
                         another log. {START_OVER}",
                        self.target.name(),
                        self.checkpoint.applied.next
                    )));
                }
                Step::Loss(Failure::Unable(gap)) => {
                    return Err(Failure::Unable(format!("{gap}. {START_OVER}")));
                }
                Step::Loss(damage) => return Err(damage),
            }
        }
    }

    /// With all of the log applied: mends what is due, and records how far the target is right.
    /// Tells whether that is all the way.
    fn rest(&mut self, is_stopping: bool) -> Result<bool, Failure> {
        // Even with no new command, as the history may soon lack the segment that the last is in.
        let mut next = Checkpoint { applied: self.place, ..self.checkpoint.clone() };
        let mut oldest = self.doubts.oldest();
        if oldest.is_some_and(|since| is_stopping || since.instant.elapsed() >= MEND_AFTER) {
            let input = Input::open(&self.run.args.path)?;
            let timeline = Timeline::new(&input)?;
            // After a rewrite, the next step leads to a place that is still kept.
            if timeline.has(self.place.next.file)? {
                mend(self.target, &mut self.doubts, &timeline, &next)?;
                self.checkpoint = next.clone();
                oldest = None;
            }
        }
        next.verified = oldest.map_or(self.place.next, |since| since.place);
        if oldest.is_none() {
            next.state = State::Following;
        }
        match next == self.checkpoint {
            true => self.target.require_unchanged()?,
            false => self.store(next)?,
        }
        if self.forgot_expiries.elapsed() >= FORGET_EXPIRIES_AFTER {
            self.forgot_expiries = Instant::now();
            let age_ms = FORGET_EXPIRIES_AFTER.as_millis() as i64;
            self.doubts.forget_expiries_before(Time(Time::now().0 - age_ms));
        }
        Ok(oldest.is_none())
    }

    fn store(&mut self, checkpoint: Checkpoint) -> Result<(), Failure> {
        self.target.store(&checkpoint)?;
        self.checkpoint = checkpoint;
        Ok(())
    }

    fn reach(&mut self, place: Place) {
        self.place = place;
        if self.phase == Phase::Verified && place.next == self.checkpoint.verified {
            self.phase = Phase::Applied;
        }
        if self.phase == Phase::Applied && place == self.checkpoint.applied {
            self.phase = Phase::New;
        }
    }

    /// Takes in a command that the target has had from an earlier session.
    fn recall(&mut self, entry: &Entry<'_>) {
        if self.phase == Phase::Applied {
            let since = Since { instant: self.began, place: self.checkpoint.verified };
            self.doubts.judge(entry, self.run.latest_time(), since);
            if self.checkpoint.state == State::WriteFailed {
                self.doubts.doubt(entry, since);
            }
        }
        self.doubts.follow(entry);
        self.reach(self.place.after(entry));
    }

    fn send_base_commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let answered = self.transact(entries, self.checkpoint.clone())?;
        match answered.into_iter().find_map(|(entry, error)| Some((entry, error?))) {
            Some((entry, error)) => Err(Failure::Unable(self.refusal(entry, &error))),
            None => Ok(()),
        }
    }

    fn send(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let since = Since { instant: Instant::now(), place: self.place.next };
        let mut next = self.checkpoint.clone();
        next.applied = entries.iter().fold(self.place, Place::after);
        if !self.doubts.are_any() {
            next.verified = since.place;
        }
        let answered = self.transact(entries, next)?;
        self.place = self.checkpoint.applied;
        self.run.report.commands += entries.len() as u64;

        let ran = self.run.latest_time();
        let mut failed = Vec::new();
        for (entry, error) in answered {
            let is_in_doubt = self.doubts.judge(entry, ran, since);
            self.doubts.follow(entry);
            failed.extend(error.filter(|_| !is_in_doubt).map(|error| (entry, error)));
        }
        let Some((entry, error)) = failed.first() else { return Ok(()) };
        let has_keys = |entry: &Entry<'_>| logged::written_keys(entry.args).next().is_some();
        let (state, next_step) = match failed.iter().all(|(entry, _)| has_keys(entry)) {
            true => (State::WriteFailed, "Run this again, and it replaces the keys from the log"),
            false => (State::Diverged, START_OVER),
        };
        let refusal = self.refusal(entry, error);
        self.run.unrecorded_failure = Some(state);
        self.store(Checkpoint { state, ..self.checkpoint.clone() })?;
        Err(Failure::Unable(format!(
            "{refusal}\nSo its data differs from the log's. Something else may be writing to it. \
             {next_step}"
        )))
    }

    /// Runs the commands in one transaction with that checkpoint.
    fn transact<'e>(
        &mut self,
        entries: &'e [Entry<'e>],
        checkpoint: Checkpoint,
    ) -> Result<Vec<Answered<'e>>, Failure> {
        let writes = || entries.iter().filter(|entry| entry.kind == Kind::Other);
        for entry in writes() {
            self.run.require_url_database(entry)?;
            logged::keys(entry.args).try_for_each(|key| self.run.require_not_checkpoint(key))?;
        }
        self.form.prepare(self.target.server(), entries)?;
        let highest_db = writes().flat_map(databases_of).max().unwrap_or(0);
        let mut transaction = self.target.begin(highest_db)?;
        let mut counts = Vec::new();
        for entry in writes() {
            let commands = self.form.of(entry.args).unwrap_or_else(|| vec![entry.args.to_vec()]);
            commands.iter().try_for_each(|words| transaction.add(entry.db, words))?;
            counts.push(commands.len());
        }
        let committed = transaction.commit(&checkpoint)?;
        self.checkpoint = checkpoint;
        self.run.note_target_time(committed.time);

        let mut replies = committed.replies.iter();
        let mut error_among =
            |count| replies.by_ref().take(count).filter_map(failure_in).reduce(|first, _| first);
        Ok(writes().zip(counts).map(|(entry, count)| (entry, error_among(count))).collect())
    }

    fn refusal(&self, entry: &Entry<'_>, error: &str) -> String {
        format!("{} refused {}: {error}", self.target.name(), entry.brief())
    }
}

impl Player for Session<'_, '_> {
    const SHOWS_PROGRESS: bool = false;

    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        let is_loading = self.checkpoint.state == State::Loading;
        let verdict = if is_loading { Rdb::verify(file)? } else { pass_over(file)? };
        let Rdb::Read { len } = verdict else { return Ok(verdict) };
        let base = as_dump(file, len)?;
        self.doubts.read_base(&base, |db, key| {
            self.run.require_not_checkpoint(key)?;
            self.run.require_in_url_database(db, || format!("the key \"{:.60}\"", Escaped(key)))
        })?;
        if is_loading {
            let replay = Replay { rules: self.run.args.base_rules.clone(), ..Replay::default() };
            let sent = replay.run(&base, self.target.server()).map_err(|error| {
                // Its advice on how to finish is not for a follower, which starts over.
                Failure::Unable(error.to_string().lines().next().unwrap_or_default().into())
            })?;
            self.run.report.base_keys = sent.keys;
            warn(format_args!("aof-tools: sent a base of {}", Counted(sent.keys, "key")));
        }
        Ok(verdict)
    }

    fn commands(&mut self, mut entries: &[Entry<'_>]) -> Result<(), Failure> {
        if entries.first().is_some_and(|first| first.in_base) {
            entries.iter().for_each(|entry| self.doubts.follow(entry));
            let is_loading = self.checkpoint.state == State::Loading;
            return if is_loading { self.send_base_commands(entries) } else { Ok(()) };
        }
        while self.phase != Phase::New
            && let Some(entry) = entries.split_off_first()
        {
            self.recall(entry);
        }
        if entries.is_empty() { Ok(()) } else { self.send(entries) }
    }
}

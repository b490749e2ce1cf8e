//! From a time to the one place that it means, or else to the ids to choose between.

use std::fmt::{self, Write};
use std::str::FromStr;

use amber_aof::{Report, Verdict};
use amber_cli::Failure;
use amber_text::Time;

use super::outline::{Ending, GenerationTimes, Outline, Reach};
use super::position::{Cut, LogPosition};
use super::readings::{Clocks, Reading, Readings, Reason};
use super::survey::{Stop, Survey};
use super::{CommandId, Entry, FileTag, Player, Timeline};
use crate::input::Currency;

/// A file may have been changed this long after its last stamp, by the same clock.
const WRITE_DELAY_MS: i64 = 2000;
/// A refusal names no more choices than this.
const MAX_CHOICES: usize = 40;

/// A time as it was typed. The word `now` means the end of a log, whatever its clock has done.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub(crate) time: Time,
    pub(crate) is_now: bool,
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { time: text.parse()?, is_now: text.trim().eq_ignore_ascii_case("now") })
    }
}

/// The times of a log, after one reading of it all. Generations are counted as in the outline,
/// which for a backup also has those that were not fetched.
pub(super) struct Resolver<'a> {
    timeline: &'a Timeline<'a>,
    outline: Outline,
    /// The number of the timeline's first generation.
    first: usize,
    /// After all that was read.
    end: Cut,
    currency: Currency,
    /// The report of the live log, if it is damaged before its first stamp.
    unreadable: Option<Report>,
}

/// The first and the last place that a time may mean, in the timeline's generations.
pub(super) struct Bounds {
    pub(super) first: Cut,
    pub(super) last: Cut,
    /// What to tell, unless they are the same.
    pub(super) ambiguity: Option<String>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(timeline: &'a Timeline<'a>) -> Result<Self, Failure> {
        let currency = timeline.input.currency();
        let (mut all, first) = timeline.input.described_times();
        let (mut end, mut unreadable) = (LogPosition::default(), None);
        for (index, generation) in timeline.generations.iter().enumerate() {
            let mut survey = Survey::new(Stop::Never, &[]);
            let report = generation.walk_whole(&mut survey)?;
            let is_timed = survey.last_time.is_some() || !survey.ends_untimed;
            let mut times = GenerationTimes::of(&report, generation.continues, is_timed);
            let is_live = index + 1 == timeline.generations.len();
            let described = all.get(first + index);
            times.ending = match (&report.verdict, described, currency) {
                (Verdict::Damaged(_), ..) => Ending::Damaged,
                (Verdict::Torn(_), ..) if !is_live => Ending::Damaged,
                (_, Some(described), _) => described.ending,
                (_, None, Currency::Running { as_of, modified }) if is_live => {
                    // Otherwise the server's clock is behind this one.
                    let has_same_clock =
                        times.last_time() >= Some(Time(modified.0 - WRITE_DELAY_MS));
                    if has_same_clock { Ending::Idle(as_of) } else { Ending::Unknown }
                }
                _ => Ending::Unknown,
            };
            if let Some(described) = described.filter(|_| index == 0) {
                times.continues = described.continues;
            }
            let offset = report.files.last().map_or(0, |last| last.end);
            end = LogPosition { file: report.files.len().saturating_sub(1), offset };
            let is_unreadable =
                matches!(times.ending, Ending::Damaged) && times.last_time().is_none();
            unreadable = is_unreadable.then_some(report);
            match all.get_mut(first + index) {
                Some(described) => *described = times,
                None => all.push(times),
            }
        }
        let generation = timeline.generations.len() - 1;
        let end = Cut { generation, start: end, limit: Time(i64::MIN), end };
        Ok(Self { timeline, outline: Outline::new(&all), first, end, currency, unreadable })
    }

    /// Where the data of that moment ends, in the timeline's generations.
    pub(super) fn resolve(&self, moment: Moment) -> Result<Cut, Failure> {
        if moment.is_now && !matches!(self.currency, Currency::Unknown) {
            return Ok(self.end);
        } else if let Some(report) = &self.unreadable
            && self.outline.stretches().last().is_none_or(|last| last.to < moment.time)
        {
            self.timeline.require_whole(report, true)?;
        }
        let readings = Clocks::new(&self.outline, Time::now()).readings(moment.time);
        if readings.all.is_empty() || moment.is_now {
            return Err(self.unreachable(moment.time, ""));
        }
        let Bounds { last, ambiguity, .. } = self.compare(moment.time, &readings)?;
        match ambiguity {
            None => Ok(last),
            Some(problem) => Err(Failure::Unable(format!(
                "{problem}\nGive one of these in place of --until. `aof-tools cat {}` shows the \
                 commands around them",
                crate::shown(self.timeline.input.path())
            ))),
        }
    }

    /// For a listing, which takes any time: the places after the commands up to `limit`, which is
    /// `moment` or just before it. `None` if the log has no stamps.
    pub(super) fn bounds(&self, moment: Moment, limit: Time) -> Result<Option<Bounds>, Failure> {
        if self.outline.stretches().is_empty() {
            return Ok(None);
        } else if moment.is_now {
            return Ok(Some(Bounds { first: self.end, last: self.end, ambiguity: None }));
        }
        let readings = Clocks::new(&self.outline, Time::now()).readings_or_nearest(limit);
        self.compare(moment.time, &readings).map(Some)
    }

    pub(super) fn reach(&self) -> Reach {
        self.outline.reach()
    }

    pub(super) fn unreachable(&self, at: Time, why: &str) -> Failure {
        let reach = self.reach();
        Failure::Unable(match reach.0[..] {
            [] => format!(
                "{at} cannot be reached: the log has no timestamps, which Redis writes only with \
                 `aof-timestamp-enabled yes`. Find a command with `aof-tools cat`, and use --before"
            ),
            _ => format!(
                "{at} cannot be reached{why}. The log covers {reach}. Without a time you get its \
                 newest data"
            ),
        })
    }

    fn compare(&self, at: Time, readings: &Readings) -> Result<Bounds, Failure> {
        if let Some(only) = readings.only() {
            let cut = self.in_timeline(only, at)?;
            return Ok(Bounds { first: cut, last: cut, ambiguity: None });
        }
        let own =
            |reading: &Reading| Ok(Reading { cut: self.in_timeline(reading.cut, at)?, ..*reading });
        let choices =
            self.locate(&readings.all.iter().map(own).collect::<Result<Vec<_>, Failure>>()?)?;
        let mut decisive = choices.iter().filter(|choice| choice.reading.must_agree);
        let first = decisive.next().expect("a time that has readings has one that counts");
        let last = decisive.next_back().unwrap_or(first);
        let is_clear = readings.is_covered && first.data == last.data;
        let ambiguity = (!is_clear).then(|| self.describe(at, &choices));
        Ok(Bounds { first: first.reading.cut, last: last.reading.cut, ambiguity })
    }

    /// A backup's descriptions choose what is fetched, and those of old releases tell less.
    fn in_timeline(&self, cut: Cut, at: Time) -> Result<Cut, Failure> {
        let generation = cut.generation.checked_sub(self.first);
        match generation.filter(|&index| index < self.timeline.generations.len()) {
            Some(generation) => Ok(Cut { generation, ..cut }),
            None => Err(Failure::Unable(format!(
                "{at} may lie in several generations of the backup, as its clock was wrong. Find a \
                 command with `aof-tools cat {}`, and use --before",
                crate::shown(self.timeline.input.path())
            ))),
        }
    }

    /// Reads the generations from the first of `readings` to the last.
    fn locate(&self, readings: &[Reading]) -> Result<Vec<Choice>, Failure> {
        let mut locator = Locator { sought: readings, ..Locator::default() };
        locator.generation = readings.first().map_or(0, |first| first.cut.generation);
        while !locator.sought.is_empty() {
            let generation = &self.timeline.generations[locator.generation];
            let report = generation.walk_whole(&mut locator)?;
            locator.end_generation(&report);
            let next = self.timeline.generations.get(locator.generation);
            if report.verdict != Verdict::Clean || next.is_some_and(|next| !next.continues) {
                // Nothing says that the next base has the same data.
                locator.data += 1;
            }
        }
        Ok(locator.found)
    }

    fn describe(&self, at: Time, choices: &[Choice]) -> String {
        let is_unknown = choices.iter().any(|choice| choice.reading.reason == Reason::UnknownTo);
        let cause = match self.outline.steps().collect::<Vec<_>>()[..] {
            [] if is_unknown => "the log's stamps ran ahead of the true time".to_owned(),
            [] => "the log was replaced at that time".to_owned(),
            [step] => format!("the clock {step}"),
            [first, second] => format!("the clock {first}, and {second}"),
            ref steps => format!("the clock stepped {} times", steps.len()),
        };
        let mut text = format!("{at} is ambiguous, as {cause}. It may mean:");
        let groups: Vec<_> = choices.chunk_by(|one, next| one.data == next.data).collect();
        for same in groups.iter().take(MAX_CHOICES) {
            let Choice { id, next, .. } =
                same.iter().find(|one| one.next.is_some()).unwrap_or(&same[0]);
            let mut reasons: Vec<_> = same.iter().map(|choice| choice.reading.reason).collect();
            reasons.sort();
            reasons.dedup();
            let reasons: Vec<_> = reasons.iter().map(Reason::to_string).collect();
            let next = next.as_deref().unwrap_or("the end");
            write!(text, "\n  --before {id} ({next}): {}", reasons.join("; ")).expect("it is text");
        }
        if groups.len() > MAX_CHOICES {
            text.push_str("\n  …");
        }
        text
    }
}

/// A reading, with the id that stops there.
struct Choice {
    reading: Reading,
    id: CommandId,
    /// The first words of the command that has the id. None has it at the end of a generation.
    next: Option<String>,
    /// Equal for choices that give the same data.
    data: u64,
}

#[derive(Default)]
struct Locator<'a> {
    sought: &'a [Reading],
    found: Vec<Choice>,
    generation: usize,
    /// Rises with each command.
    data: u64,
    /// Just after the generation's last command so far.
    end: Option<CommandId>,
}

impl Locator<'_> {
    fn next_sought(&self) -> Option<Reading> {
        self.sought.first().copied().filter(|next| next.cut.generation == self.generation)
    }

    fn find(&mut self, choice: Choice) {
        self.found.push(choice);
        self.sought = &self.sought[1..];
    }

    fn end_generation(&mut self, report: &Report) {
        let file = report.files.last().map(FileTag::of).unwrap_or_default();
        let id = self.end.take().unwrap_or(CommandId { file, offset: 0 });
        while let Some(reading) = self.next_sought() {
            // What was lost to damage may have come before it.
            let data = self.data + u64::from(matches!(report.verdict, Verdict::Damaged(_)));
            self.find(Choice { reading, id, next: None, data });
        }
        self.generation += 1;
    }
}

impl Player for Locator<'_> {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let Some(last) = entries.last().filter(|last| !last.in_base) else { return Ok(()) };
        while let Some(reading) = self.next_sought() {
            let count = Stop::At(reading.cut).count_before(entries);
            let Some(next) = entries.get(count) else { break };
            let data = self.data + count as u64;
            self.find(Choice { reading, id: next.id, next: Some(next.first_words()), data });
        }
        self.data += entries.len() as u64;
        self.end = Some(CommandId { offset: last.end().offset, ..last.id });
        Ok(())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stamps => "by the stamps",
            Self::Jump => "where the clock jumped over it",
            Self::LastClock => "by the clock as it was last set",
            Self::UnknownFrom => "or any later command, as true times are unknown from here",
            Self::UnknownTo => "or any earlier command, as true times are unknown up to here",
            Self::EarlierClock => "by an earlier setting of the clock",
        })
    }
}

//! `--until`, `--before` and the skips: which base to start from, and which commands to play.

use std::collections::BTreeMap;

use amber_aof::{Rdb, Report, Verdict};
use amber_cli::{Failure, warn};
use amber_convert::NameFilter;
use amber_disk::File;
use amber_resp::Identity;
use amber_text::Time;

use super::feed::pass_over;
use super::outline::add_steps;
use super::position::LogPosition;
use super::resolve::Resolver;
use super::survey::{Stop, Survey};
use super::{
    CommandId, Entry, Generation, GenerationTimes, Moment, Outline, Player, Selected, Skipped,
    Timeline, time,
};
use crate::selection::{Selection, SkipArgs};
use crate::shown;

/// With none given, the whole live log is chosen.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Going back", about = None, long_about = None)]
pub struct Selectors {
    /// Stop after the writes of this time, such as 14:02, `2026-12-31 14:02` or `10m ago`
    #[arg(long, value_name = "TIME", conflicts_with = "before", group = Self::GROUP)]
    pub until: Option<Moment>,
    /// Stop before this command, or before the transaction that it is in
    #[arg(long, value_name = "ID", group = Self::GROUP)]
    pub before: Option<CommandId>,
    /// Leave this command out, and keep the later ones. May be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', group = Self::GROUP)]
    pub skip: Vec<CommandId>,
    #[command(flatten)]
    pub skip_selected: SkipArgs,
}

impl Selectors {
    /// All its options, for a conflict with them.
    pub(crate) const GROUP: &str = "Selectors";

    pub(crate) fn skips_any(&self) -> bool {
        !self.skip.is_empty() || self.skip_selected.selection().is_some()
    }

    pub(crate) fn goes_to_the_end(&self) -> bool {
        self.until.is_none() && self.before.is_none()
    }
}

/// A base and the commands after it, which are known to be there and intact.
pub struct Playback<'a> {
    generations: Vec<Generation<'a>>,
    stop: Stop,
    /// Sorted.
    skips: Vec<CommandId>,
    selected: Selected,
    /// If given, `selected` is played, and the player leaves out the share of these keys.
    skipped_keys: Option<NameFilter>,
    moment: Time,
    outline: Outline,
    /// That of the data, if it has one.
    pub identity: Option<Identity>,
    /// The first command that is not played, described.
    pub stopped_before: Option<String>,
    pub skipped: Skipped,
}

impl<'a> Timeline<'a> {
    /// Reads all that the selectors choose but the base, and fails unless all of it can be played.
    pub fn select(&self, selectors: &Selectors) -> Result<Playback<'a>, Failure> {
        let selection = selectors.skip_selected.selection();
        let selected = selection.map(|selection| selection.find_listed(self)).transpose()?;
        self.select_without(selectors, selected)
    }

    /// The same for a player that leaves out the selected writes itself, as it can do that for just
    /// some of their keys. See [`Playback::skipped_by_player`].
    pub(crate) fn select_by_key(&self, selectors: &Selectors) -> Result<Playback<'a>, Failure> {
        let selection = selectors.skip_selected.selection();
        let selected = selection.map(|selection| selection.find(self)).transpose()?;
        let playback = self.select_without(selectors, selected)?;
        Ok(Playback { skipped_keys: selection.map(Selection::keys), ..playback })
    }

    fn select_without(
        &self,
        selectors: &Selectors,
        selected: Option<Selected>,
    ) -> Result<Playback<'a>, Failure> {
        let selected_ids = selected.iter().flat_map(Selected::first_of_each_file);
        let first = self.first_holder(selected_ids.chain(selectors.skip.iter().copied()))?;
        self.prepare(selectors, first, selected)
    }

    /// All from the base before the first of `selected` to the end, with nothing left out.
    pub fn playback_from(&self, selected: &Selected) -> Result<Playback<'a>, Failure> {
        let first = self.first_holder(selected.first_of_each_file())?;
        self.prepare(&Selectors::default(), first, None)
    }

    /// Begins no later than in the generation `first`, and also skips `selected`.
    fn prepare(
        &self,
        selectors: &Selectors,
        first: Option<usize>,
        selected: Option<Selected>,
    ) -> Result<Playback<'a>, Failure> {
        let (stop, last) = match *selectors {
            Selectors { before: Some(id), .. } => {
                let (generation, place) = self.find(id)?;
                (Stop::Before(place), generation)
            }
            Selectors { until: Some(moment), .. } => {
                let cut = Resolver::new(self)?.resolve(moment)?;
                (Stop::At(cut), cut.generation)
            }
            _ => (Stop::Never, self.generations.len() - 1),
        };
        let mut skips = selectors.skip.clone();
        skips.sort_unstable();
        let first = first.unwrap_or(last).min(last);
        let generations = self.generations[first..=last].to_vec();
        if generations[1..].iter().any(|generation| !generation.continues) {
            let way_out = match selectors.skips_any() {
                true => "Add --until with a time before the gap, or skip only what came after it",
                false => "Select only what came after the gap",
            };
            return Err(Failure::Unable(format!(
                "the history has a gap after a command that is to be left out, so the later writes \
                 cannot all be kept. {way_out}. These can be reached: {}",
                Resolver::new(self)?.reach()
            )));
        }

        let (mut skipped, mut stopped_before, mut moment) = (Vec::new(), None, Time::now());
        let mut times = Vec::new();
        let mut identity = None;
        let mut skipped_count = 0;
        let mut selected_count = 0;
        for (index, generation) in (first..).zip(&generations) {
            let mut survey = Survey::new(stop_in(index == last, stop), &skips);
            survey.selected = selected.as_ref();
            survey.selected_count = selected_count;
            let report = generation.walk_whole(&mut survey)?;
            if survey.stopped_at.is_none() {
                self.require_whole(&report, index + 1 == self.generations.len())?;
            }
            times.push(GenerationTimes::of(&report, true, true));
            skipped.append(&mut survey.skipped);
            skipped_count += survey.skipped_count;
            selected_count = survey.selected_count;
            if index == last {
                moment = self.moment(selectors, &survey, &report)?;
                identity = report.identity();
                stopped_before = survey.stopped_at.map(|(command, _)| command);
            }
        }
        let is_missing = |id: &&CommandId| skipped.iter().all(|(found, _)| found != *id);
        if let Some(id) = selectors.skip.iter().find(is_missing) {
            return Err(match stop {
                Stop::Never => self.no_such_command(*id),
                _ => Failure::Unable(format!(
                    "no command before the chosen moment has the id {id}, so it cannot be skipped"
                )),
            });
        }
        if selected.is_some() && selected_count == 0 {
            let problem = "all that the --skip options select comes after the chosen moment";
            return Err(Failure::Unable(problem.into()));
        }
        let described = skipped.into_iter().map(|(_, described)| described).collect();
        let skipped = Skipped { described, count: skipped_count };
        let outline = Outline::new(&times);
        Ok(Playback {
            generations,
            stop,
            skips,
            selected: selected.unwrap_or_default(),
            skipped_keys: None,
            moment,
            outline,
            identity,
            stopped_before,
            skipped,
        })
    }

    /// The first generation that has any of the ids. Each must fit exactly one file.
    fn first_holder(&self, ids: impl Iterator<Item = CommandId>) -> Result<Option<usize>, Failure> {
        let mut ids = ids.peekable();
        if ids.peek().is_none() {
            return Ok(None);
        }
        let mut holders = BTreeMap::<_, Vec<usize>>::new();
        for (index, generation) in self.generations.iter().enumerate() {
            for part in generation.parts()? {
                holders.entry(part.tag).or_default().push(index);
            }
        }
        let mut first = usize::MAX;
        for id in ids {
            first = first.min(match holders.get(&id.file).map(Vec::as_slice) {
                Some(&[only]) => only,
                _ => self.find(id)?.0,
            });
        }
        Ok(Some(first))
    }

    /// The generation that has the id's file, and the id's place in it.
    fn find(&self, id: CommandId) -> Result<(usize, LogPosition), Failure> {
        let mut holders = Vec::new();
        for (index, generation) in self.generations.iter().enumerate() {
            if let Some(file) = generation.parts()?.iter().position(|part| part.tag == id.file) {
                holders.push((index, LogPosition { file, offset: id.offset }));
            }
        }
        match holders[..] {
            [] => Err(self.no_such_command(id)),
            [found] => Ok(found),
            [(one, _), (other, _), ..] => Err(Failure::Unable(format!(
                "the id {id} fits both {} and {}. Give one of them as the path",
                shown(self.generations[one].source.path()),
                shown(self.generations[other].source.path())
            ))),
        }
    }

    fn moment(
        &self,
        selectors: &Selectors,
        survey: &Survey,
        report: &Report,
    ) -> Result<Time, Failure> {
        // A stamp that ran ahead must not make keys expire that are still alive.
        let now = Time::now();
        match (selectors.before, selectors.until) {
            (Some(id), _) if !survey.has_found_place => Err(self.no_such_command(id)),
            // Without a time of its own, only what had surely expired by then is left out.
            (Some(_), _) => {
                let own_time = survey.stopped_at.as_ref().and_then(|(_, at)| *at);
                let base_time = report.files.first().and_then(|base| base.rdb.as_ref()?.time_ms);
                Ok(own_time
                    .or(survey.last_time)
                    .or(base_time.map(time))
                    .unwrap_or(Time(0))
                    .min(now))
            }
            (None, Some(until)) if survey.ends_untimed => {
                let why = ", as the commands around it have no timestamps";
                Err(Resolver::new(self)?.unreachable(until.time, why))
            }
            (None, Some(until)) => Ok(until.time),
            (None, None) => Ok(self.input.complete_until().unwrap_or(now).min(now)),
        }
    }

    /// Only the live log can be torn by a crash, and then it loads as a server would load it.
    pub(super) fn require_whole(&self, report: &Report, is_live: bool) -> Result<(), Failure> {
        let problem = match &report.verdict {
            Verdict::Clean => return Ok(()),
            Verdict::Torn(torn) => {
                let place = format!("{} is torn at byte {}", shown(&torn.path), torn.keep);
                if is_live {
                    warn(format_args!("aof-tools: {place}. As at start-up, its tail is left out"));
                    return Ok(());
                }
                place
            }
            Verdict::Damaged(damage) => damage.to_string(),
        };
        Err(Failure::No(format!(
            "{problem}. Stop before that with --until or --before, or see `aof-tools check {}`",
            shown(self.input.path())
        )))
    }

    fn no_such_command(&self, id: CommandId) -> Failure {
        Failure::Unable(format!(
            "no command has the id {id}. `aof-tools cat {}` lists those that are still kept",
            shown(self.input.path())
        ))
    }
}

/// An earlier generation is played whole, as the base after it has all its writes.
fn stop_in(is_last: bool, stop: Stop) -> Stop {
    if is_last { stop } else { Stop::Never }
}

impl Playback<'_> {
    /// As of when keys expire: the stop, or else the present or the time of the backup.
    pub fn moment(&self) -> Time {
        self.moment
    }

    /// The writes that are played although they are to be left out, and for which keys.
    pub(crate) fn skipped_by_player(&self) -> Option<(&Selected, &NameFilter)> {
        self.skipped_keys.as_ref().map(|keys| (&self.selected, keys))
    }

    /// Gives the player one base, of either kind, and then the commands.
    pub fn play<P: Player>(&self, player: &mut P) -> Result<(), Failure> {
        self.play_and_report(player).map(drop)
    }

    /// Also returns the report on the last generation, if that was read to its end.
    pub fn play_and_report<P: Player>(&self, player: &mut P) -> Result<Option<Report>, Failure> {
        let mut report = None;
        let mut stepped_ms = 0;
        for (index, generation) in self.generations.iter().enumerate() {
            let mut sums = vec![(LogPosition::default(), stepped_ms)];
            for (place, step) in self.outline.steps_in(index) {
                stepped_ms = add_steps(stepped_ms, step.step_ms);
                sums.push((place, stepped_ms));
            }
            let mut chosen = Chosen {
                player,
                stop: stop_in(index + 1 == self.generations.len(), self.stop),
                skips: &self.skips,
                selected: self.skipped_keys.is_none().then_some(&self.selected),
                sums_of_steps: sums,
                with_base: index == 0,
                is_done: false,
            };
            report = generation.walk(&mut chosen)?;
            match report.as_ref().map(|report| &report.verdict) {
                None => break,
                Some(Verdict::Damaged(damage)) => return Err(Failure::No(damage.to_string())),
                Some(_) => {}
            }
        }
        Ok(report)
    }
}

/// Passes on the chosen part of one generation.
struct Chosen<'a, P> {
    player: &'a mut P,
    stop: Stop,
    skips: &'a [CommandId],
    selected: Option<&'a Selected>,
    /// Each holds from its place on. The first is at the start.
    sums_of_steps: Vec<(LogPosition, i64)>,
    with_base: bool,
    is_done: bool,
}

impl<P: Player> Player for Chosen<'_, P> {
    const SHOWS_PROGRESS: bool = P::SHOWS_PROGRESS;

    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        if self.with_base { self.player.base(file) } else { pass_over(file) }
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let mut played = entries[..self.stop.count_before(entries)].to_vec();
        self.is_done = played.len() < entries.len();
        let is_skipped = |entry: &Entry<'_>| {
            self.skips.binary_search(&entry.id).is_ok()
                || self.selected.is_some_and(|selected| selected.contains(entry.id))
        };
        if played.iter().any(is_skipped) {
            self.player.skips();
        }
        played.retain(|entry| (self.with_base || !entry.in_base) && !is_skipped(entry));
        for entry in &mut played {
            let passed = self.sums_of_steps.partition_point(|(place, _)| *place <= entry.place);
            entry.stepped_ms = self.sums_of_steps[passed - 1].1;
        }
        self.player.commands(&played)
    }

    fn is_done(&self) -> bool {
        self.is_done || self.player.is_done()
    }
}

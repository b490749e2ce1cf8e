//! Reads the log until the two worlds of a mistake are worked out.

use std::collections::HashSet;

use amber_aof::Report;
use amber_cli::{Failure, warn};
use amber_text::Escaped;

use super::journal::Journal;
use super::mistake::{Choice, Mistake};
use super::survey::Survey;
use super::worlds::{Rules, Worlds};
use crate::partial::Scope;
use crate::{Input, Timeline};

/// The report is that of the live log, as far as the worlds have come.
///
/// One reading is the rule. Another is needed if it meets an earlier undo of the same keys, or time
/// series that have compaction rules.
pub(super) fn work_out<'a>(
    input: &Input,
    choice: &Choice,
    rules: &'a Rules,
) -> Result<(Worlds<'a>, Report), Failure> {
    let timeline = Timeline::new(input)?;
    let mut playback = timeline.playback_from(&choice.selected)?;
    let mut left_out = choice.selected.clone();
    let mut judged_runs = HashSet::new();
    let mut redone_runs = HashSet::new();
    let mut series = Scope::default();
    loop {
        let mut journal = Journal::default();
        playback.play(&mut journal)?;
        let mistake = Mistake::new(choice, journal.runs, &redone_runs);
        let mut survey = Survey::new(&mistake, rules.databases, series.clone());
        playback.play(&mut survey)?;

        let redone_before = redone_runs.len();
        for id in survey.overwriters.iter().filter(|id| judged_runs.insert(id.to_string())) {
            let record = mistake.standing_run(id).and_then(|run| run.record.as_ref());
            let mut with_it = left_out.clone();
            record.iter().flat_map(|it| it.selected.ids()).for_each(|id| with_it.insert(id));
            match record.and_then(|_| timeline.playback_from(&with_it).ok()) {
                Some(longer) => {
                    playback = longer;
                    left_out = with_it;
                    redone_runs.insert(id.clone());
                }
                None => warn(format_args!(
                    "aof-tools: the undo {} wrote some of these keys, and what it took back is \
                     not in this history. Its values stand, with any selected write that they hold",
                    Escaped(id)
                )),
            }
        }
        if redone_runs.len() > redone_before {
            continue;
        }

        let surveyed = survey.commands;
        let scope = survey.into_scope()?;
        let mut worlds = Worlds::new(rules, mistake, scope, surveyed);
        let report = playback.play_and_report(&mut worlds)?.expect("the worlds read to the end");
        let missed = worlds.take_missed();
        if !series.add_names(missed) {
            return Ok((worlds, report));
        }
    }
}

//! Which backups stay. Each can be restored without any other, so pruning breaks none.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use amber_cli::{Failure, Millis, Time};
use jiff::Timestamp;

use crate::snapshot::{self, Backup};
use crate::{Catalog, Compress, Kind, log};

/// A dump without a description may be that of a run which is still verifying it.
const ORPHAN_AGE_MS: i64 = 24 * 3_600_000;

/// A backup stays if any rule keeps it. With no rule, all stay.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Retention", about = None, long_about = None)]
pub(crate) struct Retention {
    /// Keep the newest N backups
    #[arg(long, value_name = "N")]
    keep_last: Option<NonZeroUsize>,
    /// Keep the last backup of each of the newest N days (UTC) that have one
    #[arg(long, value_name = "N")]
    keep_daily: Option<NonZeroUsize>,
    /// The same for weeks, which begin on Monday
    #[arg(long, value_name = "N")]
    keep_weekly: Option<NonZeroUsize>,
    /// The same for months
    #[arg(long, value_name = "N")]
    keep_monthly: Option<NonZeroUsize>,
    /// Keep every backup of the last DURATION, such as 36h or 7d
    #[arg(long, value_name = "DURATION")]
    keep_within: Option<Millis>,
}

impl Retention {
    pub(crate) fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// For each of `times`, which are newest first. The first always stays.
    pub(crate) fn keeps(&self, times: &[Time], Time(now): Time) -> Vec<bool> {
        let keeps_alone = |(index, Time(at)): (usize, &Time)| {
            !self.is_set()
                || index < self.keep_last.map_or(1, usize::from)
                || self.keep_within.is_some_and(|Millis(span)| now - at <= span)
        };
        let mut kept: Vec<_> = times.iter().enumerate().map(keeps_alone).collect();
        let periods =
            [(self.keep_daily, "%F"), (self.keep_weekly, "%G %V"), (self.keep_monthly, "%Y %m")];
        for (count, format) in periods {
            let period = |&index: &usize| {
                let at = Timestamp::from_millisecond(times[index].0).unwrap_or_default();
                at.strftime(format).to_string()
            };
            let mut last_of_each: Vec<_> = (0..times.len()).collect();
            last_of_each.dedup_by_key(|index| period(index));
            let chosen = last_of_each.into_iter().take(count.map_or(0, usize::from));
            chosen.for_each(|index| kept[index] = true);
        }
        kept
    }
}

impl Catalog<'_> {
    /// Removes one backup, or the data that has lost its description. `usual` is how this run
    /// compresses.
    pub(crate) fn remove(&self, name: &str, usual: Compress) -> Result<(), Failure> {
        let descriptions: Vec<_> = self.descriptions_of(name).map(|old| old.description).collect();
        let dumps =
            (self.kind == Kind::Snapshot).then(|| self.dumps_of(name, usual)).transpose()?;
        self.destination.remove(&descriptions)?;
        let data: Vec<_> = match dumps {
            Some(dumps) => dumps,
            None => self.destination.pieces_in(name)?.into_iter().map(|one| one.path).collect(),
        };
        Ok(self.destination.remove(&data)?)
    }

    /// Not any dump of that name: `zstd -d` leaves one beside ours, which is its user's.
    fn dumps_of(&self, name: &str, usual: Compress) -> Result<Vec<String>, Failure> {
        let is_usual =
            |file: &&String| Compress::of(file).1 == usual && snapshot::name_of(file) == Some(name);
        match Backup::described(self.destination, name) {
            Ok(Some(backup)) => Ok(backup.snapshots().iter().map(|one| one.file.clone()).collect()),
            Ok(None) | Err(Failure::No(_)) => {
                Ok(self.names.iter().filter(is_usual).cloned().collect())
            }
            Err(failure) => Err(failure),
        }
    }

    /// What killed runs have left without a description, from before the oldest backup that stays.
    pub(crate) fn orphans(
        &self,
        oldest_kept: &crate::Listed,
        usual: Compress,
        Time(now): Time,
    ) -> Vec<&str> {
        let limit = oldest_kept.time.min(Time(now - ORPHAN_AGE_MS));
        let old = self.names.iter().filter_map(|file| match self.kind {
            Kind::Snapshot if Compress::of(file).1 != usual => None,
            Kind::Snapshot => {
                snapshot::name_of(file).filter(|name| snapshot::time_of(name) < Some(limit))
            }
            Kind::Log => (log::number_of(file)? < oldest_kept.number).then_some(file.as_str()),
        });
        let described: HashSet<_> = self.backups.iter().map(|listed| &*listed.name).collect();
        let mut orphans: Vec<_> = old.filter(|name| !described.contains(name)).collect();
        // The shards of a cluster have one name.
        orphans.dedup();
        orphans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_keeps_the_newest_of_its_periods() {
        // A Monday twice, the Sunday before it, and then earlier weeks and months.
        let days =
            ["03-03T12", "03-03T01", "03-02T23", "03-01T05", "02-28T05", "02-20T05", "01-05T05"];
        let times = days.map(|day| format!("2025-{day}:00:00Z").parse().unwrap());
        let (none, count) = (Retention::default, NonZeroUsize::new);
        let cases = [
            (none(), "xxxxxxx"),
            (Retention { keep_last: count(2), ..none() }, "xx....."),
            (Retention { keep_daily: count(3), ..none() }, "x.xx..."),
            (Retention { keep_weekly: count(3), ..none() }, "x.x..x."),
            (Retention { keep_monthly: count(9), ..none() }, "x...x.x"),
            (Retention { keep_within: "13h".parse().ok(), ..none() }, "xxx...."),
            (Retention { keep_last: count(2), keep_monthly: count(2), ..none() }, "xx..x.."),
        ];
        for (rules, want) in cases {
            let marks =
                rules.keeps(&times, times[0]).into_iter().map(|kept| if kept { 'x' } else { '.' });
            assert_eq!(marks.collect::<String>(), want, "{rules:?}");
        }
        let within = Retention { keep_within: "1h".parse().ok(), ..none() };
        assert_eq!(within.keeps(&times[5..], times[0]), [true, false]);
    }
}

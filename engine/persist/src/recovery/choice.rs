//! Finds the facts that the [start-up table](table) asks for, and loads what it decides on. Nothing
//! on disk is changed.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, SystemTime};

use amber_aof::{CommitPoint, FileNames, RdbInfo, Report, Source, Verdict};
use amber_disk::{Access, Disk, Result as DiskResult};

use super::differences::{Differences, LoggedKeys, Tolerance};
use super::table::{self, DataFacts, DumpAge, Facts, Reach, Rule};
use super::{Refusal, load, reach, stand_in};
use crate::folder::{DumpFile, Fingerprint, LogFolder, LogPoint, LogRelation};
use crate::{Expired, Loader, Strictness};

/// Copying a folder can put its files' times in any order, but within about this much.
const COPY_SLACK: Duration = Duration::from_secs(2);

/// What is in memory now.
pub(super) struct Choice {
    /// The report on the log, if its data is what was loaded.
    pub(super) log: Option<Report>,
    /// The dump was loaded in place of the log, whose replay would have taken about this long.
    pub(super) spared_replay: Option<Duration>,
    /// The dump in the folder, and what is now known of it.
    pub(super) dump: Option<(Fingerprint, LogRelation)>,
    /// The dump has data that the log lacks, and the next save would replace it.
    pub(super) dump_needs_copy: bool,
    /// The log is harmed, and is to be set aside. The dump has all of it, up to this point.
    pub(super) abandoned_at: Option<LogPoint>,
}

pub(super) fn choose(
    folder: &LogFolder,
    dump: &DumpFile,
    log_on: bool,
    log_end: Option<&CommitPoint>,
    data: &mut dyn Loader,
    unix_ms: u64,
) -> Result<Choice, Refusal> {
    let choice = load_by_table(folder, dump, log_on, log_end, data, unix_ms)?;
    let noted = choice.dump.map(|(print, _)| dump.noted_identity(print)).transpose()?;
    data.settle_identity(noted.flatten());
    Ok(choice)
}

fn load_by_table(
    folder: &LogFolder,
    dump: &DumpFile,
    log_on: bool,
    log_end: Option<&CommitPoint>,
    data: &mut dyn Loader,
    unix_ms: u64,
) -> Result<Choice, Refusal> {
    let disk = &*folder.disk;
    let found = dump.identify()?;
    let relation = found.and_then(|(_, relation)| relation);
    let choice = |log, relation| Choice {
        log,
        spared_replay: None,
        dump: found.map(|(print, _)| (print, relation)),
        dump_needs_copy: false,
        abandoned_at: None,
    };
    let dump_path = found.map(|_| &*dump.path);
    let mut memory = Memory { disk, dump_path, log_end, data, holds: Holding::Nothing };

    let Some(source) = folder.find()? else {
        memory.load_dump(Expired::Drop)?;
        if log_on && relation.is_some_and(|relation| relation.in_log) {
            tracing::warn!(
                "{} was saved beside a log, and {} has none. Any write after that save is missing",
                dump.path.display(),
                folder.path.display()
            );
        }
        return Ok(choice(None, LogRelation::default()));
    };
    let log_print = Some(Fingerprint::of_log(disk, &source)?);
    let dump_supersedes_log = relation.is_some_and(|relation| relation.supersedes == log_print);
    let stood_in_for = match relation {
        Some(LogRelation { in_log: true, reached: Some(cut), replay_time: Some(_), .. })
            if log_on && !dump_supersedes_log && log_end.is_none() =>
        {
            load_dump_for_log(folder, &mut memory, dump, &source, cut).unwrap_or_else(|error| {
                tracing::warn!("The log is replayed, as the dump cannot stand in for it: {error}");
                None
            })
        }
        _ => None,
    };
    let reach = match relation.and_then(|relation| relation.reached) {
        Some(point) if stood_in_for.is_some() => Reach::Reached(point),
        Some(point) if !dump_supersedes_log => find_reach(folder, &mut memory, &source, point)?,
        _ => Reach::Unknown,
    };
    let facts = Facts {
        log_on,
        has_dump: found.is_some(),
        dump_is_in_log: relation.is_some_and(|relation| relation.in_log) && reach != Reach::Short,
        dump_supersedes_log,
        dump_stands_in: stood_in_for.is_some(),
        reach,
        data: None,
        keys_differ: None,
    };
    let (rule, differences) = decide(facts, &mut memory, dump, &source, unix_ms)?;

    let reached = match reach {
        Reach::Reached(point) | Reach::Covered(point) => Some(point),
        Reach::Unknown | Reach::Short => None,
    };
    let replay_time = reached.and(relation).and_then(|relation| relation.replay_time);
    let behind_log = LogRelation { in_log: true, supersedes: None, reached, replay_time };
    let level_with_log = LogRelation { supersedes: log_print, ..behind_log };
    let ahead_of_log = LogRelation { supersedes: log_print, ..LogRelation::default() };
    let log = load::place(&source);
    let dump = dump.path.clone();
    match rule {
        Rule::DumpStandsInForLog => {
            Ok(Choice { spared_replay: replay_time, ..choice(stood_in_for, behind_log) })
        }
        Rule::LogCoversDump => Ok(choice(Some(memory.load_log(&source)?), behind_log)),
        Rule::SameData => Ok(choice(Some(memory.load_log(&source)?), level_with_log)),
        Rule::DumpIsOlder if log_on => {
            let report = memory.load_log(&source)?;
            Ok(Choice { dump_needs_copy: true, ..choice(Some(report), behind_log) })
        }
        Rule::DumpIsOlder => Err(Refusal::LogIsAhead { dump, log }),
        Rule::DumpSupersedesLog | Rule::LogIsUnused => {
            memory.load_dump(Expired::Drop)?;
            Ok(choice(None, ahead_of_log))
        }
        Rule::DumpCoversLog => {
            memory.load_dump(Expired::Drop)?;
            tracing::warn!(
                "The log in {} is short or damaged. {} has every write that is in it, so the dump \
                 is used, and the log is kept aside",
                log.display(),
                dump.display()
            );
            let relation = LogRelation { reached, ..LogRelation::default() };
            Ok(Choice { abandoned_at: reached, ..choice(None, relation) })
        }
        Rule::OnlyBookkeepingDiffers => {
            tracing::info!(
                "The log in {} lacks only bookkeeping that Redis does not log, so the dump is used",
                log.display()
            );
            memory.load_dump(Expired::Keep)?;
            Ok(choice(None, ahead_of_log))
        }
        Rule::LogIsShort => Err(Refusal::LogIsShort { dump, log, differences }),
        Rule::Conflict => Err(Refusal::Conflict { dump, log, differences }),
    }
}

/// Loads the dump if it may stand in for the log, and then returns the report on the log.
fn load_dump_for_log(
    folder: &LogFolder,
    memory: &mut Memory<'_>,
    dump: &DumpFile,
    source: &Source,
    cut: LogPoint,
) -> Result<Option<Report>, Box<dyn Error>> {
    let Some(log) = stand_in::check(folder, source, dump, cut, memory.data)? else {
        return Ok(None);
    };
    // The log still has the expired keys, so it must be told when each of them goes.
    memory.load_dump(Expired::Keep).map_err(|refusal| match refusal {
        // Its way out is for a server that does not start.
        Refusal::DamagedDump { path, offset, problem }
        | Refusal::Unsupported { path, offset, problem, .. } => {
            format!("{} does not load at byte {offset}: {problem}", path.display())
        }
        other => other.to_string(),
    })?;
    log.tell_end(memory.data);
    Ok(Some(log))
}

fn find_reach(
    folder: &LogFolder,
    memory: &mut Memory<'_>,
    source: &Source,
    point: LogPoint,
) -> Result<Reach, Refusal> {
    let is_covered = || match source {
        Source::Manifest(_) => reach::has_nothing_after(folder, point),
        Source::File(_) => Ok(false),
    };
    match memory.load_log(source) {
        Ok(report) if point.is_reached_by(&report) => Ok(Reach::Reached(point)),
        Ok(report) if !report.redis_wrote_last() && is_covered()? => Ok(Reach::Covered(point)),
        Ok(_) => Ok(Reach::Short),
        Err(Refusal::DamagedLog { .. }) if is_covered()? => Ok(Reach::Covered(point)),
        Err(refusal) => Err(refusal),
    }
}

/// Goes through the table, and finds the costly facts only when it asks for them.
fn decide(
    mut facts: Facts,
    memory: &mut Memory<'_>,
    dump: &DumpFile,
    source: &Source,
    unix_ms: u64,
) -> Result<(Rule, Differences), Refusal> {
    if let Some(rule) = table::rule(&facts) {
        return Ok((rule, Differences::default()));
    }

    memory.clear();
    let no_data = memory.data.digest(unix_ms);
    memory.load_dump(Expired::Drop)?;
    let dump_data = memory.data.digest(unix_ms);
    let report = memory.load_log(source)?;
    let log_data = memory.data.digest(unix_ms);
    facts.data = Some(DataFacts {
        is_same: log_data == dump_data,
        dump_age: age_of_dump(memory.disk, dump, &report)?,
        // With the record lost, the dump may as well be ours, from before a flush and a rewrite.
        log_is_unused: log_data == no_data
            && report.commands() == 0
            && report.verdict == Verdict::Clean
            && !dump.has_damaged_record()?,
    });
    if let Some(rule) = table::rule(&facts) {
        return Ok((rule, Differences::default()));
    }

    let tolerance = tolerance_for(memory.disk, dump, &report)?;
    let mut differences = Differences::default();
    let mut logged = LoggedKeys::of(memory.data, tolerance, unix_ms);
    // A key that has expired in the dump may live on in a log that has its TTL as relative.
    memory.load_dump(Expired::Keep)?;
    logged.compare_with(memory.data, &mut differences);
    if logged.are_any_missing() {
        memory.load_log(source)?;
        logged.name_missing(memory.data, &mut differences);
    }
    facts.keys_differ = Some(!differences.is_empty());
    let rule = table::rule(&facts).expect("the table has all its facts");
    Ok((rule, differences))
}

/// Holds the dump or the log, and loads neither again while it has it.
struct Memory<'a> {
    disk: &'a dyn Disk,
    /// `None` if there is no dump, which then loads as no data.
    dump_path: Option<&'a Path>,
    /// A member loads only what it knows to be committed.
    log_end: Option<&'a CommitPoint>,
    data: &'a mut dyn Loader,
    holds: Holding,
}

enum Holding {
    Nothing,
    /// What a load that failed has left.
    Part,
    Dump(Expired),
    Log(Box<Report>),
}

impl Memory<'_> {
    fn load_dump(&mut self, expired: Expired) -> Result<(), Refusal> {
        if matches!(self.holds, Holding::Dump(held) if held == expired) {
            return Ok(());
        }
        self.clear();
        self.holds = Holding::Part;
        if let Some(path) = self.dump_path {
            load::dump(self.disk, path, self.data, expired)?;
        }
        self.holds = Holding::Dump(expired);
        Ok(())
    }

    fn load_log(&mut self, source: &Source) -> Result<Report, Refusal> {
        if let Holding::Log(report) = &self.holds {
            return Ok(Report::clone(report));
        }
        self.clear();
        self.holds = Holding::Part;
        let report = load::log(self.disk, source, self.log_end, self.data)?;
        self.holds = Holding::Log(report.clone().into());
        Ok(report)
    }

    fn clear(&mut self) {
        if !matches!(self.holds, Holding::Nothing) {
            self.data.clear();
        }
        self.holds = Holding::Nothing;
    }
}

/// Redis keeps no record, so this goes by the files' times.
fn age_of_dump(disk: &dyn Disk, dump: &DumpFile, log: &Report) -> DiskResult<DumpAge> {
    if !log.redis_wrote_last() {
        return Ok(DumpAge::NotOlder);
    }
    let Some(dump_file) = disk.metadata(&dump.path)? else { return Ok(DumpAge::Older) };
    let mut log_time = SystemTime::UNIX_EPOCH;
    for file in &log.files {
        let modified = disk.metadata(&file.path)?.map(|file| file.modified);
        log_time = log_time.max(modified.unwrap_or(log_time));
    }
    let Ok(lead) = dump_file.modified.duration_since(log_time) else { return Ok(DumpAge::Older) };
    // The dump's own time is in whole seconds.
    let is_before_log =
        |saved: SystemTime| log_time.duration_since(saved).is_ok_and(|age| age.as_secs() >= 1);
    Ok(if lead < COPY_SLACK && dump.saved_at()?.is_some_and(is_before_log) {
        DumpAge::Older
    } else if lead.is_zero() {
        DumpAge::SameTime
    } else {
        DumpAge::NotOlder
    })
}

/// Our own log is exact, unless Redis has since run on it and saved the dump.
fn tolerance_for(disk: &dyn Disk, dump: &DumpFile, log: &Report) -> DiskResult<Tolerance> {
    let file = disk.open(&dump.path, Access::Read)?;
    let header = RdbInfo::read(&*file, file.size()?)?;
    let is_ours = header.writer.is_none_or(|writer| writer.starts_with("AmberKV"));
    let second_of = |time_ms: Option<u64>| time_ms.map(|ms| ms / 1000);
    let is_later = second_of(header.time_ms) >= second_of(log.last_time_ms());
    let redis_ran_last = log.redis_wrote_last() || (!is_ours && is_later);
    // Redis 7 adopts a lone log under its old name.
    let is_lone_log = |path: &Path| path.to_str().and_then(FileNames::of).is_none();
    Ok(Tolerance {
        strictness: if redis_ran_last { Strictness::WhatRedisLogs } else { Strictness::Everything },
        later_expiry_in_log: log.files.iter().any(|file| is_lone_log(&file.path)),
    })
}

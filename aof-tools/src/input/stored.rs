//! Copies generations from a destination of backups to a file with no name.

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amber_aof::{Entry, Manifest, SegmentId, Source};
use amber_backup::log::{File, Generation, Shortfall, TimeRange};
use amber_backup::{Attachment, BackupKind, Catalog, Destination};
use amber_cli::{Failure, no_scratch, open_destination, warn};
use amber_text::Time;

use super::{Input, View};
use crate::timeline::{Clocks, Ending, FileTag, GenerationTimes, Outline};
use crate::{CommandId, Selectors};

/// The first release dated a generation by its base's label, which may be this much too early.
const LABEL_LEAD_MS: i64 = 10_000;

pub(super) struct Backup {
    /// Of all generations that have a description.
    pub(super) times: Vec<GenerationTimes>,
    /// The index of the first that was fetched.
    pub(super) first: usize,
    pub(super) complete_until: Time,
    /// Of the last that was fetched.
    pub(super) config: Option<Attachment>,
}

impl Input {
    /// What the selectors need, or else all that there is.
    pub(crate) fn of_backups(path: &Path, selectors: Option<&Selectors>) -> Result<Self, Failure> {
        let destination = open_destination(path)?;
        let (generations, chosen) =
            choose(&Catalog::read(&destination, BackupKind::Log)?, selectors)?;
        let may_end_early = selectors.is_some_and(|chosen| !chosen.goes_to_the_end());
        Self::of_generations(path, &destination, generations, chosen, may_end_early)
    }

    /// Fetches the `chosen` ones. With `may_end_early`, damage in the last of them leaves what was
    /// stored before it.
    pub(crate) fn of_generations(
        path: &Path,
        destination: &Destination,
        mut generations: Vec<Generation>,
        chosen: RangeInclusive<usize>,
        may_end_early: bool,
    ) -> Result<Self, Failure> {
        let (opened, first, last) = (Time::now(), *chosen.start(), *chosen.end());
        let file = Arc::new(tempfile::tempfile().map_err(no_scratch)?);
        let (mut spool, mut sources) = (Spool { view: View::closed(), file, end: 0 }, Vec::new());
        let described = generations[last].clone();
        for (index, generation) in (first..).zip(&mut generations[chosen]) {
            let folder = path.join(generation.name());
            spool.add(destination, generation, &folder, may_end_early && index == last)?;
            sources.push(spool.add_manifest(generation, &folder)?);
        }
        if generations[last] != described
            && let Some(next) = generations.get_mut(last + 1)
        {
            next.continues = None;
        }
        let source = sources.pop().expect("some generation is chosen");
        let complete_until = generations[last].until;
        let backup = Some(Backup {
            times: times_of(&generations),
            first,
            complete_until,
            config: described.config,
        });
        let (path, view) = (path.to_owned(), spool.view);
        // A backup has only committed entries, though not always the frame that says so.
        let (committed, uncommitted) = (None, None);
        Ok(Self {
            path,
            view,
            committed,
            uncommitted,
            source,
            archived: Ok(sources),
            opened,
            backup,
        })
    }
}

/// What the descriptions of consecutive generations say of their times.
pub(crate) fn times_of(generations: &[Generation]) -> Vec<GenerationTimes> {
    let (now, mut all) = (Time::now(), Vec::new());
    for (index, generation) in generations.iter().enumerate() {
        let mut files: Vec<_> = generation.files.iter().map(|file| file.times.clone()).collect();
        if let Some(from) = generation.from.filter(|_| !has_times(generation)) {
            files = vec![vec![TimeRange::between(from, generation.until.max(from))]];
        }
        let continues = index > 0 && generation.continues == Some(generations[index - 1].id);
        let is_continued =
            generations.get(index + 1).is_some_and(|next| next.continues == Some(generation.id));
        // A backup that is dated in the future was taken by a wrong clock.
        let has_end = !is_continued && generation.until <= now;
        let ending = if has_end { Ending::BackedUp(generation.until) } else { Ending::Unknown };
        all.push(GenerationTimes { continues, files, ending });
    }
    all
}

fn has_times(generation: &Generation) -> bool {
    generation.files.iter().any(|file| !file.times.is_empty())
}

/// The generations that are described, oldest first, and those of them that the selectors need.
fn choose(
    catalog: &Catalog<'_>,
    selectors: Option<&Selectors>,
) -> Result<(Vec<Generation>, RangeInclusive<usize>), Failure> {
    let (listed, destination) = (catalog.newest()?.time, catalog.destination());
    let (generations, damage) = describe(catalog, selectors)?;
    let newest = generations.last().map_or(listed, |newest| newest.until);
    let Selectors { until, before, skip, skip_selected } = selectors.cloned().unwrap_or_default();
    let holder = |id: CommandId, among: &[Generation]| {
        among.iter().rposition(|generation| holds(generation, id)).ok_or_else(|| {
            format!(
                "no command before the chosen moment has the id {id}. `aof-tools cat \
                 {destination}` lists those that are kept"
            )
        })
    };
    let end = match (until, before, generations.len().checked_sub(1)) {
        (_, _, None) => Err(format!("the backups in {destination} have just been removed")),
        (_, Some(id), _) => holder(id, &generations).map(|index| index..=index),
        (Some(until), ..) => {
            holders_of(until.time, &generations).filter(|_| !until.is_now).ok_or_else(|| {
                format!(
                    "{} cannot be reached. The newest backup is of {newest}, which you get without \
                 --until, and `aof-tools backups {destination}` lists the times that are covered",
                    until.time
                )
            })
        }
        (_, _, Some(last)) => Ok(if selectors.is_some() { last..=last } else { 0..=last }),
    };
    let chosen = end.and_then(|end| {
        let (mut first, last) = end.into_inner();
        for id in skip {
            first = first.min(holder(id, &generations[..=last])?);
        }
        if let Some(selection) = skip_selected.selection() {
            let just_before = selection.since.map(|since| Time(since.time.0.saturating_sub(1)));
            let holders = just_before.and_then(|time| holders_of(time, &generations));
            first = first.min(holders.map_or(0, |holders| *holders.start()));
        }
        Ok(first..=last)
    });
    match chosen {
        Ok(chosen) => {
            damage.iter().for_each(|problem| warn(format_args!("aof-tools: {problem}")));
            Ok((generations, chosen))
        }
        Err(problem) => Err(damage.map_or(Failure::Unable(problem), Failure::No)),
    }
}

/// Reads descriptions from the newest back, as far as the selectors need. A time needs them all, as
/// a clock may have shown it more than once. Also returns the first damage that may not matter.
fn describe(
    catalog: &Catalog<'_>,
    selectors: Option<&Selectors>,
) -> Result<(Vec<Generation>, Option<String>), Failure> {
    let Selectors { until, before, skip, skip_selected } = selectors.cloned().unwrap_or_default();
    let needs_all = selectors.is_none() || until.is_some() || skip_selected.selection().is_some();
    let mut sought: Vec<_> = before.into_iter().chain(skip).collect();
    let (mut generations, mut damage) = (Vec::<Generation>::new(), None);
    for listed in catalog.backups.iter().rev() {
        let later = generations.last();
        let mut generation = match Generation::read(catalog, listed) {
            // Of two runs that gave one number to different generations, the later has it all.
            Ok(Some(found)) if later.is_none_or(|later| later.number > found.number) => found,
            Ok(_) => continue,
            Err(error) if error.is_damage() && (until.is_some() || before.is_some()) => {
                damage.get_or_insert(error.to_string());
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        later.iter().for_each(|next| generation.end_before(next));
        sought.retain(|&id| !holds(&generation, id));
        generations.push(generation);
        if !needs_all && sought.is_empty() {
            break;
        }
    }
    generations.reverse();
    Ok((generations, damage))
}

/// The generations in which that time may lie.
fn holders_of(at: Time, generations: &[Generation]) -> Option<RangeInclusive<usize>> {
    let outline = Outline::new(&times_of(generations));
    let (mut first, last) =
        Clocks::new(&outline, Time::now()).readings(at).generations()?.into_inner();
    let Generation { from, continues, .. } = generations[first];
    let is_near_label = from.is_some_and(|from| at.0 < from.0 + LABEL_LEAD_MS);
    if is_near_label && continues.is_some() && !has_times(&generations[first]) {
        first = first.saturating_sub(1);
    }
    Some(first..=last)
}

fn holds(generation: &Generation, id: CommandId) -> bool {
    let tag = |file: &File| FileTag::new(file.name.as_bytes(), file.id.as_deref());
    generation.files.iter().any(|file| tag(file) == id.file)
}

struct Spool {
    view: View,
    file: Arc<fs::File>,
    end: u64,
}

impl Spool {
    fn add(
        &mut self,
        destination: &Destination,
        generation: &mut Generation,
        folder: &Path,
        may_end_early: bool,
    ) -> Result<(), Failure> {
        let pieces = generation.pieces(destination)?;
        for (index, file) in generation.files.iter().enumerate() {
            let Err(Shortfall { error, intact }) = pieces.fetch(file, &self.file, self.end) else {
                self.name(folder.join(&file.name), file.size);
                continue;
            };
            if !error.is_damage() || file.is_base || (index, intact) == (0, None) {
                return Err(error.into());
            }
            let known = intact.map(|(_, until)| format!(" {until}")).unwrap_or(" TIME".into());
            if !may_end_early {
                return Err(Failure::No(format!(
                    "{error}. What came before is had with --until{known}"
                )));
            }
            warn(format_args!("aof-tools: {error}. Only what came before it can be reached"));
            intact.iter().for_each(|(size, _)| self.name(folder.join(&file.name), *size));
            generation.files.truncate(index + usize::from(intact.is_some()));
            generation.until = intact.map_or(Time(0), |(_, until)| until);
            break;
        }
        Ok(())
    }

    fn add_manifest(&mut self, generation: &Generation, folder: &Path) -> Result<Source, Failure> {
        let Some(name) = &generation.manifest else {
            return Ok(Source::File(folder.join(&generation.files[0].name)));
        };
        let mut manifest = Manifest::default();
        for File { name, is_base, seq, id, .. } in &generation.files {
            let id =
                id.as_ref().filter(|_| !is_base).and_then(|id| SegmentId::parse(id.as_bytes()));
            let entry = Entry { name: name.clone(), seq: *seq, id };
            if *is_base { manifest.base = Some(entry) } else { manifest.segments.push(entry) }
        }
        let text = manifest.encode();
        self.file.write_all_at(&text, self.end).map_err(no_scratch)?;
        self.name(folder.join(name), text.len() as u64);
        Ok(Source::Manifest(folder.join(name)))
    }

    /// Gives a name to the `size` bytes that were just written.
    fn name(&mut self, path: PathBuf, size: u64) {
        self.view.add(path, Arc::clone(&self.file), Some(self.end..self.end + size));
        self.end += size;
    }
}

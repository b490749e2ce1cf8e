//! Copies generations from a destination of backups to a file with no name.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amber_aof::{Entry, Manifest, SegmentId, Source};
use amber_backup::log::{File, Generation, Shortfall};
use amber_backup::{Catalog, Destination, Kind};
use amber_cli::{Failure, Time, no_scratch, warn};

use super::{Input, View};
use crate::timeline::FileTag;
use crate::{CommandId, Selectors};

impl Input {
    /// What the selectors need, or else all that there is.
    pub(crate) fn of_backups(path: &Path, selectors: Option<&Selectors>) -> Result<Self, Failure> {
        let destination = Destination::new(path)?;
        let generations = choose(&Catalog::read(&destination, Kind::Log)?, selectors)?;
        let may_end_early = selectors.is_some_and(|chosen| !chosen.goes_to_the_end());
        Self::of_generations(path, &destination, generations, may_end_early)
    }

    /// With `may_end_early`, damage in the last generation leaves what was stored before it.
    pub(crate) fn of_generations(
        path: &Path,
        destination: &Destination,
        mut generations: Vec<Generation>,
        may_end_early: bool,
    ) -> Result<Self, Failure> {
        let file = Arc::new(tempfile::tempfile().map_err(no_scratch)?);
        let (mut spool, mut sources) = (Spool { view: View::closed(), file, end: 0 }, Vec::new());
        let count = generations.len();
        for (index, generation) in generations.iter_mut().enumerate() {
            let folder = path.join(generation.name());
            spool.add(destination, generation, &folder, may_end_early && index + 1 == count)?;
            sources.push(spool.add_manifest(generation, &folder)?);
        }
        let source = sources.pop().expect("some generation is chosen");
        let complete_until = generations.last().map(|last| last.until);
        let (path, view) = (path.to_owned(), spool.view);
        Ok(Self { path, view, source, archived: Ok(sources), complete_until })
    }
}

/// Reads descriptions from the newest back, until all that is sought is found.
fn choose(
    catalog: &Catalog<'_>,
    selectors: Option<&Selectors>,
) -> Result<Vec<Generation>, Failure> {
    let newest = catalog.newest()?.time;
    let Selectors { until, before, mut skip } = selectors.cloned().unwrap_or_default();
    let (mut chosen, mut later, mut damage) = (Vec::new(), None::<Generation>, None);
    for listed in catalog.backups.iter().rev() {
        let mut generation = match Generation::read(catalog, listed) {
            // Of two runs that gave one number to different generations, the later has it all.
            Ok(Some(found)) if later.as_ref().is_none_or(|later| later.number > found.number) => {
                found
            }
            Ok(_) => continue,
            Err(Failure::No(problem))
                if chosen.is_empty() && (until.is_some() || before.is_some()) =>
            {
                damage.get_or_insert(problem);
                continue;
            }
            Err(failure) => return Err(failure),
        };
        later.iter().for_each(|next| generation.end_before(next));
        let is_end = until
            .is_none_or(|at| (generation.from..=Some(generation.until)).contains(&Some(at)))
            && before.is_none_or(|id| holds(&generation, id));
        if is_end || !chosen.is_empty() {
            skip.retain(|&id| !holds(&generation, id));
            chosen.push(generation.clone());
            if selectors.is_some() && skip.is_empty() {
                break;
            }
        }
        later = Some(generation);
    }
    match damage {
        Some(problem) if chosen.is_empty() => return Err(Failure::No(problem)),
        Some(problem) => warn(format_args!("aof-tools: {problem}")),
        None => {}
    }
    let destination = catalog.destination();
    let problem = match (until, before.filter(|_| chosen.is_empty()).or(skip.pop())) {
        (Some(at), _) if chosen.is_empty() => format!(
            "{at} cannot be reached. The newest backup is of {newest}, which you get without \
             --until, and `aof-tools backups {destination}` lists the times that are covered"
        ),
        (_, Some(id)) => format!(
            "no command before the chosen moment has the id {id}. `aof-tools cat {destination}` \
             lists those that are kept"
        ),
        _ if chosen.is_empty() => format!("the backups in {destination} have just been removed"),
        _ => return Ok(chosen.into_iter().rev().collect()),
    };
    Err(Failure::Unable(problem))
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
            let Err(Shortfall { failure, intact }) = pieces.fetch(file, &self.file, self.end)
            else {
                self.name(folder.join(&file.name), file.size);
                continue;
            };
            let (Failure::No(problem), false) =
                (&failure, file.is_base || (index, intact) == (0, None))
            else {
                return Err(failure);
            };
            let known = intact.map(|(_, until)| format!(" {until}")).unwrap_or(" TIME".into());
            if !may_end_early {
                return Err(Failure::No(format!(
                    "{problem}. What came before is had with --until{known}"
                )));
            }
            warn(format_args!("aof-tools: {problem}. Only what came before it can be reached"));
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

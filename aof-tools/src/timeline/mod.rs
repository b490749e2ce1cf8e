//! All that a log remembers: the generations in its archive, and then the live one.
//!
//! A generation is a base and the segments after it. [`Timeline::select`] turns selectors into the
//! base to start from and the commands to play.

mod entry;
mod feed;
mod follow;
mod outline;
mod position;
mod readings;
mod resolve;
mod resume;
mod segment;
mod select;
mod selected;
mod survey;
mod window;

use std::path::PathBuf;

use amber_aof::{Report, Source, Tail, Verdict, archive};
use amber_cli::{Answer, Failure, warn};
use amber_disk::{Access, Disk, DiskError};

use crate::Input;
use crate::input::read_manifest;
pub use entry::{CommandId, Entry};
pub(crate) use entry::{FileTag, time};
pub use feed::Player;
pub(crate) use feed::pass_over;
use feed::{Feed, Halt};
pub use follow::Follower;
pub(crate) use follow::{POLL, Step};
pub(crate) use outline::{ClockStep, Ending, GenerationTimes, Outline, Reach};
pub(crate) use readings::Clocks;
pub use resolve::Moment;
pub(crate) use resume::{After, open_with, out_of_reach};
pub use select::{Playback, Selectors};
pub use selected::{Selected, Skipped};
pub(crate) use window::Window;

pub struct Timeline<'a> {
    input: &'a Input,
    /// Oldest first, and never empty.
    generations: Vec<Generation<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Generation<'a> {
    disk: &'a dyn Disk,
    source: &'a Source,
    /// Its base is the data at the end of the generation before it.
    pub(crate) continues: bool,
}

/// One file of a generation.
struct Part {
    path: PathBuf,
    tag: FileTag,
    /// Its number, if it is a segment that a manifest lists.
    seq: Option<u64>,
}

impl<'a> Timeline<'a> {
    pub fn new(input: &'a Input) -> Result<Self, Failure> {
        let (disk, mut generations) = (input.disk(), Vec::<Generation>::new());
        for source in input.archived()?.iter().chain([input.source()]) {
            let continues = match generations.last().map(|earlier| earlier.source) {
                Some(earlier) => or_default_if_gone(archive::continues(disk, earlier, source))?,
                None => false,
            };
            generations.push(Generation { disk, source, continues });
        }
        Ok(Self { input, generations })
    }

    pub(crate) fn generations(&self) -> &[Generation<'a>] {
        &self.generations
    }

    /// Every manifest, base and segment.
    pub(crate) fn paths(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut paths = Vec::new();
        for generation in &self.generations {
            paths.push(generation.source.path().to_owned());
            paths.extend(generation.parts()?.into_iter().map(|part| part.path));
        }
        Ok(paths)
    }

    /// Plays all that is intact, and warns of gaps and damage. `begin` is told of each generation.
    /// The answer is no if there was damage. The report is that of the live log, if it was reached.
    pub(crate) fn read<P: Player>(
        &self,
        player: &mut P,
        mut begin: impl FnMut(&mut P, &Generation) -> Result<(), Failure>,
    ) -> Result<(Answer, Option<Report>), Failure> {
        let (mut answer, mut last) = (Answer::Yes, None::<Report>);
        for generation in &self.generations {
            begin(player, generation)?;
            if let Some(earlier) = last.as_ref().filter(|_| !generation.continues) {
                let end = earlier.files.iter().rev().find_map(|file| file.last_time_ms);
                let when = end.map(|end| format!(" after {}", time(end)));
                warn(format_args!("aof-tools: the history has a gap{}", when.unwrap_or_default()));
            }
            last = generation.walk(player)?;
            match last.as_ref().map(|report| &report.verdict) {
                None => break,
                Some(Verdict::Damaged(damage)) => {
                    warn(format_args!("aof-tools: {damage}. What follows it was not read"));
                    answer = Answer::No;
                }
                Some(_) => {}
            }
        }
        Ok((answer, last))
    }
}

impl Generation<'_> {
    /// Plays it up to its end or its first fault. There is no report if the player was done first.
    pub(crate) fn walk(&self, player: &mut impl Player) -> Result<Option<Report>, Failure> {
        match amber_aof::scan(self.disk, self.source, &mut Feed::new(player)) {
            Ok(report) => Ok(Some(report)),
            Err(Halt::Done) => Ok(None),
            Err(Halt::Failed(failure)) => Err(failure),
        }
    }

    /// For a player that is never done.
    pub(crate) fn walk_whole(&self, player: &mut impl Player) -> Result<Report, Failure> {
        Ok(self.walk(player)?.expect("the player reads to the end"))
    }

    /// Those of its files that are there.
    fn parts(&self) -> Result<Vec<Part>, DiskError> {
        let path = self.source.path();
        let listed = match (self.source, read_manifest(self.disk, self.source)) {
            (Source::File(_), _) => vec![(path.to_owned(), None)],
            (_, None) => Vec::new(),
            (_, Some(manifest)) => {
                let base = manifest.base.iter().map(|base| (&base.name, None));
                let segments = manifest.segments.iter().map(|file| (&file.name, Some(file.seq)));
                base.chain(segments).map(|(name, seq)| (path.with_file_name(name), seq)).collect()
            }
        };
        let mut parts = Vec::new();
        for (path, seq) in listed {
            if let Some(file) = or_default_if_gone(self.disk.open(&path, Access::Read).map(Some))? {
                parts.push(Part { tag: FileTag::of(Tail::new(file, 0)?.report()), path, seq });
            }
        }
        Ok(parts)
    }
}

/// A missing file is for the scan of its generation to report.
fn or_default_if_gone<T: Default>(result: Result<T, DiskError>) -> Result<T, DiskError> {
    match result {
        Err(error) if error.is_not_found() => Ok(T::default()),
        other => other,
    }
}

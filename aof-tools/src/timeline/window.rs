//! `--since` and `--until` of a listing: the commands between two places.

use std::collections::BTreeMap;

use amber_cli::Failure;
use amber_text::Time;

use super::position::{Cut, LogPosition};
use super::resolve::{Moment, Resolver};
use super::{Entry, FileTag, Timeline};

/// Where a time has several meanings, it is as wide as any of them.
#[derive(Default)]
pub(crate) struct Window {
    /// Each is `None` once it is passed, and if there is none.
    start: Option<Cut>,
    end: Option<Cut>,
    has_ended: bool,
    /// The generation that is being read, counted from 1.
    begun: usize,
    /// The generation of each file, and its number there. A follower tells neither.
    files: BTreeMap<FileTag, (usize, usize)>,
    is_following: bool,
    ambiguities: Vec<String>,
    /// Where the kept history begins, if that is after the start and there was more before it.
    pub(crate) late_beginning: Option<Time>,
}

impl Window {
    pub(crate) fn new(
        timeline: &Timeline<'_>,
        since: Option<Moment>,
        until: Option<Moment>,
    ) -> Result<Self, Failure> {
        let mut window = Self::default();
        if since.or(until).is_none() {
            return Ok(window);
        }
        let resolver = Resolver::new(timeline)?;
        for (index, generation) in timeline.generations.iter().enumerate() {
            let parts = generation.parts()?.into_iter().enumerate();
            window.files.extend(parts.map(|(file, part)| (part.tag, (index, file))));
        }
        let beginning = resolver.reach().0.first().map(|span| span.from);
        if since.is_some_and(|since| Some(since.time) < beginning) {
            let parts = timeline.generations[0].parts()?;
            let was_rewritten = parts.iter().find_map(|part| part.seq).is_some_and(|seq| seq > 1);
            window.late_beginning = beginning.filter(|_| was_rewritten);
        }
        let mut bounds = |moment: Moment, limit: Time| {
            let Some(bounds) = resolver.bounds(moment, limit)? else {
                let cut = Cut {
                    generation: 0,
                    start: LogPosition::default(),
                    limit,
                    end: LogPosition::NEVER,
                };
                return Ok::<_, Failure>((cut, cut));
            };
            window.ambiguities.extend(bounds.ambiguity);
            Ok((bounds.first, bounds.last))
        };
        let start = since.map(|since| bounds(since, Time(since.time.0.saturating_sub(1))));
        let end = until.map(|until| bounds(until, until.time));
        window.start = start.transpose()?.map(|(first, _)| first);
        window.end = end.transpose()?.map(|(_, last)| last);
        Ok(window)
    }

    /// Why it may hold too much.
    pub(crate) fn ambiguity(&self) -> Option<String> {
        (!self.ambiguities.is_empty()).then(|| self.ambiguities.join("\n"))
    }

    pub(crate) fn begin_generation(&mut self) {
        self.begun += 1;
    }

    /// From here on, commands come from a follower.
    pub(crate) fn begin_following(&mut self) {
        self.is_following = true;
    }

    /// Takes in the next command, and tells whether it is inside.
    pub(crate) fn holds(&mut self, entry: &Entry<'_>) -> bool {
        let (generation, file) = match self.files.get(&entry.id.file) {
            _ if !self.is_following => (Some(self.begun - 1), entry.place.file),
            Some(&(generation, file)) => (Some(generation), file),
            // It was begun since, and so comes after the files of every cut.
            None => (None, LogPosition::NEVER.file - 1),
        };
        let entry = Entry { place: LogPosition { file, ..entry.place }, ..*entry };
        let is_passed = |cut: &mut Cut| match generation {
            Some(generation) if generation != cut.generation => generation > cut.generation,
            _ => cut.precedes(&entry),
        };
        self.start.take_if(is_passed);
        self.has_ended |= self.end.take_if(is_passed).is_some();
        self.start.is_none() && !self.has_ended
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }
}

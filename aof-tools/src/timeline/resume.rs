//! Where a [`Follower`] begins: after a base, or after a command that was seen before.

use std::path::Path;
use std::thread;

use amber_aof::{Rdb, Source, Verdict};
use amber_cli::{Answer, Failure, warn};
use amber_disk::{DiskError, File};

use super::feed::is_rewritten;
use super::follow::{POLL, no_segment, still_archiving};
use super::{CommandId, Entry, FileTag, Follower, Generation, Part, Player, Timeline};
use crate::{Input, shown};

/// Opens a log whose history is to have `file`. A server that is archiving may have that on its
/// way, and is waited for if the caller `waits`.
pub(crate) fn open_with(path: &Path, file: FileTag, waits: bool) -> Result<Option<Input>, Failure> {
    let mut has_warned = false;
    loop {
        let input = Input::open(path)?;
        if Timeline::new(&input)?.generation_with(file)?.is_some() {
            return Ok(Some(input));
        } else if !input.is_archiving() {
            return Ok(None);
        } else if !waits {
            return Err(still_archiving(input.source()));
        } else if !std::mem::replace(&mut has_warned, true) {
            warn("aof-tools: waiting for the server to move a part of its log to the archive");
        }
        thread::sleep(POLL);
    }
}

impl<'a> Timeline<'a> {
    pub(crate) fn live(&self) -> Generation<'a> {
        *self.generations.last().expect("a timeline has its live generation")
    }

    /// The first file of the live log that records writes.
    pub(crate) fn first_live_file(&self) -> Result<FileTag, Failure> {
        self.live().first_followed_file()?.ok_or_else(|| no_segment(self.input))
    }

    fn generation_with(&self, file: FileTag) -> Result<Option<Generation<'a>>, DiskError> {
        for generation in self.generations.iter().rev() {
            if generation.followed_parts()?.iter().any(|part| part.tag == file) {
                return Ok(Some(*generation));
            }
        }
        Ok(None)
    }

    pub(crate) fn has(&self, file: FileTag) -> Result<bool, Failure> {
        Ok(self.generation_with(file)?.is_some())
    }

    /// Plays the base of the generation that has `file`. The follower has all after that base.
    pub(crate) fn play_base_before(
        &self,
        file: FileTag,
        player: &mut impl Player,
    ) -> Result<Follower, Failure> {
        let generation = self.generation_with(file)?.ok_or_else(|| no_segment(self.input))?;
        let (follower, mut before) = self.divide(&generation, player)?;
        match generation.walk(&mut before)?.map(|report| report.verdict) {
            Some(Verdict::Damaged(damage)) => Err(Failure::No(damage.to_string())),
            _ => Ok(follower),
        }
    }

    /// Like [`Self::read`], but it leaves the writes of the live log to a follower. There is none if
    /// damage comes before them.
    pub(crate) fn read_and_follow<P: Player>(
        &self,
        player: &mut P,
        mut begin: impl FnMut(&mut P) -> Result<(), Failure>,
    ) -> Result<(Answer, Option<Follower>), Failure> {
        let (follower, mut before) = self.divide(&self.live(), player)?;
        let (answer, live) = self.read(&mut before, |before, _| begin(before.player))?;
        let is_damaged = live.is_some_and(|live| matches!(live.verdict, Verdict::Damaged(_)));
        Ok((answer, (!is_damaged).then_some(follower)))
    }

    /// The follower comes first, as it holds the files that a rewrite may remove meanwhile.
    fn divide<'p, P>(
        &self,
        generation: &Generation<'_>,
        player: &'p mut P,
    ) -> Result<(Follower, Before<'p, P>), Failure> {
        let files = Vec::from_iter(generation.followed_parts()?.iter().map(|part| part.tag));
        let first = *files.first().ok_or_else(|| no_segment(self.input))?;
        Ok((Follower::of_secured(self.input, first)?, Before { player, files, is_done: false }))
    }
}

impl Generation<'_> {
    /// The files that record writes: all but a base that a rewrite has made.
    pub(super) fn followed_parts(&self) -> Result<Vec<Part>, DiskError> {
        let is_lone = matches!(self.source, Source::File(_));
        let mut parts = self.parts()?;
        parts.retain(|part| is_lone || part.seq.is_some() || !is_rewritten(&part.path));
        Ok(parts)
    }

    pub(super) fn first_followed_file(&self) -> Result<Option<FileTag>, DiskError> {
        Ok(self.followed_parts()?.first().map(|part| part.tag))
    }
}

/// Passes on what comes before the commands of some files.
struct Before<'p, P> {
    player: &'p mut P,
    files: Vec<FileTag>,
    is_done: bool,
}

impl<P: Player> Player for Before<'_, P> {
    const SHOWS_PROGRESS: bool = P::SHOWS_PROGRESS;

    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        self.player.base(file)
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        self.is_done = entries.first().is_some_and(|first| self.files.contains(&first.id.file));
        if self.is_done { Ok(()) } else { self.player.commands(entries) }
    }

    fn is_done(&self) -> bool {
        self.is_done || self.player.is_done()
    }
}

/// Passes on what comes after one command, which has to be in the first file that it is given.
pub(crate) struct After<P> {
    pub(crate) player: P,
    /// `None` once it has passed.
    sought: Option<CommandId>,
}

impl<P> After<P> {
    pub(crate) fn new(id: Option<CommandId>, player: P) -> Self {
        Self { player, sought: id }
    }

    pub(crate) fn require_found(&self) -> Result<(), Failure> {
        self.sought.map_or(Ok(()), |id| {
            Err(Failure::Unable(format!(
                "no command has the id {id}. It was mistyped, or this is an older copy of the log \
                 that it is from"
            )))
        })
    }
}

impl<P: Player> Player for After<P> {
    const SHOWS_PROGRESS: bool = P::SHOWS_PROGRESS;

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let Some(id) = self.sought else { return self.player.commands(entries) };
        match entries.iter().position(|entry| entry.id == id) {
            Some(index) => {
                self.sought = None;
                self.player.commands(&entries[index + 1..])
            }
            None if entries.iter().all(|entry| entry.id.file == id.file) => Ok(()),
            None => self.require_found(),
        }
    }

    fn is_done(&self) -> bool {
        self.player.is_done()
    }
}

pub(crate) fn out_of_reach(path: &Path, id: CommandId) -> String {
    format!(
        "the history of {} does not reach {id}: that part is no longer kept, or is of another log",
        shown(path)
    )
}

//! Runs a playback of a log, and leaves the data as of its moment: all of it, or some keys.

use amber_aof::{Kind, Rdb};
use amber_cli::Failure;
use amber_convert::{Loss, NameFilter};
use amber_disk::File;
use amber_text::Counted;

use super::target::loadable_copy;
use crate::data::printable;
use crate::divergence::run_diverged;
use crate::partial::{Action, Links, Scope, Write, load_base, trim};
use crate::{Data, Databases, Entry, Playback, Player, Selected};

/// So many failed commands are named.
const MAX_NAMED: usize = 10;

/// The commands that could not be run.
#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Failed {
    pub(crate) count: u64,
    pub(crate) first: Vec<String>,
}

impl Failed {
    pub(crate) fn add(&mut self, entry: &Entry<'_>, error: &str) {
        self.count += 1;
        if self.first.len() < MAX_NAMED {
            self.first.push(format!("{}: {error}", entry.brief()));
        }
    }

    pub(super) fn refusal(&self) -> Failure {
        let more = if self.count > self.first.len() as u64 { "\n  …" } else { "" };
        Failure::Unable(format!(
            "{} cannot be run, so nothing was written:\n  {}{more}\nTo leave out every such \
             command, pass --skip-failing",
            Counted(self.count, "command"),
            self.first.join("\n  ")
        ))
    }
}

pub(super) fn rewind(
    playback: &Playback,
    databases: Databases,
    drop: &[Loss],
) -> Result<(Data, Failed), Failure> {
    let mut rewind = Rewind::new(playback, databases, None);
    rewind.drop = drop.to_vec();
    playback.play(&mut rewind)?;
    Ok((rewind.data, rewind.failed))
}

/// Holds no more than the `wanted` keys and those that they were made from, and returns the first.
/// Nothing has expired in the result.
pub(crate) fn rewind_keys(
    playback: &Playback,
    databases: Databases,
    wanted: &Scope,
) -> Result<(Data, Failed), Failure> {
    let mut links = Links::default();
    playback.play(&mut links)?;
    let mut scope = wanted.clone();
    loop {
        links.add_sources(&mut scope)?;
        let mut rewind = Rewind::new(playback, databases, Some(&mut scope));
        rewind.commands_left = links.commands();
        playback.play(&mut rewind)?;
        let Rewind { mut data, failed, .. } = rewind;
        let missed = scope.take_missed();
        if !scope.add_names(missed) {
            data.retain(|db, name| wanted.contains(db, name));
            return Ok((data, failed));
        }
    }
}

struct Rewind<'a> {
    data: Data,
    databases: Databases,
    /// `None` for all keys.
    scope: Option<&'a mut Scope>,
    skipped: Option<(&'a Selected, &'a NameFilter)>,
    /// A running server may log more than the scope was chosen for.
    commands_left: usize,
    failed: Failed,
    drop: Vec<Loss>,
    has_diverged: bool,
}

impl<'a> Rewind<'a> {
    fn new(playback: &'a Playback, databases: Databases, scope: Option<&'a mut Scope>) -> Self {
        Self {
            data: Data::new(databases),
            databases,
            scope,
            skipped: playback.skipped_by_player(),
            commands_left: usize::MAX,
            failed: Failed::default(),
            drop: Vec::new(),
            has_diverged: false,
        }
    }

    fn run_all(&mut self, mut writes: &[&Entry<'_>]) {
        while let Err((place, error)) = self.data.run(writes.iter().map(|e| (e.db, e.args))) {
            self.failed.add(writes[place], &printable(&error));
            writes = &writes[place + 1..];
        }
    }

    fn run_one(&mut self, entry: &Entry<'_>, write: &Write<'_>) {
        if self.scope.as_ref().is_some_and(|scope| !scope.is_changed_by(write)) {
            return;
        }
        if let Some((_, keys)) = self.skipped.filter(|(selected, _)| selected.contains(entry.id)) {
            self.has_diverged = true;
            match (write.action, &write.keys[..]) {
                (Action::OnOneOfSeveral, [key]) if !keys.selects(key.db, key.name) => {}
                (Action::Flush(flushed), _) => {
                    return self.data.flush_except(flushed, |db, name| keys.selects(db, name));
                }
                _ => return,
            }
        }
        let outcome = match self.has_diverged {
            true => run_diverged(entry, write, &mut self.data, None),
            false => self.data.run_one(write.db, write.args),
        };
        if let Err(error) = outcome {
            self.failed.add(entry, &error);
        }
        if let Some(scope) = &mut self.scope {
            trim(&mut self.data, write, scope);
        }
    }
}

impl Player for Rewind<'_> {
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        if let Some(scope) = &mut self.scope {
            return load_base(file, &mut self.data, scope);
        }
        let Some((copy, len)) = loadable_copy(file, &self.drop)? else {
            return self.data.base(file);
        };
        Ok(match self.data.load(&copy).map_err(|obstacle| obstacle.into_failure(file.path()))? {
            Rdb::Read { .. } => Rdb::Read { len },
            damaged => damaged,
        })
    }

    fn skips(&mut self) {
        self.has_diverged = true;
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let entries = &entries[..entries.len().min(self.commands_left)];
        self.commands_left -= entries.len();
        if !self.has_diverged && self.scope.is_none() && self.skipped.is_none() {
            self.run_all(&Vec::from_iter(entries.iter().filter(|entry| entry.kind == Kind::Other)));
            return Ok(());
        }
        for entry in entries {
            if self.scope.is_some() {
                self.databases.require(entry)?;
            }
            Write::each_of(entry, |write| self.run_one(entry, write));
        }
        Ok(())
    }
}

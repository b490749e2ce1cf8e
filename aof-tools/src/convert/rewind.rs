//! Runs a selection of a log, and leaves the data as of its moment.

use amber_aof::{Kind, Rdb};
use amber_cli::Failure;
use amber_commands::logged;
use amber_convert::Loss;
use amber_disk::File;
use amber_text::Counted;

use super::target::loadable_copy;
use crate::data::{printable, surely_expired_before};
use crate::{Data, Databases, Entry, Playback, Player};

/// So many failed commands are named.
const MAX_NAMED: usize = 10;

/// The commands that could not be run.
#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Failed {
    pub(super) count: u64,
    pub(super) first: Vec<String>,
}

impl Failed {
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
    let mut rewind = Rewind {
        data: Data::new(databases),
        failed: Failed::default(),
        drop: drop.to_vec(),
        has_diverged: false,
    };
    playback.play(&mut rewind)?;
    Ok((rewind.data, rewind.failed))
}

struct Rewind {
    data: Data,
    failed: Failed,
    drop: Vec<Loss>,
    has_diverged: bool,
}

impl Rewind {
    fn run(&mut self, mut writes: &[&Entry<'_>]) {
        while let Err((place, error)) = self.data.run(writes.iter().map(|e| (e.db, e.args))) {
            self.failed.count += 1;
            if self.failed.first.len() < MAX_NAMED {
                self.failed.first.push(format!("{}: {}", writes[place].brief(), printable(&error)));
            }
            writes = &writes[place + 1..];
        }
    }

    fn expire_keys_of(&mut self, entry: &Entry<'_>) {
        let (store, db) = (self.data.store(), entry.db as usize);
        let limit = surely_expired_before(entry).filter(|_| db < store.databases());
        let Some(limit) = limit else { return };
        for key in logged::keys(entry.args) {
            let expiry = store.peek(db, key).and_then(|stored| stored.expiry());
            if expiry.is_some_and(|expiry| expiry < limit) {
                store.db(db, 0).remove(key);
            }
        }
    }
}

impl Player for Rewind {
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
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
        let writes: Vec<_> = entries.iter().filter(|entry| entry.kind == Kind::Other).collect();
        if !self.has_diverged {
            self.run(&writes);
            return Ok(());
        }
        for entry in writes {
            self.expire_keys_of(entry);
            self.run(&[entry]);
        }
        Ok(())
    }
}

//! The filters, `--rename-prefix` and `--to-db`, applied to a log's commands.

use std::borrow::Cow;
use std::collections::BTreeSet;

use amber_aof::{Kind, Rdb};
use amber_cli::Failure;
use amber_commands::logged;
use amber_convert::{KeyMap, NameFilter, SeriesLinks};
use amber_disk::File;
use amber_rdb::payload::Payload;

use super::expiries::Words;
use super::follow::databases_of;
use crate::{Entry, Playback, Player};

/// Which keys are sent, and where they go.
pub(super) struct Mapping {
    pub(super) names: NameFilter,
    pub(super) map: KeyMap,
}

impl Mapping {
    pub(super) fn is_active(&self) -> bool {
        self.names.is_active() || self.map.is_active()
    }

    /// Gives the player the commands as they are to be sent. It maps the base itself.
    pub(super) fn play(
        &self,
        playback: &Playback<'_>,
        player: &mut impl Player,
    ) -> Result<(), Failure> {
        match self.is_active() {
            true => playback.play(&mut Mapped { mapping: self, player }),
            false => playback.play(player),
        }
    }

    /// The commands to send for one of the log, or why there can be none.
    fn commands<'a>(&self, entry: &Entry<'a>) -> Result<Vec<Words<'a>>, &'static str> {
        let changes_names = self.names.tests_names() || self.map.renames_keys();
        let changes_databases = self.names.is_active() || self.map.only_db().is_some();
        let uses_other_db = databases_of(entry).any(|db| db != entry.db);
        let has_keys = logged::keys(entry.args).next().is_some();
        if !entry.is("FLUSHALL") && !databases_of(entry).any(|db| self.names.selects_db(db)) {
            Ok(Vec::new())
        } else if entry.is("FLUSHALL") || entry.is("FLUSHDB") {
            let is_of_one_db = entry.is("FLUSHDB") || self.map.only_db().is_some();
            match is_of_one_db && !changes_names {
                true => Ok(vec![vec![b"FLUSHDB".into()]]),
                false => Err("would also remove the server's other keys"),
            }
        } else if entry.is("SWAPDB") {
            Err("would also move the server's other keys")
        } else if entry.is("EVAL") || entry.is("EVALSHA") || has_key_pattern(entry) {
            match changes_names || !entry.is("SORT") {
                true => Err("may use keys that it does not name"),
                false => Ok(vec![self.renamed(entry.args)]),
            }
        } else if !has_keys {
            // A filter asks for keys, and for nothing else.
            Ok(Vec::from_iter((!self.names.is_active()).then(|| self.renamed(entry.args))))
        } else if uses_other_db && changes_databases && self.selects_any_name(entry) {
            Err("takes a key to another database")
        } else if self.map.renames_keys()
            && self.selects_any_name(entry)
            && restored_links(entry).are_any()
        {
            Err("has the names of other keys inside its value")
        } else {
            self.selected_parts(entry)
        }
    }

    fn selects_any_name(&self, entry: &Entry<'_>) -> bool {
        let is_selected = |key| databases_of(entry).any(|db| self.names.selects(db, key));
        logged::keys(entry.args).any(is_selected)
    }

    fn selected_parts<'a>(&self, entry: &Entry<'a>) -> Result<Vec<Words<'a>>, &'static str> {
        let is_selected = |key: &[u8]| self.names.selects(entry.db, key);
        if logged::keys(entry.args).all(is_selected) {
            return Ok(vec![self.renamed(entry.args)]);
        } else if !logged::written_keys(entry.args).any(is_selected) {
            return Ok(Vec::new());
        }
        let mut parts = logged::split(entry.args).ok_or("also uses a key that is not chosen")?;
        parts.retain(|part| logged::keys(part).all(is_selected));
        Ok(parts.iter().map(|part| self.renamed(part)).collect())
    }

    fn renamed<'a>(&self, args: &[&'a [u8]]) -> Words<'a> {
        // By their addresses, as a value may equal a key.
        let keys: BTreeSet<_> = logged::keys(args).map(<[u8]>::as_ptr).collect();
        let new = |&word: &&'a [u8]| match keys.contains(&word.as_ptr()) {
            true => self.map.name(word),
            false => word.into(),
        };
        let mut words: Words<'a> = args.iter().map(new).collect();
        if let Some(db) = self.map.only_db()
            && args[0].eq_ignore_ascii_case(b"COPY")
        {
            let numbers =
                words.iter_mut().skip(3).filter(|word| word.iter().all(u8::is_ascii_digit));
            numbers.for_each(|number| *number = db.to_string().into_bytes().into());
        }
        words
    }
}

pub(super) fn unmappable(entry: &Entry<'_>, problem: &str) -> Failure {
    Failure::Unable(format!(
        "nothing was sent, as {} {problem}. To send the data instead of the commands, run \
         `aof-tools convert` with these options, and then `rdb-tools replay`",
        entry.brief()
    ))
}

/// Those of the value in a `RESTORE`. The server says what is wrong with one that cannot be read.
pub(super) fn restored_links(entry: &Entry<'_>) -> SeriesLinks {
    let is_restore = entry.is("RESTORE") || entry.is("RESTORE-ASKING");
    let read = |payload| SeriesLinks::of(&mut Payload::verify(payload)?.value()?.read()?);
    match entry.args {
        [_, _, _, payload, ..] if is_restore => read(payload).unwrap_or_default(),
        _ => SeriesLinks::default(),
    }
}

fn has_key_pattern(entry: &Entry<'_>) -> bool {
    logged::key_prefixes(entry.args).next().is_some()
}

struct Mapped<'m, P> {
    mapping: &'m Mapping,
    player: &'m mut P,
}

impl<P: Player> Player for Mapped<'_, P> {
    const SHOWS_PROGRESS: bool = P::SHOWS_PROGRESS;

    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        self.player.base(file)
    }

    fn skips(&mut self) {
        self.player.skips();
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let mut commands = Vec::<(&Entry<'_>, Words<'_>)>::new();
        for entry in entries {
            let is_empty_transaction = entry.kind == Kind::Exec
                && commands.pop_if(|(last, _)| last.kind == Kind::Multi).is_some();
            if entry.kind == Kind::Other {
                let mapped = self.mapping.commands(entry).map_err(|why| unmappable(entry, why))?;
                commands.extend(mapped.into_iter().map(|words| (entry, words)));
            } else if !is_empty_transaction {
                commands.push((entry, vec![entry.args[0].into()]));
            }
        }
        let args = commands.iter().map(|(_, words)| Vec::from_iter(words.iter().map(Cow::as_ref)));
        let args = Vec::from_iter(args);
        let mapped = commands.iter().zip(&args).map(|((entry, _), args)| Entry {
            args,
            // The server need not have a database whose keys are left out.
            db: self.mapping.map.db(if entry.kind == Kind::Other { entry.db } else { 0 }),
            ..**entry
        });
        self.player.commands(&Vec::from_iter(mapped))
    }
}

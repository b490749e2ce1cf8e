//! Why a logged command cannot be run, and the way out.

use amber_aof::{Command, databases_needed};
use amber_commands::{ReplayError, logged};
use amber_rdb::support::{Remedy, Unsupported};

/// The refusal of a command that failed on a server with `available` databases.
#[cold]
pub(crate) fn of_failure(
    command: &Command<'_>,
    error: &ReplayError,
    available: usize,
) -> Unsupported {
    let is_unknown = matches!(error, ReplayError::Unknown(_));
    let for_databases = for_databases(command, available).filter(|_| !is_unknown);
    let remedy =
        if error.is_for_a_module() { Remedy::RewriteInRedis } else { Remedy::SkipCommands };
    for_databases.unwrap_or_else(|| Unsupported {
        offset: command.offset,
        problem: match purpose_of(command.args[0]).filter(|_| is_unknown) {
            Some(purpose) => format!("{}, which is for {purpose}", printable(error)),
            None => printable(error),
        },
        remedy,
        databases: available.try_into().unwrap_or(u32::MAX),
    })
}

/// What a command of Redis 8.12 or Valkey 9.2 does, if AmberKV has no place for that.
fn purpose_of(name: &[u8]) -> Option<&'static str> {
    Some(match &name.to_ascii_uppercase()[..] {
        b"SPEXPIREAT" | b"SPERSIST" | b"SADDEX" => "Redis's TTLs on the members of sets",
        b"BLESS" => "Redis's never-evict marks",
        b"BITCONVERT" | b"BITROAROP" => "Redis's Roaring bitmaps",
        b"PHSET" | b"PHMSET" | b"PHDEL" => "Valkey's path hashes",
        _ => return None,
    })
}

/// The refusal that can be foreseen without running the command.
pub(crate) fn foreseen(command: &Command<'_>, available: usize) -> Option<Unsupported> {
    match logged::check(command.db, command.args, available) {
        Ok(()) => for_databases(command, available),
        Err(error) => Some(of_failure(command, &error, available)),
    }
}

fn for_databases(command: &Command<'_>, available: usize) -> Option<Unsupported> {
    let databases = databases_needed(command).filter(|&needed| needed as usize > available)?;
    Some(Unsupported {
        offset: command.offset,
        problem: ReplayError::Database(databases - 1).to_string(),
        remedy: Remedy::MoreDatabases { available },
        databases,
    })
}

/// A command's error may quote its arguments.
pub fn printable(error: &ReplayError) -> String {
    error.to_string().replace(char::is_control, "?")
}

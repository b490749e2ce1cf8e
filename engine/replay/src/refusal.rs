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
        problem: printable(error),
        remedy,
        databases: available.try_into().unwrap_or(u32::MAX),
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

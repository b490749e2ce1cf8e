//! Runs an entry of a group's log on the engine that serves.

use amber_commands::{Engine, Host, ReplayError};

/// `content` is that of a committed entry. After an error the data may have a part of it.
pub fn apply_entry(
    engine: &mut Engine,
    content: &[u8],
    host: &mut dyn Host,
) -> Result<(), ReplayError> {
    let run = amber_aof::entry_commands(content).expect("it was checked before it was logged");
    engine.apply_entry(run.iter().map(|command| (command.db, command.args)), host)
}

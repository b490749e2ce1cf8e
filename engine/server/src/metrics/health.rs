//! Whether the server can take a write now, and keep it as it is configured to.

use amber_commands::{Error, PersistenceHost, Synced};

use crate::server::State;

pub(super) fn check(State { engine, host }: &mut State) -> Result<&'static str, Error> {
    // It answers `LOADING` until the data is in place.
    host.persistence.open()?;
    if let Some(refusal) = host.write_refusal() {
        return Err(refusal);
    }
    engine.core().replication_trouble(host)?;
    if engine.data().is_nested {
        return Err(Error::fixed("BUSY A script has run for longer than busy-reply-threshold"));
    }
    match host.synced() {
        Synced::UpTo(_) => Ok("OK"),
        Synced::LogIsOff => Ok("OK, with the log off"),
        Synced::Nothing => Err(Error::fixed("STARTING The log is on, and has no base yet")),
    }
}

/// For a load balancer that is to send clients only where they can write.
pub(super) fn check_leader(state: &mut State) -> Result<&'static str, Error> {
    let health = check(state)?;
    if state.engine.core().follows() {
        return Err(Error::fixed("READONLY This server follows another"));
    }
    Ok(health)
}

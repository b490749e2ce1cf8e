//! Takes the primary's snapshot in place of the data, which stays whole until that is verified.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use amber_commands::SnapshotMoves;
use amber_disk::{Draft, Mapping, RealDisk, mode};
use amber_resp::HistoryId;
use amber_resp::sync::Framing;

use super::link::past_signs_of_life;
use super::wire::{Attempt, Wire};
use crate::run::seed_thread;
use crate::server::State;

/// `INFO` learns of the progress after each so many bytes.
const PROGRESS_STEP: u64 = 1 << 20;
/// While the snapshot loads, the primary gets a line feed this often.
const KEEPALIVE: Duration = Duration::from_millis(500);

pub(super) fn receive(
    attempt: Attempt<'_>,
    input: &mut BufReader<Wire<'_>>,
    id: HistoryId,
    offset: u64,
) -> io::Result<()> {
    let folder = attempt.with_state(|State { engine, host }| {
        engine.link_syncing(0);
        host.config.layout.folder.clone()
    })?;
    let snapshot = download(attempt, input, &folder)?;
    tracing::info!("Loading the primary's snapshot of {} bytes", snapshot.len());
    let mut replacement = attempt.with_state(|State { engine, host }| {
        host.persistence.loaded().replacement(&engine.data())
    })?;
    let moves = SnapshotMoves::read(&snapshot);
    keeping_alive(input.get_mut(), || {
        replacement.load(&snapshot).map_err(|cause| failed("its snapshot is not taken", cause))?;
        drop(snapshot);
        replacement.write_base().map_err(|cause| failed("its snapshot cannot be stored", cause))?;
        keep_unlogged_data(attempt).map_err(|cause| {
            failed("the old data cannot be kept (with aof-history 0, it is not)", cause)
        })
    })?;
    attempt
        .with_state(|State { engine, host }| {
            let folder = host.persistence.loaded();
            let adopted = folder.adopt_snapshot(engine.data(), replacement, id, offset);
            adopted.map(|loaded| {
                engine.core().serve(loaded);
                engine.adopt_slot_moves(moves);
            })
        })?
        .map_err(|cause| failed("its snapshot cannot be stored", cause))?;
    tracing::info!("The primary's snapshot has replaced the data");
    Ok(())
}

fn failed(what: &str, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{what}: {cause}"))
}

/// The file has no name, so it cannot be left behind.
fn download(
    attempt: Attempt<'_>,
    input: &mut BufReader<Wire<'_>>,
    folder: &Path,
) -> io::Result<Mapping> {
    let unwritable = |error| failed(&format!("cannot write to {}", folder.display()), error);
    let mut file = tempfile::tempfile_in(folder).map_err(unwritable)?;
    let mut snapshot = past_signs_of_life(input, Framing::read)?.open(input);
    let (mut piece, mut received) = (Vec::new(), 0);
    while (&mut snapshot).take(PROGRESS_STEP).read_to_end(&mut piece)? > 0 {
        file.write_all(&piece).map_err(unwritable)?;
        received += piece.len() as u64;
        piece.clear();
        attempt.with_state(|state| state.engine.link_syncing(received))?;
    }
    Mapping::of(&file)
}

fn keeping_alive(
    wire: &mut Wire<'_>,
    work: impl FnOnce() -> io::Result<()> + Send,
) -> io::Result<()> {
    thread::scope(|scope| {
        let (done, outcome) = mpsc::channel();
        thread::Builder::new().name("loading".into()).spawn_scoped(scope, move || {
            seed_thread();
            done.send(work())
        })?;
        loop {
            match outcome.recv_timeout(KEEPALIVE) {
                // If the link has broken, the snapshot still serves to resume from.
                Err(RecvTimeoutError::Timeout) => drop(wire.write_all(b"\n").and(wire.flush())),
                outcome => return outcome.expect("a panic ends the process"),
            }
        }
    })
}

/// Data that is in a log goes to the history. Any other may have no copy, so it is given one.
fn keep_unlogged_data(attempt: Attempt<'_>) -> io::Result<()> {
    let begun = attempt.with_state(|State { engine, host }| {
        let (config, folder, data) = (&host.config, host.persistence.loaded(), engine.data());
        let is_empty = data.store.key_count() == 0;
        if is_empty || folder.is_logging() || config.persist.history.age.is_zero() {
            return Ok(None);
        }
        let path = config.layout.folder.join(format!("{}.before-sync", config.persist.dump_name));
        // Start-up removes what a crash leaves under such a name.
        let name = format!("temp-{:016x}.rdb", fastrand::u64(..));
        let draft = Draft::create(&RealDisk, &config.layout.folder.join(name), mode::PRIVATE_FILE)?;
        let file = draft.file().system_file().expect("it is on the real disk");
        let child = folder.fork_dump(data, None, false, file).map_err(io::Error::other)?;
        io::Result::Ok(Some((child, draft, path)))
    })??;
    let Some((child, draft, path)) = begun else { return Ok(()) };
    child.wait().map_err(io::Error::other)?;
    draft.replace(&path)?;
    tracing::info!("The data from before the sync is kept in {}", path.display());
    Ok(())
}

//! Makes snapshots for clients, one at a time. Those that wait together share a fork.
//!
//! The child writes into a pipe, so a full disk is no obstacle. Only for a client that has to be
//! told the length first does it write a file, which has no name.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::path::Path;

use amber_persist::fork::Child;
use amber_store::Offset;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use crate::info::random_id;
use crate::persistence::wait_for;
use crate::server::{Server, State};

const PIECE_SIZE: usize = 64 << 10;
/// The child goes at the pace of the slowest client, and this many pieces ahead.
const PIECES_AHEAD: usize = 16;

#[derive(Clone)]
pub(super) enum Piece {
    /// The snapshot is of the history with this id.
    Cut { id: String },
    /// What goes on the wire.
    Bytes(Bytes),
    /// The text of an error reply.
    Failed(String),
}

#[derive(Default)]
pub(crate) struct Transfers {
    /// With whether each can read a snapshot of unknown length.
    waiting: Mutex<Vec<(bool, mpsc::Sender<Piece>)>>,
    arrived: Notify,
}

impl Transfers {
    /// The snapshot is cut after this call. Its end is that of the channel.
    pub(super) fn join(&self, reads_mark: bool) -> mpsc::Receiver<Piece> {
        let (sender, pieces) = mpsc::channel(PIECES_AHEAD);
        self.waiting.lock().push((reads_mark, sender));
        self.arrived.notify_one();
        pieces
    }

    /// Those that can share the next snapshot.
    fn next_group(&self) -> Option<Group> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|(_, client)| !client.is_closed());
        let reads_mark = waiting.first()?.0;
        let alike = waiting.extract_if(.., |(other, _)| *other == reads_mark);
        Some(Group { reads_mark, clients: alike.map(|(_, client)| client).collect() })
    }
}

struct Group {
    reads_mark: bool,
    clients: Vec<mpsc::Sender<Piece>>,
}

struct Snapshot {
    child: Child,
    source: File,
    id: String,
    /// The end of the effects that it holds.
    cut: Offset,
}

pub(crate) async fn run_transfers(server: &'static Server) {
    let transfers = &server.shared.transfers;
    loop {
        let Some(mut group) = transfers.next_group() else {
            transfers.arrived.notified().await;
            continue;
        };
        let snapshot = server.with_state(|state| fork(state, group.reads_mark));
        // Nobody sees what a crash could take back.
        let secured = server.shared.gate.reach(snapshot.as_ref().map_or(0, |made| made.cut)).await;
        let send = move || {
            let sent = match (snapshot, secured) {
                (Ok(snapshot), Ok(())) => group.send_all(snapshot),
                (Ok(Snapshot { child, .. }), Err(failure)) => {
                    child.stopper().stop();
                    drop(wait_for(child));
                    Err(failure.to_string())
                }
                (Err(cause), _) => Err(cause),
            };
            match sent {
                Ok(()) => tracing::info!("A snapshot was sent"),
                Err(cause) => {
                    tracing::warn!("A snapshot could not be sent: {cause}");
                    group.send(Piece::Failed(format!("ERR no snapshot was made: {cause}"))).ok();
                }
            }
        };
        tokio::task::spawn_blocking(send).await.expect("a panic ends the process");
    }
}

fn fork(State { engine, host }: &mut State, reads_mark: bool) -> Result<Snapshot, String> {
    let (source, sink) = channel(reads_mark, &host.config.layout.folder)
        .map_err(|error| format!("there is nowhere to write it: {error}"))?;
    let folder = host.persistence.open().map_err(|error| error.to_string())?;
    let child = folder.fork_dump(engine.core(), &sink)?;
    tracing::info!("A snapshot for a client is being made by pid {}", child.id());
    Ok(Snapshot { child, source, id: host.vitals.run_id.clone(), cut: engine.effects().end() })
}

/// The end to read, and the end to write.
fn channel(is_pipe: bool, folder: &Path) -> io::Result<(File, File)> {
    if is_pipe {
        let (reader, writer) = io::pipe()?;
        return Ok((OwnedFd::from(reader).into(), OwnedFd::from(writer).into()));
    }
    let file = tempfile::tempfile_in(folder)?;
    Ok((file.try_clone()?, file))
}

impl Group {
    fn send_all(&mut self, Snapshot { child, mut source, id, .. }: Snapshot) -> Result<(), String> {
        let text = |text: String| Piece::Bytes(text.into());
        let announced = self.send(Piece::Cut { id });
        let sent = if self.reads_mark {
            let mark = random_id();
            let copied = announced
                .and_then(|()| self.send(text(format!("$EOF:{mark}\r\n"))))
                .and_then(|()| self.copy(&mut source));
            if copied.is_err() {
                child.stopper().stop();
            }
            let ended = wait_for(child);
            copied.map_err(|error| error.to_string()).and(ended)?;
            self.send(text(mark))
        } else {
            wait_for(child)?;
            let size = source.rewind().and_then(|()| source.metadata()).map(|file| file.len());
            size.and_then(|size| self.send(text(format!("${size}\r\n"))))
                .and_then(|()| self.copy(&mut source))
        };
        sent.map_err(|error| error.to_string())
    }

    fn copy(&mut self, source: &mut File) -> io::Result<()> {
        loop {
            let mut piece = Vec::with_capacity(PIECE_SIZE);
            if source.take(PIECE_SIZE as u64).read_to_end(&mut piece)? == 0 {
                return Ok(());
            }
            self.send(Piece::Bytes(piece.into()))?;
        }
    }

    /// Fails once no client is left.
    fn send(&mut self, piece: Piece) -> io::Result<()> {
        self.clients.retain(|client| client.blocking_send(piece.clone()).is_ok());
        if self.clients.is_empty() { Err(io::Error::other("its client has gone")) } else { Ok(()) }
    }
}

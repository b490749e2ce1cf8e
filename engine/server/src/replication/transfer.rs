//! Makes snapshots for clients, one at a time. Those that wait together share a fork.
//!
//! The child writes into a pipe, so a full disk is no obstacle. Only for a client that has to be
//! told the length first does it write a file, which has no name.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use amber_commands::{ClientId, Handshake};
use amber_persist::fork::Child;
use amber_rdb::Version;
use amber_resp::{EffectOffset, Position};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use crate::info::random_id;
use crate::server::{Server, State};

const PIECE_SIZE: usize = 64 << 10;
/// The child goes at the pace of the slowest client, and this many pieces ahead.
const PIECES_AHEAD: usize = 16;

#[derive(Clone)]
pub(super) enum Piece {
    Cut(Position),
    /// What goes on the wire.
    Bytes(Bytes),
    End {
        has_mark: bool,
    },
    /// The text of an error reply.
    Failed(String),
}

#[derive(Default)]
pub(crate) struct Transfers {
    waiting: Mutex<Vec<Request>>,
    arrived: Notify,
}

struct Request {
    client: ClientId,
    handshake: Handshake,
    /// Until then it waits for others.
    due: Instant,
    pieces: mpsc::Sender<Piece>,
}

/// What clients must agree on to share a snapshot.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SnapshotFormat {
    has_mark: bool,
    /// In place of `rdb-version`.
    version: Option<Version>,
    is_for_member: bool,
}

struct Group {
    format: SnapshotFormat,
    clients: Vec<mpsc::Sender<Piece>>,
}

struct Snapshot {
    child: Child,
    source: File,
    position: Position,
    /// The end of the effects that it holds.
    cut: EffectOffset,
}

impl Transfers {
    /// The snapshot is cut after this call.
    pub(super) fn join(
        &self,
        server: &Server,
        client: ClientId,
        handshake: Handshake,
    ) -> mpsc::Receiver<Piece> {
        let delay =
            server.with_state_even_if_busy(|state| state.host.config.link.gathering_seconds);
        let is_replica = handshake.expects_answer && !handshake.wants_only_snapshot;
        let due = Instant::now() + Duration::from_secs(if is_replica { delay } else { 0 });
        let (pieces, receiver) = mpsc::channel(PIECES_AHEAD);
        self.waiting.lock().push(Request { client, handshake, due, pieces });
        self.arrived.notify_one();
        receiver
    }

    async fn until_due(&self) {
        loop {
            let due = self.waiting.lock().iter().map(|request| request.due).min();
            match due {
                Some(due) if timeout_at(due, self.arrived.notified()).await.is_err() => return,
                Some(due) if due <= Instant::now() => return,
                Some(_) => {}
                None => self.arrived.notified().await,
            }
        }
    }

    /// Forks for a client that is due, and all that can share its snapshot.
    fn begin(&self, state: &mut State) -> Option<(Group, Result<Snapshot, String>)> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|request| !request.pieces.is_closed());
        // The data may have outgrown a replica while it waited.
        let mut formats = HashMap::new();
        waiting.retain(|request| match format_for(request, state) {
            Ok(format) => {
                formats.insert(request.client, format);
                true
            }
            Err(refusal) => {
                // Its channel is empty, and a client that has gone needs to be told nothing.
                request.pieces.try_send(Piece::Failed(refusal.to_string())).ok();
                false
            }
        });
        let first = waiting.iter().find(|request| request.due <= Instant::now())?;
        let format = formats[&first.client];
        let alike = waiting.extract_if(.., |request| formats[&request.client] == format);
        let (ids, clients): (Vec<_>, _) =
            alike.map(|request| (request.client, request.pieces)).unzip();
        Some((Group { format, clients }, fork(state, format, &ids)))
    }
}

fn format_for(
    &Request { client, handshake, .. }: &Request,
    State { engine, host }: &mut State,
) -> Result<SnapshotFormat, amber_commands::Error> {
    let is_diskless = host.config.link.is_diskless || handshake.wants_only_snapshot;
    Ok(SnapshotFormat {
        has_mark: handshake.reads_mark && is_diskless,
        version: engine.choose_snapshot_for(client)?,
        is_for_member: handshake.is_member,
    })
}

pub(super) async fn run(server: &'static Server) {
    let transfers = &server.shared.transfers;
    loop {
        transfers.until_due().await;
        let Some((mut group, snapshot)) = server.with_state(|state| transfers.begin(state)) else {
            continue;
        };
        // Nobody sees what a crash could take back.
        let secured = server
            .shared
            .gate
            .reach(snapshot.as_ref().map_or(EffectOffset::START, |made| made.cut))
            .await;
        let send = move || {
            let sent = match (snapshot, secured) {
                (Ok(snapshot), Ok(())) => group.send_all(snapshot),
                (Ok(Snapshot { child, .. }), Err(failure)) => {
                    child.stopper().stop();
                    drop(child.wait());
                    Err(failure.to_string())
                }
                (Err(cause), _) => Err(cause),
            };
            let last = match sent {
                Ok(()) => {
                    tracing::info!("A snapshot was sent");
                    Piece::End { has_mark: group.format.has_mark }
                }
                Err(cause) => {
                    tracing::warn!("A snapshot could not be sent: {cause}");
                    Piece::Failed(format!("ERR no snapshot was made: {cause}"))
                }
            };
            // A client that has gone needs to be told nothing.
            group.send(last).ok();
        };
        tokio::task::spawn_blocking(send).await.expect("a panic ends the process");
    }
}

fn fork(
    state: &mut State,
    format: SnapshotFormat,
    clients: &[ClientId],
) -> Result<Snapshot, String> {
    let State { engine, host } = state;
    let (source, sink) = channel(format.has_mark, &host.config.layout.folder)
        .map_err(|error| format!("there is nowhere to write it: {error}"))?;
    let folder = host.persistence.open().map_err(|error| error.to_string())?;
    let child = folder
        .fork_dump(engine.data(), format.version, format.is_for_member, &sink)
        .map_err(|error| error.to_string())?;
    tracing::info!("A snapshot for {} clients is being made by pid {}", clients.len(), child.id());
    let position = engine.begin_snapshot_for(clients);
    Ok(Snapshot { child, source, position, cut: engine.effects().end() })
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
    fn send_all(&mut self, snapshot: Snapshot) -> Result<(), String> {
        let Snapshot { child, mut source, position, .. } = snapshot;
        let text = |text: String| Piece::Bytes(text.into());
        let announced = self.send(Piece::Cut(position));
        let sent = if self.format.has_mark {
            let mark = random_id();
            let copied = announced
                .and_then(|()| self.send(text(format!("$EOF:{mark}\r\n"))))
                .and_then(|()| self.copy(&mut source));
            if copied.is_err() {
                child.stopper().stop();
            }
            let ended = child.wait().map_err(|error| error.to_string());
            copied.map_err(|error| error.to_string()).and(ended)?;
            self.send(text(mark))
        } else {
            child.wait().map_err(|error| error.to_string())?;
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

//! Other data for a group's member, one step at a time. It stands in for `server/src/group/loads.rs`
//! and for the leader's `server/src/replication/transfer.rs`, and makes the same calls.

use amber_aof::MemberLog;
use amber_commands::group::MEMBER_PROTOCOL;
use amber_commands::{ClientId, History, Output, Status};
use amber_group::{SNAPSHOT_FIELD, SnapshotPoint};
use amber_persist::{Expired, Loader, LogReload, StagedBase};
use amber_replay::Replayer;
use amber_resp::EffectOffset;

use crate::{Server, loaded};

/// A member's own log, loaded on the side.
pub struct Reload {
    staged: Box<Replayer>,
    log: Result<MemberLog, String>,
}

impl Reload {
    pub fn run(reload: LogReload, server: &mut Server) -> Self {
        let mut staged = Box::new(server.replayer());
        let log = reload.run(&mut *staged).map_err(|refusal| refusal.to_string());
        let log = log.and_then(|log| log.ok_or("it is no longer a member's".into()));
        Self { staged, log }
    }

    /// Tells whether the member goes on with it.
    pub fn finish(self, server: &mut Server) -> bool {
        let Self { mut staged, log } = self;
        staged.offer_identity(server.engine.data().identity());
        let folder = &mut server.host.folder;
        let is_resumed =
            folder.with_member(|member, keeper, now| member.finish_reload(log, keeper, now));
        if is_resumed {
            server.hold(|engine, _| engine.core().serve(loaded(*staged, History::Unknown)));
        }
        server.note_load();
        is_resumed
    }
}

/// The way of a leader's snapshot to a member.
pub struct Fetch(Stage);

enum Stage {
    Due,
    Forked { client: ClientId, snapshot: Vec<u8>, cut: EffectOffset },
    Downloaded(Vec<u8>),
    Staged { staged: Box<Replayer>, base: StagedBase, point: SnapshotPoint },
    Installed,
}

impl Default for Fetch {
    fn default() -> Self {
        Self(Stage::Due)
    }
}

impl Fetch {
    pub fn downloaded(snapshot: Vec<u8>) -> Self {
        Self(Stage::Downloaded(snapshot))
    }

    /// Its next step replaces the member's log.
    pub fn is_staged(&self) -> bool {
        matches!(self.0, Stage::Staged { .. })
    }

    pub fn is_installed(&self) -> bool {
        matches!(self.0, Stage::Installed)
    }

    /// `source` is `None` if it cannot be reached, or has restarted. Returns `None` once the fetch
    /// has come to nothing, which the member has then been told.
    pub fn step(self, server: &mut Server, source: Option<&mut Server>) -> Option<Self> {
        let next = match (self.0, source) {
            (Stage::Installed, _) => Ok(Stage::Installed),
            (Stage::Staged { staged, base, point }, _) => {
                return install(server, *staged, base, &point).then_some(Self(Stage::Installed));
            }
            (Stage::Downloaded(snapshot), _) => stage(server, &snapshot),
            (_, None) => Err("it does not answer"),
            (Stage::Due, Some(source)) => fork(source),
            (Stage::Forked { client, snapshot, cut }, Some(source)) => {
                download(source, client, snapshot, cut)
            }
        };
        if let Err(cause) = next {
            server.host.folder.with_member(|member, _, now| member.fail_fetch(cause, now));
        }
        next.ok().map(Self)
    }
}

fn fork(source: &mut Server) -> Result<Stage, &'static str> {
    let client = source.connect();
    let options = format!("REPLCONF capa eof capa {MEMBER_PROTOCOL} rdb-only 1");
    source.send(client, &[&options, "PSYNC ? -1"]);
    if source.engine.collect(client, &mut Output::default()).wants_snapshot.is_none() {
        source.engine.disconnect(client);
        return Err("it refuses PSYNC");
    }
    Ok(source.hold(|engine, host| {
        let point = host.folder.with(engine.data()).snapshot_point();
        let field = point.map(|point| (SNAPSHOT_FIELD, point.to_string()));
        let (data, mut snapshot) = (engine.data(), Vec::new());
        let sink = &mut snapshot;
        amber_replay::write_snapshot_with_progress(&data, None, None, field, sink, &mut |_| {})
            .expect("a vector takes any number of bytes");
        engine.begin_snapshot_for(&[client]);
        Stage::Forked { client, snapshot, cut: engine.effects().end() }
    }))
}

fn download(
    source: &mut Server,
    client: ClientId,
    snapshot: Vec<u8>,
    cut: EffectOffset,
) -> Result<Stage, &'static str> {
    let is_killed = source.engine.collect(client, &mut Output::default()).status == Status::Killed;
    if !is_killed && source.secured() < cut {
        return Ok(Stage::Forked { client, snapshot, cut });
    }
    source.engine.disconnect(client);
    if is_killed { Err("it has closed the connection") } else { Ok(Stage::Downloaded(snapshot)) }
}

fn stage(server: &mut Server, snapshot: &[u8]) -> Result<Stage, &'static str> {
    let header = amber_replay::header_of(snapshot);
    let point = header.get(SNAPSHOT_FIELD.as_bytes()).and_then(|text| SnapshotPoint::parse(text));
    let point = point.ok_or("it no longer leads")?;
    let mut staged = Box::new(server.replayer());
    staged.set_for_replica(true);
    staged.load_snapshot(snapshot, Expired::Keep).expect("the snapshot loads");
    let folder = &mut server.host.folder;
    let base = StagedBase::order(&mut folder.keeper, folder.now).expect("a member's log is on");
    if base.write(&mut *staged).is_err() {
        base.hand_in(&mut folder.keeper, folder.now);
        return Err("the snapshot cannot be stored");
    }
    Ok(Stage::Staged { staged, base, point })
}

fn install(
    server: &mut Server,
    mut staged: Replayer,
    base: StagedBase,
    point: &SnapshotPoint,
) -> bool {
    let is_installed = server.hold(|engine, host| {
        let runtime = &mut host.folder.with(engine.data());
        let is_installed =
            amber_group::install_snapshot(runtime, &mut host.policy, &mut staged, base, point);
        if is_installed {
            engine.core().serve(loaded(staged, History::Unknown));
        }
        is_installed
    });
    server.note_load();
    is_installed
}

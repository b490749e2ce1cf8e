//! A replica's connection to its primary, one step at a time. It stands in for the threads and
//! sockets of `server/src/replication`, and makes the same calls.

use amber_commands::{
    ClientId, Endpoints, History, Output, PROVENANCE_OPTION, Provenance, Splitter, Status,
};
use amber_persist::{Expired, Loader, Reloaded, StagedBase};
use amber_replay::Replayer;
use amber_resp::client::Value;
use amber_resp::sync::Answer;
use amber_resp::{EffectOffset, Position};
use amber_simulated::{Server, loaded};

/// Why a link has ended.
pub(crate) type Ended = &'static str;

pub(crate) struct Link {
    pub(crate) primary: usize,
    pub(crate) primary_life: u64,
    /// The replica's count of those when the link began.
    primary_changes: u64,
    /// The primary's client for it, and what that has yet to be sent.
    client: ClientId,
    output: Output,
    stage: Stage,
}

enum Stage {
    Connected,
    Met,
    Asked,
    Forked { snapshot: Vec<u8>, position: Position, cut: EffectOffset },
    Loaded { staged: Box<Replayer>, base: Option<StagedBase>, position: Position },
    Streaming(Stream),
}

struct Stream {
    /// The replica's client for the primary.
    client: ClientId,
    in_flight: Vec<u8>,
    spoiled_name: Option<&'static [u8; 6]>,
    input: Vec<u8>,
    splitter: Splitter,
    /// The log's end and the feed's offset after each piece, until it is acknowledged.
    unacknowledged: Vec<(EffectOffset, u64)>,
}

/// What a step has done to the replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Nothing,
    Asked,
    Resumed,
    Adopted,
    Applied,
    Halted,
}

impl Link {
    pub(crate) fn connect(replica: &Server, port: u16, primary: (usize, u64, &mut Server)) -> Self {
        let (machine, primary_life, server) = primary;
        let client = server.connect();
        let facts = format!("REPLCONF listening-port {port} capa amberkv capa amber-identity");
        server.send(client, &[&facts]);
        server.engine.collect(client, &mut Output::default());
        Self {
            primary: machine,
            primary_life,
            primary_changes: replica.host.primary_changes,
            client,
            output: Output::default(),
            stage: Stage::Connected,
        }
    }

    pub(crate) fn is_superseded(&self, replica: &Server) -> bool {
        self.primary_changes != replica.host.primary_changes
    }

    /// Whether both ends take it for a stream that is up.
    pub(crate) fn is_streaming(&mut self, primary: &mut Server) -> bool {
        matches!(self.stage, Stage::Streaming(_)) && self.collect(primary).is_ok()
    }

    /// The digest of the snapshot that the next step puts in place.
    pub(crate) fn about_to_adopt(&mut self) -> Option<u128> {
        let Stage::Loaded { staged, .. } = &mut self.stage else { return None };
        Some(staged.store().digest(0))
    }

    /// Has an `APPEND` arrive as a command of the same length that cannot be applied.
    pub(crate) fn spoil(&mut self, name: &'static [u8; 6]) {
        if let Stage::Streaming(stream) = &mut self.stage {
            stream.spoiled_name = Some(name);
        }
    }

    /// `primary` is `None` once that process has ended. What it had sent still arrives.
    pub(crate) fn step(
        &mut self,
        replica: &mut Server,
        mut primary: Option<&mut Server>,
    ) -> Result<Progress, Ended> {
        if replica.is_stuck() {
            return Err("the log here is stuck");
        }
        let wants_snapshot = primary.as_deref_mut().map(|primary| self.collect(primary));
        let primary = primary.filter(|_| matches!(wants_snapshot, Some(Ok(_))));
        match (&self.stage, primary) {
            (Stage::Loaded { .. }, _) => self.adopt(replica),
            (Stage::Streaming(_), primary) => self.stream(replica, primary),
            (_, None) => Err("the primary has gone"),
            (Stage::Connected, Some(primary)) => self.meet(replica, primary),
            (Stage::Met, Some(primary)) => Ok(self.ask(replica, primary)),
            (Stage::Asked, Some(primary)) if wants_snapshot == Some(Ok(true)) => {
                Ok(self.fork(primary))
            }
            (Stage::Asked, Some(primary)) => self.read_answer(replica, primary),
            (Stage::Forked { .. }, Some(primary)) => self.load(replica, primary),
        }
    }

    /// Either end may be left to find out by itself.
    pub(crate) fn close(
        self,
        replica: Option<&mut Server>,
        primary: Option<&mut Server>,
        cause: Ended,
    ) {
        if let Some(primary) = primary {
            primary.engine.disconnect(self.client);
        }
        let Some(replica) = replica else { return };
        let is_current = !self.is_superseded(replica);
        replica.hold(|engine, host| {
            match self.stage {
                Stage::Streaming(stream) => _ = engine.disconnect(stream.client),
                Stage::Loaded { base: Some(base), .. } => {
                    base.hand_in(&mut host.folder.keeper, host.folder.now)
                }
                _ => {}
            }
            if is_current {
                host.policy.defer();
                engine.link_down(cause.into(), host);
            }
        });
    }

    /// Tells whether the primary owes a snapshot.
    fn collect(&mut self, primary: &mut Server) -> Result<bool, Ended> {
        let state = primary.engine.collect(self.client, &mut self.output);
        match state.status {
            Status::Killed | Status::Closing => Err("the primary has closed the link"),
            _ => Ok(state.wants_snapshot.is_some()),
        }
    }

    fn meet(&mut self, replica: &mut Server, primary: &mut Server) -> Result<Progress, Ended> {
        self.stage = Stage::Met;
        if replica.engine.resume_point().is_failover {
            return Ok(Progress::Nothing);
        }
        primary.send(self.client, &[&format!("REPLCONF {PROVENANCE_OPTION} ?")]);
        self.collect(primary)?;
        let reply = Value::read(&mut std::mem::take(&mut self.output).sendable(EffectOffset::MAX));
        let Ok(Value::Bulk(text)) = reply else {
            return Err("the primary cannot tell of its data");
        };
        let provenance = Provenance::parse(&text.to_string()).expect("it is well formed");
        let met = replica.hold(|engine, host| {
            host.policy.defer();
            engine.link_meets(&provenance, host.folder.now.uptime)
        });
        met.map(|()| Progress::Nothing).map_err(|_| "the primary has lost the data set")
    }

    fn ask(&mut self, replica: &mut Server, primary: &mut Server) -> Progress {
        let resume = replica.engine.resume_point();
        let held =
            resume.held.map_or("? -1".into(), |(id, offset)| format!("{id} {}", offset.0 + 1));
        let option = if resume.is_failover { " FAILOVER" } else { "" };
        primary.send(self.client, &[&format!("PSYNC {held}{option}")]);
        self.stage = Stage::Asked;
        Progress::Asked
    }

    fn read_answer(
        &mut self,
        replica: &mut Server,
        primary: &mut Server,
    ) -> Result<Progress, Ended> {
        let sendable = self.output.sendable(primary.secured());
        let mut rest = sendable;
        let Ok(Some(answer)) = Answer::read(&mut rest) else { return Ok(Progress::Nothing) };
        let read = sendable.len() - rest.len();
        self.output.mark_sent(read);
        let Answer::Continue { id, identity } = answer else { return Err("the primary refuses") };
        let continues = replica.hold(|engine, host| {
            host.policy.defer();
            engine.link_continues(id, identity)
        });
        if !continues {
            return Err("there is nothing to resume");
        }
        self.come_up(replica);
        Ok(Progress::Resumed)
    }

    fn fork(&mut self, primary: &mut Server) -> Progress {
        self.stage = primary.hold(|engine, _| {
            let mut snapshot = Vec::new();
            amber_replay::write_snapshot(&engine.data(), None, None, &mut snapshot).unwrap();
            let position = engine.begin_snapshot_for(&[self.client]);
            Stage::Forked { snapshot, position, cut: engine.effects().end() }
        });
        Progress::Nothing
    }

    fn load(&mut self, replica: &mut Server, primary: &mut Server) -> Result<Progress, Ended> {
        let Stage::Forked { snapshot, position, cut } = &self.stage else { unreachable!() };
        if primary.secured() < *cut {
            return if primary.is_stuck() {
                Err("the primary's log is stuck")
            } else {
                Ok(Progress::Nothing)
            };
        }
        primary.engine.snapshot_sent(self.client, false, primary.host.folder.now.uptime);
        replica.hold(|engine, _| engine.link_syncing(0));
        let mut staged = Box::new(replica.replayer());
        staged.load_snapshot(snapshot, Expired::Keep).expect("the snapshot loads");
        let folder = &mut replica.host.folder;
        let base = StagedBase::order(&mut folder.keeper, folder.now);
        let written = base.as_ref().map_or(Ok(()), |base| base.write(&mut *staged));
        self.stage = Stage::Loaded { staged, base, position: *position };
        written.map(|()| Progress::Nothing).map_err(|_| "the snapshot cannot be stored")
    }

    fn adopt(&mut self, replica: &mut Server) -> Result<Progress, Ended> {
        let stage = std::mem::replace(&mut self.stage, Stage::Asked);
        let Stage::Loaded { mut staged, base, position } = stage else { unreachable!() };
        replica.hold(|engine, host| {
            let adopted =
                host.policy.adopt_snapshot(&mut host.folder.with(engine.data()), &mut staged, base);
            adopted.map_err(|_| "the snapshot cannot be stored")?;
            engine.core().serve(loaded(*staged, History::At(position)));
            Ok::<_, Ended>(())
        })?;
        self.come_up(replica);
        Ok(Progress::Adopted)
    }

    fn come_up(&mut self, replica: &mut Server) {
        let client = replica.hold(|engine, host| {
            host.policy.defer();
            engine.link_up(Endpoints::default(), Box::new(|| {}), host.folder.now.uptime)
        });
        self.stage = Stage::Streaming(Stream {
            client,
            in_flight: Vec::new(),
            spoiled_name: None,
            input: Vec::new(),
            splitter: Splitter::default(),
            unacknowledged: Vec::new(),
        });
    }

    /// Some of the bytes in flight arrive, and then the primary sends more.
    fn stream(
        &mut self,
        replica: &mut Server,
        primary: Option<&mut Server>,
    ) -> Result<Progress, Ended> {
        let Stage::Streaming(stream) = &mut self.stage else { unreachable!() };
        let progress = stream.receive(replica)?;
        let Some(primary) = primary else {
            let is_over = stream.in_flight.is_empty() && progress == Progress::Nothing;
            return if is_over { Err("the primary has gone") } else { Ok(progress) };
        };
        let secured = stream.unacknowledged.partition_point(|&(end, _)| end <= replica.secured());
        if let Some((_, offset)) = stream.unacknowledged.drain(..secured).next_back() {
            primary.send(self.client, &[&format!("REPLCONF ACK {offset}")]);
        }
        let sendable = self.output.sendable(primary.secured());
        stream.in_flight.extend(sendable);
        let sent = sendable.len();
        self.output.mark_sent(sent);
        Ok(progress)
    }
}

impl Stream {
    fn receive(&mut self, replica: &mut Server) -> Result<Progress, Ended> {
        if let Some(start) = self.in_flight.windows(6).rposition(|word| word == b"APPEND")
            && let Some(name) = self.spoiled_name.take()
        {
            self.in_flight[start..start + 6].copy_from_slice(name);
        }
        let all = self.in_flight.len();
        let arrived = if fastrand::bool() { all } else { fastrand::usize(..=all) };
        self.input.extend(self.in_flight.drain(..arrived));
        let whole = self.splitter.whole_len(&self.input).expect("the stream is well formed");
        let piece: Vec<_> = self.input.drain(..whole).collect();
        if replica.engine.collect(self.client, &mut Output::default()).status == Status::Killed {
            return Err("the link was closed from this end");
        }
        let Some(applied) = replica.hold(|engine, host| engine.apply(self.client, &piece, host))
        else {
            mend_after_halt(replica);
            return Ok(Progress::Halted);
        };
        self.unacknowledged.push((applied.log_end, applied.offset.0));
        Ok(if piece.is_empty() { Progress::Nothing } else { Progress::Applied })
    }
}

fn mend_after_halt(replica: &mut Server) {
    let mut staged = replica.replayer();
    replica.hold(|engine, host| {
        let mended = host.policy.mend_after_halt(&mut host.folder.with(engine.data()), &mut staged);
        if mended == Some(Reloaded::SameData) {
            engine.core().serve(loaded(staged, History::Continues));
        }
    });
}

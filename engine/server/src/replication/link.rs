//! Connects to the primary and asks for its stream, again and again.

use std::convert::Infallible;
use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use amber_cluster::Flags;
use amber_commands::{Address, PROVENANCE_OPTION, Provenance, Resume, Unfit};
use amber_resp::HistoryId;
use amber_resp::client::{Client, Value};
use amber_resp::sync::{Answer, IDENTITY_CAPABILITY};
use bstr::ByteSlice;
use tokio::runtime::Handle;

use super::wire::{Attempt, Wire};
use super::{full_sync, stream};
use crate::config::Config;
use crate::dial::dial;
use crate::listen::tls;
use crate::server::{Server, State, uptime};

/// From the beginning of one attempt to that of the next.
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Each snapshot that comes to nothing doubles that, up to so many times: it costs a fork.
const MAX_DOUBLINGS: u32 = 6;
/// Valkey sends its own format, which field TTLs need, only to a replica of this version.
const VALKEY_VERSION: &str = "9.1.0";

pub(super) fn keep_following(server: &'static Server, runtime: &Handle) -> ! {
    let mut wasted_snapshots = 0;
    loop {
        let (attempt, wanted) = server.with_state(|State { engine, host }| {
            let number = *server.shared.primary_changes.borrow();
            let seconds = host.config.engine.replication.timeout_seconds;
            let max_silence = Duration::from_secs(seconds as u64);
            let wanted = engine.begin_link().map(|primary| (primary, host.config.clone()));
            (Attempt { server, runtime, number, max_silence }, wanted)
        });
        let began = Instant::now();
        let is_current = if let Some((primary, config)) = wanted {
            let Err(error) = follow(attempt, &primary, &config, &mut wasted_snapshots);
            let pause = RETRY_AFTER * (1 << wasted_snapshots.min(MAX_DOUBLINGS));
            let rest = async {
                tokio::time::sleep(pause.saturating_sub(began.elapsed())).await;
                Ok(())
            };
            attempt
                .with_state(|State { engine, host }| {
                    host.persistence.note_news();
                    engine.link_down(error.to_string(), host);
                })
                .and_then(|()| attempt.run(rest))
        } else {
            attempt.run(std::future::pending())
        };
        if is_current.is_err() {
            wasted_snapshots = 0;
        }
    }
}

fn follow(
    attempt: Attempt<'_>,
    primary: &Address,
    config: &Config,
    wasted_snapshots: &mut u32,
) -> io::Result<Infallible> {
    attempt.check_log()?;
    let tls =
        tls::connector(config, config.engine.replication.uses_tls).map_err(io::Error::other)?;
    let connecting = dial(&primary.host, primary.port, tls, config.keepalive_seconds);
    let (stream, endpoints) = attempt.run(attempt.in_time(connecting))?;
    let mut client = Client::new(Wire { attempt, stream });
    let knows_version = introduce(&mut client, config)?;
    check_node(attempt, &mut client)?;
    if !knows_version {
        attempt.with_state(|state| state.engine.expect_no_slot_steps())?;
    }
    let resume = attempt.with_state(|state| state.engine.resume_point())?;
    // The target of a failover is still this server's replica.
    if !resume.is_failover {
        check_data(attempt, &mut client)?;
    }
    match ask(&mut client, resume)? {
        Answer::Refused(error) => return Err(refusal(&error)),
        Answer::Continue { id, identity } => {
            let continues = attempt.with_state(|State { engine, host }| {
                host.persistence.note_news();
                engine.link_continues(id, identity)
            })?;
            if !continues {
                return Err(io::Error::other("it offers to resume what was never begun"));
            }
            tracing::info!("The primary {primary} resumes where the data ends");
        }
        Answer::Full { id, offset } => {
            tracing::info!("The primary {primary} is sending a snapshot");
            *wasted_snapshots = wasted_snapshots.saturating_add(1);
            full_sync::receive(attempt, client.stream(), id, offset)?;
        }
    }
    *wasted_snapshots = 0;
    let reader = client.stream();
    let received = reader.buffer().into();
    attempt.run(stream::follow(attempt, &mut reader.get_mut().stream, received, endpoints))
}

/// Returns false if the primary does not know the option `version`, as Redis does not.
fn introduce(client: &mut Client<Wire<'_>>, config: &Config) -> io::Result<bool> {
    let link = &config.link;
    if let Some(words) = link.log_in_words() {
        // The error is not quoted, as it may repeat the password.
        if let Value::Error(_) = client.call(&words)? {
            return Err(io::Error::other("it refuses AUTH. Check masterauth and masteruser"));
        }
    }
    let port = config.announced_port().to_string();
    let facts: [[&[u8]; 2]; _] = [
        [b"listening-port", port.as_bytes()],
        [b"ip-address", &link.announced_host],
        [b"capa", b"eof"],
        [b"capa", b"psync2"],
        [b"capa", b"amberkv"],
        [b"capa", IDENTITY_CAPABILITY],
        [b"version", VALKEY_VERSION.as_bytes()],
    ];
    let facts: Vec<_> = facts.into_iter().filter(|[_, value]| !value.is_empty()).collect();
    facts.iter().for_each(|&[name, value]| client.queue(&[b"REPLCONF", name, value]));
    // A primary does without what it does not know, and any other error will meet `PSYNC` too.
    let mut knows_version = true;
    for [name, _] in facts {
        if let Value::Error(error) = client.receive()? {
            knows_version &= name != b"version" || !error.starts_with(b"ERR Unrecognized");
        }
    }
    Ok(knows_version)
}

/// In a cluster, an empty node that has taken the primary's address must not empty its replicas.
fn check_node(attempt: Attempt<'_>, client: &mut Client<Wire<'_>>) -> io::Result<()> {
    let primary = attempt.with_state(|State { engine, host }| {
        let mut core = engine.core();
        core.cluster(host)?.primary().map(|node| (node.id, node.is(Flags::NO_ADDRESS)))
    })?;
    let Some((id, is_displaced)) = primary else { return Ok(()) };
    let is_stranger = match client.call(&["CLUSTER", "MYID"])? {
        Value::Bulk(found) => found != id.as_bytes(),
        // The user may not ask, which leaves what the bus has found.
        _ => is_displaced,
    };
    if is_stranger {
        return Err(io::Error::other(format!("the node at that address is no longer {id}")));
    }
    Ok(())
}

/// It comes before `PSYNC`, so a primary that is not followed makes no snapshot.
fn check_data(attempt: Attempt<'_>, client: &mut Client<Wire<'_>>) -> io::Result<()> {
    let provenance = match client.call(&["REPLCONF", PROVENANCE_OPTION, "?"])? {
        Value::Bulk(text) => Provenance::parse(&text.to_str_lossy())
            .ok_or_else(|| io::Error::other("what it says of its data is garbled"))?,
        // It knows the question, and a `PSYNC` might come just after it has become able to answer.
        Value::Error(error) if !error.starts_with(b"ERR") => return Err(refusal(&error)),
        _ if attempt.with_state(|state| state.engine.fitness())? == Err(Unfit::Foreign) => {
            Provenance { histories: histories_in_info(client)?, ..Provenance::default() }
        }
        _ => Provenance::default(),
    };
    let met = attempt.with_state(|State { engine, host }| {
        host.persistence.note_news();
        engine.link_meets(&provenance, uptime())
    })?;
    met.map_err(io::Error::other)
}

/// Those of a Redis or Valkey, if the user may ask.
fn histories_in_info(client: &mut Client<Wire<'_>>) -> io::Result<Vec<HistoryId>> {
    let Value::Bulk(info) = client.call(&["INFO", "replication"])? else { return Ok(Vec::new()) };
    let fields = info.split_str("\r\n").filter_map(|line| line.split_once_str(":"));
    let ids = fields.filter(|(name, _)| name.starts_with(b"master_replid"));
    Ok(ids.filter_map(|(_, id)| HistoryId::parse(id)).collect())
}

fn ask(client: &mut Client<Wire<'_>>, resume: Resume) -> io::Result<Answer> {
    let mut words = match resume.held {
        Some((id, offset)) => vec!["PSYNC".into(), id.to_string(), (offset.0 + 1).to_string()],
        None => ["PSYNC", "?", "-1"].map(String::from).to_vec(),
    };
    words.extend(resume.is_failover.then(|| "FAILOVER".into()));
    client.queue(&words);
    client.flush()?;
    past_signs_of_life(client.stream(), Answer::read)
}

pub(crate) fn past_signs_of_life<T>(
    input: &mut dyn BufRead,
    read: fn(&mut dyn BufRead) -> io::Result<Option<T>>,
) -> io::Result<T> {
    loop {
        if let Some(found) = read(input)? {
            return Ok(found);
        }
    }
}

fn refusal(error: &[u8]) -> io::Error {
    let hint = match error.split_str(" ").next() {
        Some(b"NOAUTH") => " Set masterauth",
        Some(b"NOPERM") => ". The user needs +psync and +replconf",
        _ => "",
    };
    io::Error::other(format!("it refuses PSYNC: {:.200}{hint}", error.to_str_lossy()))
}

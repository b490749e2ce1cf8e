//! Gets a server to send a snapshot that has every write so far, as a new replica would.

use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use amber_backup::Evidence;
use amber_cli::Failure;
use amber_client::{Info, Server};
use amber_resp::sync::{Answer, Framing};
use amber_text::{Escaped, Time};

/// A server that does not know one of these says so, and does without it. Valkey sends its own
/// format, which field TTLs need, only to a replica whose version it knows to read that.
/// Valkey refuses a replica whose version is too old for its data, and a backup takes any format.
const WISHES: [[&[u8]; 2]; 3] =
    [[b"capa", b"eof"], [b"rdb-only", b"1"], [b"version", b"255.255.255"]];

/// A primary pings its replicas every 10 s. One that has been silent for longer may be halted.
const SILENCE_S: i64 = 15;

/// A server that is about to send a snapshot.
pub(crate) struct Live {
    pub(super) server: Server,
    pub(super) framing: Framing,
    pub(super) taken_at: Time,
    /// Earlier than that for a replica that has not heard from its primary.
    pub(super) current_at: Time,
    pub(super) evidence: Evidence,
    offset: u64,
}

impl Live {
    /// Redis lets a replica share a snapshot that it is already saving to its disk for another. It
    /// saves one at a time, so the one after that was begun after we were.
    pub(crate) fn request(mut server: Server, max_wait: Duration) -> Result<Self, Failure> {
        let began = Instant::now();
        let is_late = || began.elapsed() > max_wait;
        let info = server.info()?;
        let first = Self::ask(server, &info, &is_late)?;
        let is_made_for_us = matches!(first.framing, Framing::Mark(_));
        let offset_before = info.number::<u64>("master_repl_offset");
        if is_made_for_us || offset_before.is_some_and(|offset| first.offset >= offset) {
            return Ok(first);
        }
        let endpoint = first.server.endpoint().clone();
        drop(first);
        Self::ask(endpoint.connect()?, &info, &is_late)
    }

    fn ask(mut server: Server, info: &Info, is_late: &dyn Fn() -> bool) -> Result<Self, Failure> {
        let mut evidence = evidence_in(info);
        for [name, value] in WISHES {
            server.call(&[b"REPLCONF", name, value])?;
        }
        server.send(&[b"PSYNC", b"?", b"-1"])?;
        let why = match wait_for(&mut server, is_late, Answer::read)? {
            Answer::Full { id, offset } => {
                let taken_at = Time::now();
                let silence_s =
                    info.number("master_last_io_seconds_ago").filter(|&s: &i64| s > SILENCE_S);
                let current_at =
                    Time(taken_at.0.saturating_sub(silence_s.unwrap_or(0).saturating_mul(1000)));
                evidence.add_id(&id.to_string());
                let framing = wait_for(&mut server, is_late, Framing::read)?;
                return Ok(Self { server, framing, taken_at, current_at, evidence, offset });
            }
            Answer::Continue { .. } => "it took the request for a replica's that resumes".into(),
            Answer::Refused(error) => {
                let is_denied = error.starts_with(b"NOPERM");
                let hint = if is_denied { ". The user needs +psync and +replconf" } else { "" };
                format!("{:.200}{hint}", Escaped(error.as_slice()))
            }
        };
        Err(Failure::Unable(format!("{} sends no snapshot: {why}", server.name())))
    }
}

fn evidence_in(info: &Info) -> Evidence {
    let uptime_s = info.number::<u32>("uptime_in_seconds");
    let started_at = uptime_s.map(|seconds| Time(Time::now().0 - i64::from(seconds) * 1000));
    let mut evidence = Evidence { started_at, ..Evidence::default() };
    for field in ["run_id", "master_replid", "master_replid2"] {
        evidence.add_id(info.get(field).unwrap_or_default());
    }
    evidence
}

fn wait_for<T>(
    server: &mut Server,
    is_late: &dyn Fn() -> bool,
    read: fn(&mut dyn BufRead) -> io::Result<Option<T>>,
) -> Result<T, Failure> {
    while !is_late() {
        if let Some(found) = read(server.input()).map_err(|error| server.lost(&error))? {
            return Ok(found);
        }
    }
    let name = server.name();
    Err(Failure::Unable(format!(
        "{name} has sent no snapshot in time. --max-wait allows it longer"
    )))
}

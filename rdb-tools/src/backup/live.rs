//! Gets a server to send a snapshot that has every write so far, as a new replica would.

use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use amber_cli::{Escaped, Failure, Server, Time};
use amber_resp::sync::{Answer, Framing};

/// A server that does not know one of these says so, and does without it. Valkey sends its own
/// format, which field TTLs need, only to a replica whose version it knows to read that.
const WISHES: [[&[u8]; 2]; 3] = [[b"capa", b"eof"], [b"rdb-only", b"1"], [b"version", b"9.1.0"]];

/// A server that is about to send a snapshot.
pub(super) struct Live {
    pub(super) server: Server,
    pub(super) framing: Framing,
    pub(super) taken_at: Time,
    offset: u64,
}

impl Live {
    /// Redis lets a replica share a snapshot that it is already saving to its disk for another. It
    /// saves one at a time, so the one after that was begun after we were.
    pub(super) fn request(mut server: Server, max_wait: Duration) -> Result<Self, Failure> {
        let began = Instant::now();
        let is_late = || began.elapsed() > max_wait;
        let offset_before = replication_offset(&mut server)?;
        let first = Self::ask(server, &is_late)?;
        let is_made_for_us = matches!(first.framing, Framing::Mark(_));
        if is_made_for_us || offset_before.is_some_and(|offset| first.offset >= offset) {
            return Ok(first);
        }
        let endpoint = first.server.endpoint().clone();
        drop(first);
        Self::ask(endpoint.connect()?, &is_late)
    }

    fn ask(mut server: Server, is_late: &dyn Fn() -> bool) -> Result<Self, Failure> {
        for [name, value] in WISHES {
            server.call(&[b"REPLCONF", name, value])?;
        }
        server.send(&[b"PSYNC", b"?", b"-1"])?;
        let why = match wait_for(&mut server, is_late, Answer::read)? {
            Answer::Full { offset, .. } => {
                let taken_at = Time::now();
                let framing = wait_for(&mut server, is_late, Framing::read)?;
                return Ok(Self { server, framing, taken_at, offset });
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

/// `None` if the user may not ask.
fn replication_offset(server: &mut Server) -> Result<Option<u64>, Failure> {
    let reply = server.call(&[b"INFO", b"replication"])?;
    let info = String::from_utf8_lossy(reply.as_bytes().unwrap_or_default());
    Ok(info.lines().find_map(|line| line.strip_prefix("master_repl_offset:")?.parse().ok()))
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

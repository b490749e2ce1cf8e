//! A dump on its way into a backup or a copy: whose it is, the time of its data, and its bytes.

use std::io::{self, BufReader, Cursor, Read, Write};
use std::time::UNIX_EPOCH;

use amber_aof::AS_OF_FIELD;
use amber_backup::snapshot::Facts;
use amber_backup::{Evidence, Tap, is_clock_doubted};
use amber_cli::{Failure, warn};
use amber_client::Endpoint;
use amber_convert::{Dump, Origin, require_undamaged};
use amber_rdb::{Cause, Error, Reader, Record, Tail, Undecoded, envelope};
use amber_resp::Identity;
use amber_text::{Time, shown};

use super::live::Live;

/// The aux fields are within so many bytes of a dump's start.
const HEADER_LEN: u64 = 4096;

pub(crate) struct Source<'a> {
    /// All but the keys, which are counted as they are copied.
    facts: Facts,
    /// It holds every write before this.
    taken_at: Time,
    body: Body<'a>,
}

enum Body<'a> {
    File(&'a Dump),
    /// `start` is how `bytes` begin.
    Sent {
        start: Vec<u8>,
        bytes: Box<dyn Read + 'a>,
        sender: Box<Endpoint>,
    },
}

/// What a dump's aux fields say.
#[derive(Default)]
struct Header {
    origin: Origin,
    evidence: Evidence,
    /// From a replica that was behind its primary.
    as_of: Option<Time>,
}

impl<'a> Source<'a> {
    /// Its data is as old as its save, however new the backup is.
    pub(crate) fn of_file(dump: &'a Dump) -> Self {
        let (header, now) = (Header::of(dump.bytes()), Time::now());
        let modified = || {
            let since = dump.path().metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH);
            Some(Time(since.ok()?.as_millis() as i64))
        };
        let saved_at = header.origin.saved_at.or_else(modified).unwrap_or(now);
        let taken_at = header.as_of.unwrap_or(saved_at);
        let is_doubted = saved_at > now && is_clock_doubted(now, saved_at);
        Self {
            facts: header.into_facts(shown(dump.path()), is_doubted),
            taken_at,
            body: Body::File(dump),
        }
    }

    pub(crate) fn of_live(live: &'a mut Live) -> Result<Self, Failure> {
        let sender = Box::new(live.server.endpoint().clone());
        let mut stream: Box<dyn Read + 'a> = Box::new(live.framing.open(live.server.input()));
        let mut start = read_start(&mut stream).map_err(|error| sender.lost(&error))?;
        if envelope::is_envelope(&start) {
            let packed = BufReader::new(Cursor::new(start).chain(stream));
            stream =
                Box::new(envelope::Decoder::new(packed).map_err(|error| refusal(&sender, &error))?);
            start =
                read_start(&mut stream).map_err(|error| refusal(&sender, &Error::new(0, error)))?;
        }

        let mut header = Header::of(&start);
        header.evidence.add(live.evidence.clone());
        let saved_at = header.origin.saved_at.unwrap_or(live.taken_at);
        let is_doubted = is_clock_doubted(live.taken_at, saved_at);
        let taken_at = header.as_of.unwrap_or(live.current_at).min(live.current_at);
        let facts = header.into_facts(sender.to_string(), is_doubted);
        let bytes = Box::new(Cursor::new(start.clone()).chain(stream));
        Ok(Self { facts, taken_at, body: Body::Sent { start, bytes, sender } })
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.facts
    }

    pub(crate) fn taken_at(&self) -> Time {
        self.taken_at
    }

    /// Writes the dump to `sink`, and fails if it is damaged. `visit` sees the name of each key that
    /// can be decoded.
    pub(crate) fn copy(
        self,
        sink: &mut dyn Write,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<Facts, Failure> {
        let Self { mut facts, body, .. } = self;
        let undecoded = match body {
            Body::File(dump) => {
                let undecoded = require_undamaged(dump)?;
                let read = read_through(dump.bytes(), &mut facts, visit);
                if undecoded.is_none() {
                    read.map_err(|error| dump.failure(&error))?;
                }
                sink.write_all(dump.bytes())?;
                undecoded
            }
            Body::Sent { start, bytes, sender } => {
                let mut has_sink_failed = false;
                let mut tail = Tail::default();
                let keep = |bytes: &[u8]| {
                    tail.add(bytes);
                    sink.write_all(bytes).inspect_err(|_| has_sink_failed = true)
                };
                match read_through(Tap(bytes, keep), &mut facts, visit) {
                    Ok(()) => None,
                    Err(error) if has_sink_failed => return Err(Failure::unable(error.cause())),
                    Err(error) => {
                        let undecoded = Undecoded::in_stream(&start, &error, &tail);
                        Some(undecoded.ok_or_else(|| refusal(&sender, &error))?)
                    }
                }
            }
        };
        if let Some(undecoded) = undecoded {
            let source = &facts.source;
            warn(format_args!(
                "note: the snapshot of {source} {}, and is taken as it is",
                undecoded.caveat()
            ));
            facts.undecoded = Some(undecoded.to_string());
        }
        Ok(facts)
    }
}

fn read_start(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(HEADER_LEN).read_to_end(&mut start).map(|_| start)
}

/// Why what a server sent is not taken.
fn refusal(sender: &Endpoint, error: &Error) -> Failure {
    let is_too_large =
        matches!(error.cause(), Cause::Io(cause) if cause.kind() == io::ErrorKind::FileTooLarge);
    match error.cause() {
        cause if is_too_large || matches!(cause, Cause::NewerEnvelope(..)) => {
            Failure::Unable(format!("the snapshot that {sender} sent was not taken: {cause}"))
        }
        Cause::Io(cause) if !envelope::is_damage(cause) => sender.lost(cause).into(),
        _ => Failure::No(format!(
            "the snapshot that {sender} sent is not sound, and was not taken: {error}"
        )),
    }
}

impl Header {
    /// Damage is left for the reading of the whole dump to find.
    fn of(start: &[u8]) -> Self {
        let mut header = Self::default();
        let Ok(mut reader) = Reader::new(start) else { return header };
        while let Ok(Some(Record::Aux { name, value })) = reader.next_record() {
            let (name, text) = (name.text(), value.text());
            header.origin.note(&name, value);
            let identity =
                Identity::from_aux(|field| (*name == *field.as_bytes()).then_some(&*text));
            header.evidence.identities.extend(identity.map(|identity| identity.to_string()));
            if *name == *b"repl-id" {
                header.evidence.add_id(&String::from_utf8_lossy(&text));
            } else if *name == *AS_OF_FIELD.as_bytes() {
                header.as_of = value.as_int().map(Time);
            }
        }
        header
    }

    fn into_facts(self, source: String, is_clock_doubted: bool) -> Facts {
        let (writer, evidence) = (self.origin.writer_name(), self.evidence);
        Facts { source, writer, evidence, is_clock_doubted, ..Facts::default() }
    }
}

/// Decodes every value that it can. It reads `stream` to its end all the same, as only the checksum
/// there tells whether a fault is damage.
fn read_through(
    mut stream: impl Read,
    facts: &mut Facts,
    visit: &mut dyn FnMut(&[u8]),
) -> Result<(), Error> {
    let mut stated_keys = 0_u64;
    let mut decode = || {
        let mut reader = Reader::from_stream(&mut stream)?;
        facts.rdb_version = reader.version().number();
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Key(key, value) => {
                    visit(key.header.name);
                    value.verify()?;
                    facts.keys += 1;
                }
                Record::SizeHint { keys, .. } => stated_keys = stated_keys.saturating_add(keys),
                _ => {}
            }
        }
        Ok::<_, Error>(())
    };
    let decoded = decode();
    match &decoded {
        Ok(()) => {}
        Err(error) if matches!(error.cause(), Cause::Io(_)) => return decoded,
        Err(_) => facts.keys = facts.keys.max(stated_keys),
    }
    io::copy(&mut stream, &mut io::sink()).map_err(|error| Error::new(0, error))?;
    decoded
}

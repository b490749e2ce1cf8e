//! `rdb-tools backup`: a verified snapshot of a live server, or of a dump.

mod live;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use amber_backup::snapshot::{Facts, Snapshot};
use amber_backup::{Destination, Kind, StoreArgs, Tap, pack};
use amber_cli::{Answer, ConnectArgs, Failure, Millis, Time, shown};
use amber_rdb::{Cause, Error, Reader, Record};

use crate::Dump;
use crate::check::require_sound;
use crate::origin::Origin;
use live::Live;

const EXAMPLES: &str = "\
Exit 0 means that a verified snapshot is stored, with every write that the server had acknowledged
before the command began. Success is silent off a terminal.

Examples:
  rdb-tools backup --from redis://db1 --to /backups/db1 --keep-daily 14 --keep-monthly 12
  rdb-tools backup --from rediss://backup@db1 --to s3://backups/db1
  rdb-tools backup --from redis://db1 --to - | age -r \"$RECIPIENT\" > db1.rdb.zst.age";

/// Take a snapshot of a running server or a dump, verify it and store it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Command {
    /// The server, as redis://USER:PASSWORD@HOST:PORT, rediss://… or unix:///PATH; or a dump
    #[arg(long, value_name = "SOURCE")]
    from: PathBuf,
    /// Give up if the server has not begun to send after this long
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    max_wait: Millis,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectArgs,
    #[command(flatten)]
    store: StoreArgs,
}

enum Source {
    Live(Live),
    File(Dump),
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        if self.store.to == Path::new("-") {
            return self.stream();
        }
        let destination = Destination::new(&self.store.to)?;
        let (mut name, mut stored) = (None, None);
        if !self.store.dry_run {
            destination.prepare()?;
            let (source, taken_at) = self.open()?;
            let copy = |sink: &mut dyn Write| source.copy(sink);
            (name, stored) =
                Some(Snapshot::store(&destination, taken_at, self.store.compress, copy)?).unzip();
        }
        let pruned = self.store.prune(&destination, Kind::Snapshot, name.as_deref())?;
        self.store.report(&destination, stored, &pruned, self.json)?;
        Ok(Answer::Yes)
    }

    /// Unlike other output, a backup that was not read to its end has failed.
    fn stream(&self) -> Result<Answer, Failure> {
        if self.store.prunes() || self.store.dry_run || self.json {
            let why = "`--to -` keeps nothing, so it takes no --keep options, --dry-run or --json";
            return Err(Failure::Unable(why.into()));
        } else if io::stdout().is_terminal() {
            return Err(Failure::Unable(
                "`--to -` needs a pipe or a file on standard output".into(),
            ));
        }
        let (source, _) = self.open()?;
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(unwritten)?);
        let mut output =
            Tap(io::sink(), |bytes: &[u8]| (&file).write_all(bytes).map_err(unwritten));
        pack(&mut output, self.store.compress, |sink| source.copy(sink))?;
        if file.metadata().map_err(unwritten)?.is_file() {
            file.sync_all().map_err(unwritten)?;
        }
        Ok(Answer::Yes)
    }

    /// The time is one after which no write in the snapshot was made.
    fn open(&self) -> Result<(Source, Time), Failure> {
        match self.from.to_str().filter(|_| Destination::is_url(&self.from)) {
            Some(url) if !url.starts_with("s3://") => {
                let live = Live::request(&self.connection, url, self.max_wait.duration())?;
                let taken_at = live.taken_at;
                Ok((Source::Live(live), taken_at))
            }
            _ => Ok((Source::File(Dump::open(&self.from)?), Time::now())),
        }
    }
}

impl Source {
    /// Writes the dump to `sink`, and fails unless it is sound.
    fn copy(self, sink: &mut dyn Write) -> Result<Facts, Failure> {
        match self {
            Self::File(dump) => {
                require_sound(&dump)?;
                let facts = read_through(dump.bytes()).map_err(|error| dump.failure(&error))?;
                sink.write_all(dump.bytes())?;
                Ok(Facts { source: shown(dump.path()), ..facts })
            }
            Self::Live(Live { mut server, framing, .. }) => {
                let mut has_sink_failed = false;
                let keep =
                    |bytes: &[u8]| sink.write_all(bytes).inspect_err(|_| has_sink_failed = true);
                let read = read_through(Tap(framing.open(server.input()), keep));
                let source = server.name();
                match read.as_ref().map_err(|error| (error, error.cause())) {
                    Ok(facts) => Ok(Facts { source, ..facts.clone() }),
                    Err((_, Cause::Io(error))) if has_sink_failed => Err(error.into()),
                    Err((_, Cause::Io(error))) => Err(server.lost(error)),
                    Err((error, _)) => Err(Failure::No(format!(
                        "the snapshot that {source} sent is not sound, and was not stored: {error}"
                    ))),
                }
            }
        }
    }
}

fn unwritten(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write the backup to standard output: {error}"))
}

/// Decodes every value, and reads `stream` to its end.
fn read_through(stream: impl Read) -> Result<Facts, Error> {
    let (mut reader, mut origin, mut keys) = (Reader::from_stream(stream)?, Origin::default(), 0);
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Aux { name, value } => origin.note(&name.text(), value),
            Record::Key(_, value) => {
                while value.next_part()?.is_some() {}
                keys += 1;
            }
            _ => {}
        }
    }
    let (rdb_version, end) = (reader.version().number(), reader.offset());
    io::copy(&mut reader.into_rest().1, &mut io::sink()).map_err(|error| Error::new(end, error))?;
    Ok(Facts { source: String::new(), writer: origin.writer_name(), rdb_version, keys })
}

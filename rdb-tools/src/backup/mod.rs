//! `rdb-tools backup`: a verified snapshot of a live server or cluster, or of a dump.

mod cluster;
mod layout;
mod live;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use amber_backup::snapshot::{Backup, Draft, Facts};
use amber_backup::{Destination, Kind, StoreArgs, Tap, pack};
use amber_cli::{Answer, ConnectArgs, Failure, Millis, Server, Time, shown};
use amber_rdb::{Cause, Error, Reader, Record};

use crate::Dump;
use crate::check::require_sound;
use crate::origin::Origin;
use live::Live;

const EXAMPLES: &str = "\
Exit 0 means that a verified snapshot is stored, with every write that the server had acknowledged
before the command began. Success is silent off a terminal. Any node of a cluster stands for all its
shards, whose snapshots are not of one instant.

Examples:
  rdb-tools backup --from redis://db1 --to /backups/db1 --keep-daily 14 --keep-monthly 12
  rdb-tools backup --from rediss://backup@db1 --to s3://backups/db1
  rdb-tools backup --from redis://db1 --to - | age -r \"$RECIPIENT\" > db1.rdb.zst.age";

/// Take a snapshot of a running server, a cluster or a dump, verify it and store it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Command {
    /// The server, as redis://USER:PASSWORD@HOST:PORT, rediss://… or unix:///PATH; or a dump
    #[arg(long, value_name = "SOURCE")]
    from: PathBuf,
    /// If the server is part of a cluster, take only its own keys
    #[arg(long)]
    node_only: bool,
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

/// What `--from` turns out to name.
enum Subject {
    File,
    Server(Server),
    Cluster(Server),
}

enum Source {
    Live(Box<Live>),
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
            (name, stored) = Some(self.store_in(&destination)?).unzip();
        }
        let pruned = self.store.prune(&destination, Kind::Snapshot, name.as_deref())?;
        self.store.report(&destination, stored, &pruned, self.json)?;
        Ok(Answer::Yes)
    }

    /// Returns the backup's name too. After an error nothing is left.
    fn store_in(&self, destination: &Destination) -> Result<(String, Backup), Failure> {
        let (source, taken_at) = match self.subject()? {
            Subject::File => self.open_file()?,
            Subject::Server(server) => self.open_live(server)?,
            Subject::Cluster(first) => {
                let began = Time::now();
                let draft = Draft::new(destination, began, self.store.compress);
                let cluster = cluster::store(first, &draft, began, self.max_wait.duration())?;
                return draft.commit(Backup::Cluster(cluster));
            }
        };
        let draft = Draft::new(destination, taken_at, self.store.compress);
        let snapshot = draft.store(None, taken_at, |sink| source.copy(sink, &mut |_| {}))?;
        draft.commit(Backup::Lone(snapshot))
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
        let (source, _) = match self.subject()? {
            Subject::File => self.open_file()?,
            Subject::Server(server) => self.open_live(server)?,
            Subject::Cluster(node) => {
                return Err(Failure::Unable(format!(
                    "{} is part of a cluster, whose shards do not fit the one dump of `--to -`. \
                     Name a folder or a bucket, or pass --node-only for just this node",
                    node.name()
                )));
            }
        };
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(unwritten)?);
        let mut output =
            Tap(io::sink(), |bytes: &[u8]| (&file).write_all(bytes).map_err(unwritten));
        pack(&mut output, self.store.compress, |sink| source.copy(sink, &mut |_| {}))?;
        if file.metadata().map_err(unwritten)?.is_file() {
            file.sync_all().map_err(unwritten)?;
        }
        Ok(Answer::Yes)
    }

    fn subject(&self) -> Result<Subject, Failure> {
        let url = self.from.to_str().filter(|_| Destination::is_url(&self.from));
        let Some(url) = url.filter(|url| !url.starts_with("s3://")) else {
            return Ok(Subject::File);
        };
        let mut server = self.connection.connect(url)?;
        let is_cluster = !self.node_only && server.is_in_cluster()?;
        Ok(if is_cluster { Subject::Cluster(server) } else { Subject::Server(server) })
    }

    /// The time is one after which no write in the snapshot was made.
    fn open_live(&self, server: Server) -> Result<(Source, Time), Failure> {
        let live = Live::request(server, self.max_wait.duration())?;
        let taken_at = live.taken_at;
        Ok((Source::Live(live.into()), taken_at))
    }

    fn open_file(&self) -> Result<(Source, Time), Failure> {
        Ok((Source::File(Dump::open(&self.from)?), Time::now()))
    }
}

impl Source {
    /// Writes the dump to `sink`, and fails unless it is sound. `visit` sees each key's name.
    fn copy(self, sink: &mut dyn Write, visit: &mut dyn FnMut(&[u8])) -> Result<Facts, Failure> {
        match self {
            Self::File(dump) => {
                require_sound(&dump)?;
                let facts =
                    read_through(dump.bytes(), visit).map_err(|error| dump.failure(&error))?;
                sink.write_all(dump.bytes())?;
                Ok(Facts { source: shown(dump.path()), ..facts })
            }
            Self::Live(live) => {
                let Live { mut server, framing, .. } = *live;
                let mut has_sink_failed = false;
                let keep =
                    |bytes: &[u8]| sink.write_all(bytes).inspect_err(|_| has_sink_failed = true);
                let read = read_through(Tap(framing.open(server.input()), keep), visit);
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
fn read_through(stream: impl Read, visit: &mut dyn FnMut(&[u8])) -> Result<Facts, Error> {
    let (mut reader, mut origin, mut keys) = (Reader::from_stream(stream)?, Origin::default(), 0);
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Aux { name, value } => origin.note(&name.text(), value),
            Record::Key(key, value) => {
                visit(key.header.name);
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

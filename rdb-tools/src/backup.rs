//! `rdb-tools backup`: a verified snapshot of a live server or cluster, or of a dump.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use amber_backup::snapshot::{Backup, Cluster, Contents, Draft, Facts, Shard};
use amber_backup::{
    Applicant, BackupKind, Catalog, Destination, Evidence, Lineage, Packing, Record, Tap,
};
use amber_cli::{Answer, ConfigFeed, Failure, StoreArgs};
use amber_client::{ConnectArgs, Server};
use amber_convert::Dump;
use amber_disk::folder_of;
use amber_text::Time;

use crate::capture::{CaptureArgs, Live, PendingShard, Source, take_shards};
use crate::input::{open_dump, server_url};

const EXAMPLES: &str = "\
Exit 0 means that a verified snapshot is stored, with every write that the server had acknowledged
before the command began. Success is silent off a terminal. Any node of a cluster stands for all its
shards, whose snapshots are not of one instant.

Examples:
  rdb-tools backup --from redis://db1 --to /backups/db1 --keep-daily 14 --keep-monthly 12
  rdb-tools backup --from rediss://backup@db1 --to s3://backups/db1
  rdb-tools backup --from redis://db1 --to s3://backups/db1 --encrypt-to keys.txt --with-config";

/// Take a snapshot of a running server, a cluster or a dump, verify it and store it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Command {
    /// The server, as redis://USER:PASSWORD@HOST:PORT, rediss://… or unix:///PATH; or a dump
    #[arg(long, value_name = "SOURCE")]
    from: PathBuf,
    #[command(flatten)]
    capture: CaptureArgs,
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
    Lone(Lone),
    Cluster(Box<Server>),
}

enum Lone {
    File(Dump),
    Live(Box<Live>),
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        if self.store.to == Path::new("-") {
            return self.stream();
        }
        let (destination, packing) = (self.store.destination()?, self.store.packing()?);
        if self.store.dry_run {
            let upkeep = self.store.foresee(&destination, BackupKind::Snapshot)?;
            self.store.report(&destination, None::<Backup>, &upkeep, self.json)?;
            return Ok(Answer::Yes);
        }
        destination.prepare()?;
        let records = Catalog::read(&destination, BackupKind::Snapshot)?.records()?;
        self.store.require_same_protection(
            &destination,
            BackupKind::Snapshot,
            &records,
            &packing,
        )?;
        let (name, stored) = self.store_in(&destination, &records, &packing)?;
        let upkeep = self.store.tend(&destination, BackupKind::Snapshot, &name, &packing);
        self.store.report(&destination, Some(stored), &upkeep, self.json)?;
        Ok(Answer::Yes)
    }

    /// Returns the backup's name too. After an error nothing is left.
    fn store_in(
        &self,
        destination: &Destination,
        records: &[Record],
        packing: &Packing,
    ) -> Result<(String, Backup), Failure> {
        let is_folder_or_server = Destination::is_url(&self.from) || self.from.is_dir();
        let own = if is_folder_or_server { &self.from } else { folder_of(&self.from) };
        let config = self.store.config(own, &self.connection)?;
        let (draft, contents) = match self.subject()? {
            Subject::Lone(mut lone) => {
                let source = lone.open()?;
                // Before any of a stranger's data is sent.
                self.admit(records, &source.facts().source, [source.facts()])?;
                let taken_at = source.taken_at();
                let draft = Draft::new(destination, taken_at, packing);
                let snapshot =
                    draft.store(None, taken_at, |sink| source.copy(sink, &mut |_| {}))?;
                (draft, Contents::Lone(snapshot))
            }
            Subject::Cluster(first) => {
                let began = Time::now();
                let draft = Draft::new(destination, began, packing);
                let source = first.name();
                let max_wait = self.capture.max_wait.duration();
                let shards = take_shards(*first, max_wait, |shard| store_shard(&draft, shard))?;
                (draft, Contents::Cluster(Cluster::new(source, began, shards)))
            }
        };
        self.store.require_keys(contents.keys(), contents.source())?;
        let all_facts = contents.snapshots().into_iter().map(|snapshot| &snapshot.facts);
        // Another run may have ended meanwhile.
        let records = Catalog::read(destination, BackupKind::Snapshot)?.records()?;
        let mut lineage = self.admit(&records, contents.source(), all_facts)?;
        self.store.complete(&mut lineage, packing);
        Ok(draft.commit(contents, lineage, config.as_ref().map(ConfigFeed::latest).as_deref())?)
    }

    /// The place of a backup of these dumps.
    fn admit<'a>(
        &self,
        records: &[Record],
        address: &str,
        dumps: impl IntoIterator<Item = &'a Facts>,
    ) -> Result<Lineage, Failure> {
        let (mut evidence, mut is_clock_doubted) = (Evidence::default(), false);
        for facts in dumps {
            evidence.add(facts.evidence.clone());
            is_clock_doubted |= facts.is_clock_doubted;
        }
        let applicant =
            Applicant { address, evidence: &evidence, may_begin_history: self.store.new_history };
        let now = (!is_clock_doubted).then(Time::now);
        Ok(Lineage { is_clock_doubted, ..applicant.lineage(records, now)? })
    }

    /// Unlike other output, a backup that was not read to its end has failed.
    fn stream(&self) -> Result<Answer, Failure> {
        if let Some(option) = self.store.option_for_destination().or(self.json.then_some("--json"))
        {
            return Err(Failure::Unable(format!(
                "`--to -` keeps nothing, so it takes no {option}"
            )));
        } else if io::stdout().is_terminal() {
            return Err(Failure::Unable(
                "`--to -` needs a pipe or a file on standard output".into(),
            ));
        }
        let packing = self.store.packing()?;
        let mut lone = match self.subject()? {
            Subject::Lone(lone) => lone,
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
        // The packed data gets no end if there are too few keys.
        packing.pack(&mut output, |sink| {
            let facts = lone.open()?.copy(sink, &mut |_| {})?;
            self.store.require_keys(facts.keys, &facts.source)
        })?;
        if file.metadata().map_err(unwritten)?.is_file() {
            file.sync_all().map_err(unwritten)?;
        }
        Ok(Answer::Yes)
    }

    fn subject(&self) -> Result<Subject, Failure> {
        let Some(url) = server_url(&self.from) else {
            return Ok(Subject::Lone(Lone::File(open_dump(&self.from)?)));
        };
        let mut server = self.connection.connect(url)?;
        if self.capture.takes_cluster(&mut server)? {
            return Ok(Subject::Cluster(server.into()));
        }
        Ok(Subject::Lone(Lone::Live(
            Live::request(server, self.capture.max_wait.duration())?.into(),
        )))
    }
}

impl Lone {
    fn open(&mut self) -> Result<Source<'_>, Failure> {
        match self {
            Self::File(dump) => Ok(Source::of_file(dump)),
            Self::Live(live) => Source::of_live(live),
        }
    }
}

fn store_shard(draft: &Draft<'_>, shard: PendingShard<'_>) -> Result<Shard, Failure> {
    let (number, node) = (shard.number, shard.node);
    let snapshot = draft.store(Some(number), shard.taken_at(), |sink| shard.copy(sink))?;
    Ok(Shard { number, slots: node.slots.clone(), node_id: node.id.clone(), snapshot })
}

fn unwritten(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write the backup to standard output: {error}"))
}

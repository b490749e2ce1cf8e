//! `aof-tools restore`: a data folder from the backups of a log.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use amber_aof::{
    CommittedEnd, Entry, FileNames, FrameLine, Loaded, Report, SegmentId, Source, Verdict,
};
use amber_backup::BackupKind;
use amber_cli::tell_of_better_backup;
use amber_cli::{
    Answer, DataFolder, Failure, FolderArgs, NewFolder, Output, Unchanged, fetch_config,
    open_destination, print_report, restore_config, tell_of_restored_config,
};
use amber_convert::{KeyMap, NameFilter};
use amber_disk::{Access, Reader};
use amber_rdb::support::{Remedy, Unsupported};
use amber_replay::Replayer;
use amber_text::Time;
use serde::Serialize;

use crate::convert::{Failed, Options};
use crate::{Input, Selectors, Skipped, shown};

const EXAMPLES: &str = "\
Examples:
  aof-tools restore /backups/db1 --dir /var/lib/redis
  aof-tools restore /backups/db1 --config /etc/redis/redis.conf --if-empty
  aof-tools restore s3://backups/db1 --dir /var/lib/redis --until 2025-06-01T02:59:59.250Z --force
  aof-tools cat s3://backups/db1 --command FLUSHALL
  aof-tools restore s3://backups/db1 --dir /var/lib/redis --skip 3f9a01c2-18734
  aof-tools restore s3://backups/db1 --dir /var/lib/redis --skip-user deploy --skip-since '1h ago'";

/// Verify a backup, and make a data folder of it that starts with the log on or off
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where backups are kept: a folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "DEST")]
    place: PathBuf,
    #[command(flatten)]
    folder: FolderArgs,
    /// Put the newest log back as it was, without running it. It needs a server with the log on
    #[arg(long, conflicts_with_all = [Selectors::GROUP, "TargetArgs", "skip_failing", "ttl"])]
    files_only: bool,
    #[command(flatten)]
    options: Options,
}

/// The report on a log that was put back as it was. It has the fields of any restore's, and those
/// that only running the log can tell are null.
#[derive(Default, Serialize)]
struct PutBack {
    output: String,
    keys: Option<u64>,
    as_of: Option<Time>,
    expired_by_then: u64,
    expired_since: Option<u64>,
    stopped_before: Option<String>,
    #[serde(flatten)]
    skipped: Skipped,
    failed: Failed,
    /// The first thing in it that AmberKV cannot load.
    unsupported: Option<String>,
}

impl Args {
    pub fn run(mut self, json: bool) -> Result<Answer, Failure> {
        let place = self.folder.folder()?;
        if let Some(unchanged) = Unchanged::find(&self.folder, &place, &self.place)? {
            print_report(&unchanged, json)?;
            return Ok(Answer::Yes);
        }
        self.options.databases = self.options.databases.or_those_of(&place);
        let mut folder = NewFolder::create(&place, self.folder.force, &self.place)?;
        let input = Input::of_backups(&self.place, Some(&self.options.selectors))?;
        let config = fetch_config(&open_destination(&self.place)?, input.stored_config())?;
        let settings = config.map(|config| restore_config(&config, &mut folder)).transpose()?;
        if self.options.is_latest_state() {
            tell_of_better_backup(&self.place, BackupKind::Log)?;
        }
        let answer = self.fill(folder, &place, &input, json)?;
        tell_of_restored_config(settings);
        Ok(answer)
    }

    fn fill(
        self,
        folder: NewFolder,
        place: &DataFolder,
        input: &Input,
        json: bool,
    ) -> Result<Answer, Failure> {
        if self.files_only {
            let mut inspector = Replayer::without_running(self.options.databases.count());
            let loaded = amber_aof::load(input.disk(), input.source(), &mut inspector)?;
            return put_back(input, loaded, folder, json);
        }
        let failure = match self.options.rewind(input, &NameFilter::default()) {
            Ok(rewound) => {
                let dump = Output::create(&folder.dump_path(), false, &[])?;
                dump.make_private()?;
                return self.options.write(
                    rewound,
                    &KeyMap::default(),
                    (Some(folder), dump),
                    &place.path,
                    json,
                );
            }
            Err(failure) if self.options.is_latest_state() => failure,
            Err(failure) => return Err(failure),
        };
        // The latest state needs no understanding of the commands.
        let loaded =
            amber_aof::load(input.disk(), input.source(), &mut self.options.databases.replayer());
        match loaded {
            Ok(loaded)
                if loaded.unsupported.as_ref().is_some_and(|(_, cause)| is_foreign(cause)) =>
            {
                put_back(input, loaded, folder, json)
            }
            Ok(Loaded { unsupported: Some((_, cause)), .. }) => {
                place.require_databases(cause.databases)?;
                Err(failure)
            }
            _ => Err(failure),
        }
    }
}

/// Whether no setting lets AmberKV load it.
fn is_foreign(cause: &Unsupported) -> bool {
    !matches!(cause.remedy, Remedy::MoreDatabases { .. })
}

/// `loaded` is the server's verdict on the input.
fn put_back(
    input: &Input,
    loaded: Loaded,
    mut folder: NewFolder,
    json: bool,
) -> Result<Answer, Failure> {
    let Loaded { report, unsupported } = loaded;
    if let Verdict::Damaged(damage) = &report.verdict {
        return Err(Failure::No(damage.to_string()));
    }
    let unsupported = unsupported.map(|(_, cause)| cause);
    unsupported.iter().try_for_each(|cause| folder.folder().require_databases(cause.databases))?;

    let log = copy_log(input, &report, &folder.begin_log()?)?;
    let output = shown(&folder.folder().path);
    folder.commit_log(&log)?;
    if let Some(cause) = &unsupported {
        let way_out = match is_foreign(cause) {
            true => "Only the server that wrote this log, or one like it, will start on it".into(),
            false => format!("The server needs `databases {}`", cause.databases),
        };
        let problem = cause.problem.replace(char::is_control, "?");
        amber_cli::warn(format_args!("note: AmberKV cannot load this log: {problem}. {way_out}"));
    }
    let as_of = input.complete_until();
    let unsupported = unsupported.map(|cause| cause.problem);
    print_report(&PutBack { output, as_of, unsupported, ..PutBack::default() }, json)?;
    Ok(Answer::Yes)
}

fn copy_log(input: &Input, report: &Report, draft: &Path) -> Result<Source, Failure> {
    let copy = |from: &Path| {
        let to = draft.join(from.file_name().unwrap_or_default());
        let original = input.disk().open(from, Access::Read)?;
        let mut output = create_private(&to)?;
        io::copy(
            &mut io::BufReader::with_capacity(1 << 20, Reader::new(&*original, 0)),
            &mut output,
        )?;
        output.commit()?;
        Ok::<_, Failure>(to)
    };
    Ok(match input.source() {
        Source::File(lone) => Source::File(copy(lone)?),
        Source::Manifest(manifest) => {
            report.files.iter().try_for_each(|file| copy(&file.path).map(drop))?;
            match CommittedEnd::find(input.disk(), input.source(), None)? {
                Some(_) => {
                    let name = manifest.file_name().unwrap_or_default();
                    end_membership(report, draft.join(name))?
                }
                None => Source::Manifest(copy(manifest)?),
            }
        }
    })
}

/// Writes the manifest of a member's log, with one more segment that is no member's. A server then
/// loads every entry, and does not pass for the member that wrote them.
fn end_membership(report: &Report, manifest_path: PathBuf) -> Result<Source, Failure> {
    let mut manifest = report.manifest.clone().expect("a log that is not damaged has its manifest");
    let last = manifest.segments.last().expect("a member's log has a segment");
    let (id, seq) = (SegmentId::new(fastrand::u64(..)), last.seq.saturating_add(1));
    let name = FileNames::of(&last.name).unwrap_or(FileNames(&last.name)).segment(seq);
    let predecessor = report.files.last().map(|file| file.as_predecessor());
    let opening = FrameLine::opening(id, predecessor, report.last_time_ms().unwrap_or(0));
    write_private(&manifest_path.with_file_name(&name), &opening)?;
    manifest.segments.push(Entry { name, seq, id: Some(id) });
    write_private(&manifest_path, &manifest.encode())?;
    Ok(Source::Manifest(manifest_path))
}

fn create_private(path: &Path) -> Result<Output, Failure> {
    let output = Output::create(path, false, &[])?;
    output.make_private()?;
    Ok(output)
}

fn write_private(path: &Path, content: &[u8]) -> Result<(), Failure> {
    let mut output = create_private(path)?;
    output.write_all(content)?;
    output.commit()?;
    Ok(())
}

impl fmt::Display for PutBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wrote {}: the log's files as they were", self.output)?;
        self.as_of.iter().try_for_each(|time| write!(f, " at {time}"))?;
        write!(f, ". Start the server with `appendonly yes`.")
    }
}

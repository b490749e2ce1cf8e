//! `aof-tools restore`: a data folder from the backups of a log.

use std::io;
use std::path::{Path, PathBuf};

use amber_aof::{Source, Verdict};
use amber_cli::{Answer, Failure, NewFolder, Output};
use amber_disk::{Access, Reader};

use crate::Input;
use crate::convert::Options;

const EXAMPLES: &str = "\
Examples:
  aof-tools restore /backups/db1 --dir /var/lib/redis
  aof-tools restore s3://backups/db1 --dir /var/lib/redis --until 2025-06-01T02:59:59.250Z --force
  aof-tools cat s3://backups/db1 --command FLUSHALL
  aof-tools restore s3://backups/db1 --dir /var/lib/redis --skip 3f9a01c2-18734";

/// Verify a backup, and make a data folder of it that starts with the log on or off
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where backups are kept: a folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "DEST")]
    place: PathBuf,
    /// The data folder to make or fill
    #[arg(long, value_name = "DATA_DIR")]
    dir: PathBuf,
    /// Move the folder's data aside
    #[arg(long)]
    force: bool,
    /// Put the newest log back as it was, without running it. That keeps modules' data and
    /// commands, and needs a server with the log on
    #[arg(long, conflicts_with_all = ["Selectors", "TargetArgs", "skip_failing", "json"])]
    files_only: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let folder = NewFolder::create(&self.dir, self.force, &self.place)?;
        let input = Input::of_backups(&self.place, Some(&self.options.selectors))?;
        if self.files_only {
            return put_files_back(&input, folder);
        }
        let dump = Output::create(&folder.dump_path(), false, &[])?;
        dump.make_private()?;
        self.options.convert(&input, (Some(folder), dump), &self.dir, json)
    }
}

fn put_files_back(input: &Input, folder: NewFolder) -> Result<Answer, Failure> {
    let report = amber_aof::check(input.disk(), input.source())?;
    if let Verdict::Damaged(damage) = &report.verdict {
        return Err(Failure::No(damage.to_string()));
    }
    let draft = folder.begin_log()?;
    let copy = |from: &Path| {
        let to = draft.join(from.file_name().unwrap_or_default());
        let original = input.disk().open(from, Access::Read)?;
        let mut output = Output::create(&to, false, &[])?;
        output.make_private()?;
        io::copy(
            &mut io::BufReader::with_capacity(1 << 20, Reader::new(&*original, 0)),
            &mut output,
        )?;
        output.commit()?;
        Ok::<_, Failure>(to)
    };
    let log = match input.source() {
        Source::File(lone) => Source::File(copy(lone)?),
        Source::Manifest(manifest) => {
            report.files.iter().try_for_each(|file| copy(&file.path).map(drop))?;
            Source::Manifest(copy(manifest)?)
        }
    };
    folder.commit_log(&log)?;
    Ok(Answer::Yes)
}

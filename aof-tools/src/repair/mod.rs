//! `aof-tools repair`: what can be saved of a log, in a new folder or in its own.

mod in_place;
mod report;

use std::path::{Path, PathBuf};
use std::{env, fs};

use amber_aof::repair::{Draft, Options, RepairError, Repaired, repair};
use amber_aof::{Source, Verdict};
use amber_cli::{Answer, DataFolder, Failure, NewFolder, mode_of_result, print_report};
use amber_disk::RealDisk;
use amber_drafts::DraftFolder;
use amber_rdb::support::{Remedy, Unloadable};
use clap::ArgGroup;

use self::in_place::InPlace;
use self::report::Report;
use crate::{Databases, Input, PATH_HELP, shown};
use amber_disk::folder_of;

/// Mend a log, or save what is intact in it
#[derive(clap::Args)]
#[command(group = ArgGroup::new("to").args(["output", "in_place", "dry_run"]).multiple(true).required(true))]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// The data folder to write
    #[arg(short, long, value_name = "DIR", conflicts_with = "in_place")]
    output: Option<PathBuf>,
    /// Move that folder's data aside
    #[arg(long, requires = "output")]
    force: bool,
    /// Replace the log, and keep the old files in a folder beside it
    #[arg(long)]
    in_place: bool,
    /// Only tell what would be kept and lost
    #[arg(long)]
    dry_run: bool,
    /// Also keep what is intact after the damage, without the commands that then fail
    #[arg(long)]
    salvage: bool,
    /// Take frames that fail their checksums for edits that were meant
    #[arg(long)]
    reseal: bool,
    /// Do not run the commands: for a log with a module's commands, or too large for memory
    #[arg(long)]
    no_load: bool,
    #[command(flatten)]
    databases: Databases,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let input = Input::open_silently(&self.path)?;
        let place = self.in_place.then(|| InPlace::claim(&input)).transpose()?;
        let report = match (place, &self.output) {
            (Some(_), _) if is_sound(&input)? && !self.salvage => Report::unchanged(),
            (Some(place), _) if !self.dry_run => self.replace(&input, &place)?,
            (_, Some(folder)) if !self.dry_run => self.write(&input, folder)?,
            _ => Report::new(
                &self
                    .repair(&input, DraftFolder::create_in(&RealDisk, &env::temp_dir())?.path())?
                    .outcome,
            ),
        };
        print_report(&report, json)?;
        Ok(Answer::Yes)
    }

    fn write(&self, input: &Input, path: &Path) -> Result<Report, Failure> {
        let mut folder =
            NewFolder::create(&DataFolder::new(path), self.force, input.source().path())?;
        let draft = folder.begin_log()?;
        let repaired = self.repair(input, &draft)?;
        copy_permissions(input, &draft)?;
        folder.commit_log(&repaired.result)?;
        Ok(Report::new(&repaired.outcome).written_to(path))
    }

    fn replace(&self, input: &Input, place: &InPlace) -> Result<Report, Failure> {
        let draft = place.draft()?;
        let repaired = self.repair(input, draft.path())?;
        if is_sound(input)? && !repaired.outcome.has_losses() {
            return Ok(Report::unchanged());
        }
        copy_permissions(input, draft.path())?;
        let originals = place.install(&repaired, draft.path())?;
        let report = Report::new(&repaired.outcome).written_to(place.folder());
        Ok(report.with_originals(&originals, place.dump_beside()))
    }

    fn repair(&self, input: &Input, folder: &Path) -> Result<Repaired, Failure> {
        input.tell_of_uncommitted();
        let options = Options { salvage: self.salvage, reseal: self.reseal, untried: self.no_load };
        let draft = Draft { disk: &RealDisk, folder };
        let mut data = self.databases.replayer();
        repair(input.disk(), input.source(), draft, options, &mut data).map_err(|error| {
            let text =
                format!("cannot repair {}: {error}. Nothing was changed.", shown(&self.path));
            let text = text.replace(char::is_control, "?");
            match error {
                RepairError::NoBase(_) | RepairError::NothingIntact if !self.salvage => {
                    Failure::No(format!(
                        "{text} Use a backup, or pass --salvage to keep all that is whole"
                    ))
                }
                RepairError::NoBase(_) | RepairError::NothingIntact => Failure::No(text),
                RepairError::Unloadable { cause: Unloadable::Unsupported(cause), .. }
                    if cause.remedy == Remedy::OtherRelease =>
                {
                    Failure::Unable(format!("{text} {}", cause.way_out_of_log(&self.path)))
                }
                RepairError::Unloadable { .. } => Failure::Unable(format!(
                    "{text} To keep it for a server that can load it, pass --no-load or \
                     --databases. --salvage leaves out the commands that fail"
                )),
                _ => Failure::Unable(text),
            }
        })
    }
}

/// Whether Redis too would take it as it is.
fn is_sound(input: &Input) -> Result<bool, Failure> {
    let report = amber_aof::check(input.whole_disk(), input.source())?;
    Ok(report.verdict == Verdict::Clean && report.files.iter().all(|file| file.end == file.size))
}

/// The new files are no more open to others than any of the old.
fn copy_permissions(input: &Input, draft: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let source = input.source();
    let mut old = vec![source.path().to_owned()];
    if let (Source::Manifest(_), Ok(files)) = (source, fs::read_dir(folder_of(source.path()))) {
        old.extend(files.filter_map(|file| Some(file.ok()?.path())).filter(|path| path.is_file()));
    }
    let allowed = mode_of_result(&Vec::from_iter(old.iter().map(PathBuf::as_path)));
    fs::read_dir(draft)?.try_for_each(|file| {
        let file = file?;
        fs::set_permissions(
            file.path(),
            fs::Permissions::from_mode(file.metadata()?.mode() & allowed),
        )
    })
}

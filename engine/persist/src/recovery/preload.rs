//! `preload-file`: another dump or log takes the place of the folder's data, once.

use std::path::{Path, PathBuf};

use amber_aof::{DataNames, RdbInfo, Report, Source, Verdict};
use amber_disk::{Access, Disk, DiskError, folder_of};
use amber_rdb::support::shell_word;
use amber_resp::{Identity, quote_word};
use amber_time::Now;

use super::{Refusal, begin_log, load, write_snapshot};
use crate::folder::{
    Fingerprint, PreloadRecord, PreloadStage, Recorded, is_draft, is_same_file, move_data_aside,
    name_of_aside, remove_drafts, remove_if_there,
};
use crate::{Expired, Keeper, Loader, Preload, PreloadKind, SnapshotKind};

/// What `preload-file` names.
pub(super) struct Input {
    preload: Preload,
    source: Source,
    content: Fingerprint,
    /// Where an attempt that was cut short has begun to move the earlier data.
    aside: Option<String>,
}

/// The input to load, or `None` if the folder's own data is. Nothing on disk is changed.
pub(super) fn choose(keeper: &Keeper, preload: Option<&Preload>) -> Result<Option<Input>, Refusal> {
    let path = PreloadRecord::path(&keeper.folder);
    let record = match PreloadRecord::read(&keeper.folder)? {
        Recorded::Intact(record) => Some(record),
        Recorded::Damaged if preload.is_some() => {
            return Err(Refusal::DamagedPreloadRecord { record: path });
        }
        Recorded::Damaged | Recorded::Nothing => None,
    };
    let input = preload.map(|preload| Input::find(keeper, preload));
    match (record, preload.zip(input)) {
        (Some(record), input) if record.stage != PreloadStage::Done => {
            let Some((_, Ok(mut input))) = input else {
                return Err(Refusal::UnfinishedPreload {
                    directive: record.directive,
                    record: path,
                });
            };
            if let PreloadStage::Moving(aside) = record.stage {
                input.aside = Some(aside);
            }
            Ok(Some(input))
        }
        (_, None) => Ok(None),
        (Some(record), Some((preload, input))) if has_data(keeper)? => {
            let is_same_name = record.directive == as_word(preload);
            match input {
                Ok(input) if input.content == record.content => {}
                input if !is_same_name => return input.map(Some),
                // It may be a second restore, or a newer backup that is still older than the data.
                Ok(input) if !input.is_written_by(keeper)? => {
                    return Err(Refusal::ChangedPreload { preload: preload.clone(), record: path });
                }
                _ => {}
            }
            tracing::warn!(
                "preload-file {preload} is passed over, as an earlier start has loaded it, and the \
                 folder has the writes since. Remove the directive. To load the file again, stop \
                 the server and run `rm {}`",
                shell_word(&path)
            );
            Ok(None)
        }
        (_, Some((_, input))) => input.map(Some),
    }
}

/// Once the directive has been taken out, putting it back is a new request.
pub(super) fn forget(keeper: &Keeper) -> Result<(), DiskError> {
    let (disk, path) = (&*keeper.folder.disk, PreloadRecord::path(&keeper.folder));
    if disk.metadata(&path)?.is_some() {
        remove_if_there(disk, &path)?;
        disk.sync_folder(&keeper.folder.data_folder)?;
    }
    Ok(())
}

fn has_data(keeper: &Keeper) -> Result<bool, DiskError> {
    let folder = &keeper.folder;
    Ok(folder.disk.metadata(&keeper.dump().path)?.is_some() || folder.find()?.is_some())
}

fn as_word(preload: &Preload) -> String {
    quote_word(preload.to_string().as_bytes())
}

fn unusable(preload: &Preload, problem: impl ToString) -> Refusal {
    Refusal::UnusablePreload { preload: preload.clone(), problem: problem.to_string() }
}

fn damaged(preload: &Preload, problem: String, tool: &str, path: &Path) -> Refusal {
    let path = shell_word(path);
    unusable(preload, format!("{problem}. `{tool} check {path}` has the details"))
}

impl Input {
    fn find(keeper: &Keeper, preload: &Preload) -> Result<Self, Refusal> {
        let (disk, data_folder) = (&*keeper.folder.disk, &keeper.folder.data_folder);
        let path = data_folder.join(&preload.path);
        let found = disk.require(&path).map_err(|error| unusable(preload, error))?;
        let is_temporary = path.file_name().and_then(|name| name.to_str()).is_some_and(is_draft);
        if is_temporary && path.starts_with(data_folder) {
            return Err(unusable(preload, "a start removes files of such a name, so rename it"));
        } else if found.size == 0 && !found.is_folder {
            return Err(unusable(preload, "the file is empty"));
        }
        let source = match preload.kind {
            PreloadKind::Dump => Source::File(path),
            PreloadKind::Log => {
                Source::find(disk, &path).map_err(|error| unusable(preload, error))?
            }
        };
        let content =
            Fingerprint::of_content(disk, &source).map_err(|error| unusable(preload, error))?;
        Ok(Self { preload: preload.clone(), source, content, aside: None })
    }

    /// Whether it is the server's own dump or log, which every write changes.
    fn is_written_by(&self, keeper: &Keeper) -> Result<bool, DiskError> {
        let (folder, path) = (&keeper.folder, self.source.path());
        Ok(is_same_file(&*folder.disk, path, &keeper.dump().path)?
            || is_same_file(&*folder.disk, folder_of(path), &folder.path)?)
    }

    /// Adds it to `data`, and changes nothing on disk.
    pub(super) fn load(
        &self,
        keeper: &mut Keeper,
        data: &mut dyn Loader,
        now: Now,
    ) -> Result<(), Refusal> {
        let disk = &*keeper.folder.disk;
        let identity = match self.preload.kind {
            PreloadKind::Dump => self.load_dump(disk, data),
            PreloadKind::Log => self.load_log(disk, data),
        };
        let identity = identity.map_err(|refusal| self.reword(refusal))?;
        // As after a restore, the data may go on differently than it once did, so no replica resumes.
        data.reached(None);
        if let Some(identity) = identity {
            data.identified(Identity { history: keeper.draw_id(), ..identity });
        }
        data.settle_identity(None);
        keeper.note_saved(data.changes(), now);
        tracing::info!("Loaded {}, as preload-file names it", self.source.path().display());
        Ok(())
    }

    fn load_dump(
        &self,
        disk: &dyn Disk,
        data: &mut dyn Loader,
    ) -> Result<Option<Identity>, Refusal> {
        load::dump(disk, self.source.path(), data, Expired::Drop)?;
        let file = disk.open(self.source.path(), Access::Read)?;
        Ok(RdbInfo::read(&*file, file.size()?)?.identity)
    }

    /// No crash has torn a backup's tail: its copy is incomplete.
    fn load_log(
        &self,
        disk: &dyn Disk,
        data: &mut dyn Loader,
    ) -> Result<Option<Identity>, Refusal> {
        let log = load::log(disk, &self.source, None, data)?;
        let end = match &log.verdict {
            Verdict::Torn(torn) => Some((torn.path.clone(), torn.keep)),
            _ => emptied_segment(&log).map(|path| (path, 0)),
        };
        let Some((path, offset)) = end else { return Ok(log.identity()) };
        let problem = format!("{} breaks off at byte {offset}", path.display());
        Err(damaged(&self.preload, problem, "aof-tools", self.source.path()))
    }

    /// The usual ways out are for the folder's own files.
    fn reword(&self, refusal: Refusal) -> Refusal {
        let (preload, path) = (&self.preload, self.source.path());
        match refusal {
            Refusal::DamagedDump { offset, problem, .. } => {
                damaged(preload, format!("damaged at byte {offset}: {problem}"), "rdb-tools", path)
            }
            Refusal::DamagedLog { damage, .. } => {
                damaged(preload, damage.to_string(), "aof-tools", path)
            }
            Refusal::Disk(error) => unusable(preload, error),
            other => other,
        }
    }

    /// Makes the loaded data the folder's. Until the record says that this is done, a start either
    /// does it all again or refuses.
    pub(super) fn store(
        self,
        keeper: &mut Keeper,
        names: &DataNames,
        log_on: bool,
        data: &mut dyn Loader,
        now: Now,
    ) -> Result<(), Refusal> {
        let folder = keeper.folder.clone();
        let disk = &*folder.disk;
        disk.sync_folder(&folder.data_folder)?;
        folder.tidy()?;
        remove_drafts(disk, &folder.data_folder, &names.dump)?;

        let name = self.aside.map_or_else(|| name_of_aside(&folder, now.unix_millis()), Ok)?;
        let aside = folder.data_folder.join(&name);
        let (directive, content) = (as_word(&self.preload), self.content);
        let reach =
            |stage| PreloadRecord { directive: directive.clone(), content, stage }.write(&folder);
        reach(PreloadStage::Moving(name))?;
        move_data_aside(&folder, names, &aside)?;
        if disk.metadata(&aside)?.is_some() {
            tracing::warn!("The folder's earlier data is now in {}", aside.display());
        }
        reach(PreloadStage::Storing)?;

        folder.note_superseded();
        keeper.trim_now(content.size(), now);
        if log_on {
            begin_log(keeper, data, now)?;
        } else if let Some(error) = write_snapshot(keeper, SnapshotKind::Save, data, now)? {
            return Err(Refusal::PreloadNotSaved(error.to_string()));
        }
        keeper.reset_counts();
        Ok(reach(PreloadStage::Done)?)
    }
}

/// A segment of ours is never without its opening frame.
fn emptied_segment(log: &Report) -> Option<PathBuf> {
    let listed = log.manifest.as_ref()?.segments.last()?;
    let file = log.files.last()?;
    (listed.id.is_some() && file.end == 0).then(|| file.path.clone())
}

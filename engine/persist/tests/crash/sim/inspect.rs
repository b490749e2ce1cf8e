//! What must hold of the files, besides that they load.

use std::path::{Path, PathBuf};

use amber_aof::{BACKUP_FOLDER, FileNames, Manifest, Rdb, Run, Source, Verdict, Visitor, archive};
use amber_disk::{Disk, DiskError, File};
use amber_persist::{Expired, Loader, Mode};

use super::{DUMP_NAME, FOLDER, LOG_FOLDER, LOG_NAME, Strings, World, manifest_path};

struct Replay(Strings);

impl Visitor for Replay {
    type Error = DiskError;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), DiskError> {
        self.0.replay(run).unwrap();
        Ok(())
    }

    fn rdb(&mut self, file: &dyn File) -> Result<Rdb, DiskError> {
        Ok(Rdb::Read { len: self.0.load_snapshot(&file.map()?, Expired::Keep).unwrap() })
    }
}

impl World {
    fn names(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let names = self.disk.list(folder.as_ref()).unwrap_or_default().into_iter();
        names.map(|name| name.into_string().unwrap()).collect()
    }

    /// The files that are not empty, outside the archive.
    pub(crate) fn files(&self) -> Vec<(PathBuf, u64)> {
        let inside =
            |folder| self.names(folder).into_iter().map(move |name| Path::new(folder).join(name));
        let sized = |path: PathBuf| (self.disk.metadata(&path).unwrap().unwrap().size, path);
        let all = inside(FOLDER).chain(inside(LOG_FOLDER)).map(sized);
        all.filter(|&(size, _)| size > 0).map(|(size, path)| (path, size)).collect()
    }

    /// After any outage, before a start-up has mended anything.
    pub(crate) fn assert_nothing_is_spoilt(&self) {
        for generation in archive::list(&self.disk, Path::new(LOG_FOLDER)).unwrap() {
            let mut replay = Replay(Strings::default());
            let report = amber_aof::scan(&self.disk, &generation.source, &mut replay).unwrap();
            assert!(!matches!(report.verdict, Verdict::Damaged(_)), "{:?}", report.verdict);
            assert!(self.model.has_seen(replay.0.state()), "{} is made up", generation.name);
        }
        if let Some(dump) = &self.foreign_dump {
            let holds_it = |name: &String| {
                name.starts_with(DUMP_NAME) && self.disk.read(Path::new(name)).unwrap() == *dump
            };
            assert!(self.names(FOLDER).iter().any(holds_it), "the dump of Redis is gone");
        }
    }

    /// The archive and the log together hold every write since the first start.
    pub(crate) fn assert_history_is_whole(&self) {
        let generations = archive::list(&self.disk, Path::new(LOG_FOLDER)).unwrap();
        let mut sources: Vec<_> = generations.into_iter().map(|old| old.source).collect();
        sources.push(Source::Manifest(manifest_path()));
        let first = Manifest::parse(&self.disk.read(sources[0].path()).unwrap()).unwrap();
        assert_eq!(first.base.unwrap().seq, 1, "the first generation is gone");
        for pair in sources.windows(2) {
            assert!(archive::continues(&self.disk, &pair[0], &pair[1]).unwrap(), "a gap: {pair:?}");
        }
    }

    /// Redis does not load it.
    pub(super) fn assert_no_padding(&self) {
        // A read may be the next call that is planned to fail.
        let read =
            |name: &str| self.disk.read(&Path::new(LOG_FOLDER).join(name)).unwrap_or_default();
        let manifest = Manifest::parse(&read(&FileNames(LOG_NAME).manifest()));
        for segment in manifest.iter().flat_map(|manifest| &manifest.segments) {
            assert!(!read(&segment.name).ends_with(&[0]), "{} is padded", segment.name);
        }
    }

    pub(super) fn assert_no_litter(&self, mode: Mode) {
        let mut names = self.names(FOLDER);
        let known =
            [DUMP_NAME, "dump.rdb.origin", "amberkv.ages", BACKUP_FOLDER, LOG_FOLDER, LOG_NAME];
        names.retain(|name| !known.contains(&name.as_str()) && !name.starts_with("dump.rdb.kept"));
        assert_eq!(names, [""; 0]);

        let (folder, manifest) = (Path::new(LOG_FOLDER), FileNames(LOG_NAME).manifest());
        let mut names = self.names(folder);
        let text = self.disk.read(&folder.join(&manifest));
        let listed = text.map(|text| Manifest::parse(&text).unwrap()).unwrap_or_default();
        assert!(mode == Mode::Off || listed.history.is_empty());
        names.retain(|name| listed.files().chain(&listed.history).all(|entry| entry.name != *name));
        names.retain(|name| {
            *name != manifest && name != archive::FOLDER && !name.contains(".torn-")
        });
        assert_eq!(names, [""; 0]);

        if listed.history.is_empty() {
            let whole = archive::list(&self.disk, folder).unwrap();
            assert_eq!(whole.len(), self.names(folder.join(archive::FOLDER)).len());
            let mut inside = whole.iter().flat_map(|generation| self.names(&generation.folder));
            assert_eq!(inside.find(|name| name.starts_with("temp-")), None);
        }
    }
}

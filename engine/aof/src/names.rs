//! What the files in an AOF folder are called. The names are Redis's.

/// The default of `backupdirname`.
pub const BACKUP_FOLDER: &str = "backupdir";

/// In the data folder of a group's member: its id, its vote and the group's members.
pub const MEMBER_FILE: &str = "amberkv.member";

const MANIFEST_SUFFIX: &str = ".manifest";
const SEGMENT_SUFFIX: &str = ".incr.aof";
const RDB_BASE_SUFFIX: &str = ".base.rdb";
const COMMAND_BASE_SUFFIX: &str = ".base.aof";

/// The names that follow from one `appendfilename`, such as `appendonly.aof`.
#[derive(Clone, Copy, Debug)]
pub struct FileNames<'a>(pub &'a str);

impl<'a> FileNames<'a> {
    pub fn manifest(self) -> String {
        format!("{}{MANIFEST_SUFFIX}", self.0)
    }

    pub fn rdb_base(self, seq: u64) -> String {
        format!("{}.{seq}{RDB_BASE_SUFFIX}", self.0)
    }

    pub fn command_base(self, seq: u64) -> String {
        format!("{}.{seq}{COMMAND_BASE_SUFFIX}", self.0)
    }

    pub fn is_segment(name: &str) -> bool {
        name.ends_with(SEGMENT_SUFFIX)
    }

    pub fn segment(self, seq: u64) -> String {
        format!("{}.{seq}{SEGMENT_SUFFIX}", self.0)
    }

    /// The family that a manifest, base or segment of this name belongs to.
    pub fn of(name: &'a str) -> Option<Self> {
        if let Some(stem) = name.strip_suffix(MANIFEST_SUFFIX) {
            return Some(Self(stem));
        }
        let numbered = [SEGMENT_SUFFIX, RDB_BASE_SUFFIX, COMMAND_BASE_SUFFIX]
            .into_iter()
            .find_map(|suffix| name.strip_suffix(suffix))?;
        let (stem, seq) = numbered.rsplit_once('.')?;
        seq.parse::<u64>().is_ok().then_some(Self(stem))
    }
}

/// Whether `name` names a file in a folder, and cannot lead out of it.
pub fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\\', '\0'])
}

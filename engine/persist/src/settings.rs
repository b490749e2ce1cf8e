//! What the operator decides.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// Where the files are. Fixed for the life of the process.
#[derive(Clone, Debug)]
pub struct Layout {
    /// `dir`
    pub folder: PathBuf,
    /// `appenddirname`
    pub log_folder: String,
    /// `appendfilename`
    pub log_name: String,
    /// `backupdirname`
    pub backup_folder: String,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            folder: ".".into(),
            log_folder: "appendonlydir".into(),
            log_name: "appendonly.aof".into(),
            backup_folder: amber_aof::BACKUP_FOLDER.into(),
        }
    }
}

/// `preload-file`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preload {
    pub kind: PreloadKind,
    /// From the data folder, unless it is absolute.
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreloadKind {
    Dump,
    Log,
}

impl FromStr for Preload {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "argument must be rdb:PATH or aof:PATH";
        let (kind, path) = text.split_once(':').filter(|(_, path)| !path.is_empty()).ok_or(FORM)?;
        let kind = match kind.to_ascii_lowercase().as_str() {
            "rdb" => PreloadKind::Dump,
            "aof" => PreloadKind::Log,
            _ => return Err(FORM),
        };
        Ok(Self { kind, path: path.into() })
    }
}

impl fmt::Display for Preload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == PreloadKind::Dump { "rdb" } else { "aof" };
        write!(f, "{kind}:{}", self.path.display())
    }
}

/// `appendfsync`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncPolicy {
    Always,
    EverySecond,
    Never,
}

/// Save once `changes` have been made and the last save is `after` old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveRule {
    pub after: Duration,
    pub changes: u64,
}

/// How much of the superseded log is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// `aof-history`; zero for none.
    pub age: Duration,
    /// `aof-history-max-size`; 0 for a tenth of the file system.
    pub max_size: u64,
}

/// How the log and the archive are read back from the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScrubSettings {
    /// `aof-scrub-interval`; zero for never.
    pub interval: Duration,
    /// `aof-scrub-rate`
    pub bytes_per_second: u64,
}

/// What may change while the server runs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `dbfilename`
    pub dump_name: String,
    pub save_rules: Vec<SaveRule>,
    /// `stop-writes-on-bgsave-error`, which holds only with `save_rules`.
    pub failed_save_stops_writes: bool,
    pub sync: SyncPolicy,
    /// `aof-preallocate`: how far ahead the live segment is zero-filled under `always`.
    pub zero_fill: u64,
    /// With less space than this set aside ahead of the log, new writes are refused.
    pub headroom: u64,
    /// `auto-aof-rewrite-percentage`; 0 turns automatic rewrites off.
    pub rewrite_growth: u64,
    /// `auto-aof-rewrite-min-size`
    pub rewrite_min_size: u64,
    pub history: Retention,
    pub scrub: ScrubSettings,
    /// `aof-timestamp-enabled`
    pub timestamps: bool,
    /// `aof-use-rdb-preamble`
    pub rdb_base: bool,
    /// `backup-sealed-ttl`; zero for never.
    pub sealed_backup_ttl: Duration,
    /// `group-name` is set, so a start-up loads only what a member's log has committed.
    pub is_member: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dump_name: "dump.rdb".into(),
            save_rules: Vec::new(),
            failed_save_stops_writes: true,
            sync: SyncPolicy::EverySecond,
            zero_fill: 1 << 20,
            headroom: 1 << 20,
            rewrite_growth: 100,
            rewrite_min_size: 64 << 20,
            history: Retention { age: Duration::from_secs(24 * 3600), max_size: 0 },
            scrub: ScrubSettings {
                interval: Duration::from_secs(3600),
                bytes_per_second: 32 << 20,
            },
            timestamps: false,
            rdb_base: true,
            is_member: false,
            sealed_backup_ttl: Duration::ZERO,
        }
    }
}

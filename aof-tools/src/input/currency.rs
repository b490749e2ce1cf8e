//! Whether a log has all the writes of its server.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use amber_aof::{LOG_OFF_FILE, Source, archive, redis_servers_in, writer_of};
use amber_cli::Failure;
use amber_disk::{Disk, DiskError, RealDisk, folder_of};
use amber_text::Time;

use super::read_manifest;
use crate::shown;

/// A server may be between two segments, or two states, just when it is looked at.
const LOOKS: u32 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Currency {
    /// It is a copy or a part, or was turned off. Its server may have taken later writes.
    Unknown,
    /// It is the log of a data folder that has no server.
    Stopped,
    /// A server is writing it. It has every write before `as_of`, and its last file was `modified`.
    Running { as_of: Time, modified: Time },
}

impl Currency {
    /// Of a log on this machine, which was opened after `as_of`.
    pub(super) fn of(source: &Source, as_of: Time) -> Self {
        let folder = source.data_folder();
        let own_folder = folder_of(source.path()).canonicalize().unwrap_or_default();
        let name = own_folder.file_name().and_then(|name| name.to_str());
        if matches!(source, Source::File(_))
            || name.and_then(archive::Name::parse).is_some()
            || folder.join(LOG_OFF_FILE).exists()
            || require_log_on(source).is_err()
        {
            return Self::Unknown;
        } else if !RealDisk.is_locked(&folder).unwrap_or(false) && !has_writer(source) {
            return Self::Stopped;
        }
        let modified = last_file(source).metadata().and_then(|file| file.modified());
        match modified.ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()) {
            Some(at) => Self::Running { as_of, modified: Time(at.as_millis() as i64) },
            None => Self::Stopped,
        }
    }
}

/// A log that is turned off stays in its folder, and lacks the later writes.
pub(crate) fn require_log_on(source: &Source) -> Result<(), Failure> {
    let folder = source.data_folder();
    let refuse = |why: String| {
        let log = shown(source.path());
        Err(Failure::Unable(format!(
            "{log} lacks the newest writes, as {why}. Turn the log on, or use `rdb-tools backup`"
        )))
    };
    // Redis gives no sign, so this goes by what Linux shows of its process.
    let is_off = || match RealDisk.is_locked(&folder)? {
        true => Ok::<_, DiskError>(RealDisk.metadata(&folder.join(LOG_OFF_FILE))?.is_some()),
        false => Ok(redis_servers_in(&folder).next().is_some() && !has_writer(source)),
    };
    let mut looks = 1..LOOKS;
    while is_off()? {
        if looks.next().is_none() {
            return refuse("its server runs without it, or is still loading".into());
        }
        thread::sleep(Duration::from_millis(20));
    }
    match amber_persist::dump_ahead_of_log(Arc::new(RealDisk), &folder)? {
        Some(dump) if !has_writer(source) => {
            refuse(format!("{} was saved while it was off", shown(&dump)))
        }
        _ => Ok(()),
    }
}

/// Of the last segment, as a server that is turning its log on writes other files beside it.
pub(crate) fn has_writer(source: &Source) -> bool {
    for _ in 0..LOOKS {
        let last = last_file(source);
        if writer_of(&Source::File(last.clone())).is_some() {
            return true;
        }
        // At a rewrite the server goes on to another segment, perhaps while it was being sought.
        if last_file(source) == last {
            break;
        }
    }
    false
}

fn last_file(source: &Source) -> PathBuf {
    let last = read_manifest(&RealDisk, source).and_then(|mut listed| listed.segments.pop());
    last.map_or(source.path().to_owned(), |last| source.path().with_file_name(last.name))
}

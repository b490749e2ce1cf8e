//! Finds the servers that take no lock on their folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use amber_aof::Source;

/// Redis takes no lock, but holds its log open for writing. Linux shows that to its user and to root.
pub fn writer_of(source: &Source) -> Option<u32> {
    let folder = std::path::absolute(source.path()).ok()?.parent()?.canonicalize().ok()?;
    let is_in_log = |path: PathBuf| match source {
        Source::Manifest(_) => path.parent() == Some(&folder),
        Source::File(file) => file.canonicalize().is_ok_and(|file| file == path),
    };
    let writes_log = |descriptor: fs::DirEntry| {
        // The link's own mode tells how the file was opened.
        let is_for_writing = descriptor.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
        is_for_writing && fs::read_link(descriptor.path()).is_ok_and(is_in_log)
    };
    find_process(|process| {
        fs::read_dir(process.join("fd")).is_ok_and(|open| open.flatten().any(writes_log))
    })
}

/// A Redis without a log holds no file open, but works in its folder.
pub fn redis_in(folder: &Path) -> Option<u32> {
    let folder = folder.canonicalize().ok()?;
    let is_server = |name: String| matches!(name.trim_end(), "redis-server" | "valkey-server");
    find_process(|process| {
        fs::read_link(process.join("cwd")).is_ok_and(|place| place == folder)
            && fs::read_to_string(process.join("comm")).is_ok_and(is_server)
    })
}

fn find_process(is_sought: impl Fn(&Path) -> bool) -> Option<u32> {
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let id = process.file_name().to_str()?.parse().ok()?;
        is_sought(&process.path()).then_some(id)
    })
}

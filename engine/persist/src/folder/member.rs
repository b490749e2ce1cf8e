//! The file with a member's id, its vote and the group's members. `amber-group` says what its lines
//! mean.

use std::path::Path;

use amber_aof::MEMBER_FILE;
use amber_disk::{Disk, Result};

use super::{replace_bytes, sealed};

const KIND: &str = "member";
const VERSION: u32 = 1;
const MAX_SIZE: u64 = 16 << 10;

/// `None` if there is none that can be trusted. The server is then a new member, which is safe.
pub(crate) fn read(disk: &dyn Disk, data_folder: &Path) -> Result<Option<String>> {
    let path = data_folder.join(MEMBER_FILE);
    let Some(file) = disk.metadata(&path)? else { return Ok(None) };
    let text = if file.size <= MAX_SIZE { disk.read(&path)? } else { Vec::new() };
    let Some(lines) = sealed::lines(KIND, VERSION, &text) else {
        tracing::warn!("{} is damaged, or of a later release", path.display());
        return Ok(None);
    };
    Ok(Some(lines.flat_map(|line| [line, "\n"]).collect()))
}

pub(crate) fn write(disk: &dyn Disk, data_folder: &Path, lines: &str) -> Result<()> {
    let text = sealed::encode(KIND, VERSION, lines);
    replace_bytes(disk, &data_folder.join(MEMBER_FILE), KIND, text.as_bytes())
}

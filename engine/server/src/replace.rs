//! Replaces a small file whole. It may hold passwords, and people may edit it too.

use std::error::Error;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process;

use amber_disk::{Disk, File, RealDisk};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// After a crash at any point, the file is what it was before or has all of `content`.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    refuse_special_file(path)?;
    // A link stays, and its target is replaced.
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let unique = format!("tmp-{}-{:08x}", process::id(), fastrand::u32(..));
    let draft = RealDisk.create(&path.with_added_extension(unique))?;
    fill_and_rename(&*draft, path, content).inspect_err(|_| {
        if let Err(error) = RealDisk.remove(draft.path()) {
            tracing::warn!("A draft is left behind: {error}");
        }
    })?;
    Ok(RealDisk.sync_folder(path.parent().unwrap_or(path))?)
}

/// A device must not be replaced, and a pipe would make its reader wait.
pub(crate) fn refuse_special_file(path: &Path) -> Result<()> {
    if path.exists() && !path.is_file() {
        return Err(format!("{} is not a regular file", path.display()).into());
    }
    Ok(())
}

fn fill_and_rename(draft: &dyn File, path: &Path, content: &[u8]) -> Result<()> {
    copy_access(path, draft.path())?;
    draft.write_at(content, 0)?;
    // Content before name: a rename can reach the disk first, and would expose an empty file.
    draft.sync()?;
    Ok(RealDisk.rename(draft.path(), path)?)
}

/// Passwords must not become readable by more people than before.
fn copy_access(from: &Path, to: &Path) -> Result<()> {
    let permissions = match fs::metadata(from) {
        Ok(old) => {
            // Only root may give a file away, but the group may still be ours to choose.
            let group = Some(old.gid());
            if let Err(error) =
                chown(to, Some(old.uid()), group).or_else(|_| chown(to, None, group))
            {
                tracing::warn!("{} does not keep its group: {error}", from.display());
            }
            old.permissions()
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Permissions::from_mode(0o600),
        Err(error) => return Err(error.into()),
    };
    Ok(fs::set_permissions(to, permissions)?)
}

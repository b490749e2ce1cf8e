//! Where users are kept: in the ACL file, or in `user` directives.

use std::error::Error;
use std::path::PathBuf;

use amber_commands::{Core, UserLine};
use amber_disk::{Disk, RealDisk};
use bstr::ByteSlice;

use crate::config::Config;
use crate::replace::replace_file;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const NO_FILE: &str = "This Redis instance is not configured to use an ACL file. Name one with \
    the aclfile directive, and restart the server.";

/// Must succeed before anyone can connect.
pub(crate) fn define_at_start(config: &Config, mut core: Core<'_>) -> Result<()> {
    let lines = lines_at_start(config)?;
    core.define_users(&lines)
        .map_err(|problems| format!("{problems} The server was not started."))?;
    if let Some(UserLine { place, .. }) = lines.iter().find(|line| line.name() == b"default")
        && !config.engine.password.is_empty()
    {
        tracing::warn!("requirepass has no effect, as {place} defines the default user");
    }
    Ok(())
}

pub(crate) fn lines_at_start(config: &Config) -> Result<Vec<UserLine>> {
    match (config.acl_file.is_empty(), config.users.first()) {
        (true, _) => Ok(config.users.clone()),
        (false, None) => read(config),
        (false, Some(UserLine { place, .. })) => {
            let problem = "a user directive cannot be combined with aclfile; move it to that file";
            Err(format!("{place}: {problem}.").into())
        }
    }
}

fn path(config: &Config) -> Result<PathBuf> {
    if config.acl_file.is_empty() {
        return Err(NO_FILE.into());
    }
    Ok(config.layout.folder.join(config.acl_file.to_path()?))
}

pub(crate) fn read(config: &Config) -> Result<Vec<UserLine>> {
    let path = path(config)?;
    let content = RealDisk.read(&path).map_err(|error| format!("Error loading ACLs: {error}"))?;
    Ok(UserLine::of_file(&path.to_string_lossy(), &content))
}

pub(crate) fn write(config: &Config, content: &[u8]) -> Result<()> {
    replace_file(&path(config)?, content)
        .map_err(|error| format!("Error saving ACLs: {error}").into())
}

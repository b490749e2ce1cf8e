//! The Unix socket.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::unistd::Group;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::UnixListener;

use crate::config::Config;
use crate::service;

pub(super) fn listen(path: &Path, config: &Config) -> io::Result<UnixListener> {
    remove_if_abandoned(path)?;
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SockAddr::unix(path)?)?;
    service::remove_at_exit(path);
    // Nobody can connect before `listen`, so the looser permissions until here let nobody in.
    if config.unix_socket_mode != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.unix_socket_mode))?;
    }
    if !config.unix_socket_group.is_empty() {
        let unknown = || io::Error::other("the group of unixsocketgroup does not exist");
        let group = Group::from_name(&config.unix_socket_group)?.ok_or_else(unknown)?;
        chown(path, None, Some(group.gid.as_raw()))?;
    }
    socket.listen(config.tcp_backlog as i32)?;
    UnixListener::from_std(socket.into())
}

/// A killed server leaves its socket behind. A live one's socket, or any other file, stays.
fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).is_err_and(is_refused) {
        fs::remove_file(path)?;
    }
    Ok(())
}

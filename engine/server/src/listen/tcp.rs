//! TCP sockets.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use nix::errno::Errno;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};

use super::ListenError;
use crate::config::Config;

/// Linux refuses more.
const MAX_KEEPALIVE_SECONDS: u64 = 32_767;

/// A socket on `port` for each address of `bind`, and none for port 0.
pub(crate) fn bind(config: &Config, port: u16) -> Result<Vec<TcpListener>, ListenError> {
    if port == 0 {
        return Ok(Vec::new());
    }
    let mut listeners = Vec::new();
    for bind in &config.bind {
        let address = match bind.resolve() {
            Ok(ip) => SocketAddr::new(ip, port),
            Err(error) if bind.is_optional => {
                tracing::debug!("Not listening on {}: {error}", bind.host);
                continue;
            }
            Err(source) => {
                return Err(ListenError::UnknownHost { host: bind.host.clone(), source });
            }
        };
        match listen(address, config.tcp_backlog) {
            Ok(listener) => listeners.push(listener),
            Err(error) if error.raw_os_error() == Some(Errno::EAFNOSUPPORT as i32) => {
                tracing::info!("Not listening on {address}, as the system has no IPv6");
            }
            Err(error) if bind.is_optional && error.kind() == ErrorKind::AddrNotAvailable => {
                tracing::debug!("Not listening on {address}: {error}");
            }
            Err(source) => return Err(ListenError::Unavailable { address, source }),
        }
    }
    if listeners.is_empty() { Err(ListenError::NoAddress) } else { Ok(listeners) }
}

fn listen(address: SocketAddr, backlog: u32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog as i32)?;
    TcpListener::from_std(socket.into())
}

/// With keepalive, a peer that has vanished is noticed after twice that time.
pub(crate) fn tune(stream: &TcpStream, keepalive_seconds: u64) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let seconds = keepalive_seconds.min(MAX_KEEPALIVE_SECONDS);
    if seconds == 0 {
        return Ok(());
    }
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(seconds))
        .with_interval(Duration::from_secs(seconds.div_ceil(3)))
        .with_retries(3);
    SockRef::from(stream).set_tcp_keepalive(&probes)
}

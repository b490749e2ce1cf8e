//! Connects to another server.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use amber_commands::Endpoints;
use amber_tls::rustls::ClientConfig;
use amber_tls::rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::connection::Stream;
use crate::listen::tcp;

pub(crate) async fn dial(
    host: &str,
    port: u16,
    tls: Option<Arc<ClientConfig>>,
    keepalive_seconds: u64,
) -> io::Result<(Stream, Endpoints)> {
    let socket = TcpStream::connect((host, port)).await?;
    tcp::tune(&socket, keepalive_seconds)?;
    let (remote, local) = (socket.peer_addr()?.to_string(), socket.local_addr()?.to_string());
    let endpoints = Endpoints { remote, local, fd: socket.as_raw_fd(), ..Endpoints::default() };
    let Some(tls) = tls else { return Ok((Box::new(socket), endpoints)) };
    let stream = TlsConnector::from(tls).connect(server_name(host)?, socket).await?;
    Ok((Box::new(stream), endpoints))
}

pub(crate) fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    ServerName::try_from(host.to_owned()).map_err(io::Error::other)
}

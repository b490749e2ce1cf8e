//! Listening sockets, and the tasks that take clients from them.

mod admit;
pub(crate) mod tcp;
pub(crate) mod tls;
pub(crate) mod unix;

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::config::Config;
use crate::server::Server;
use crate::system;
pub(crate) use admit::is_protected;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ListenError {
    #[error("Cannot listen on {address}: {source}. Choose another with --port or --bind.")]
    Unavailable { address: SocketAddr, source: io::Error },
    #[error("Cannot find the address of {host}: {source}. Choose another with --bind.")]
    UnknownHost { host: String, source: io::Error },
    #[error("None of the addresses of `bind` is available. Choose another with --bind.")]
    NoAddress,
    #[error("Configured to not listen anywhere. Set port, tls-port or unixsocket.")]
    Nowhere,
    #[error("Cannot listen on {}: {source}. Choose another with --unixsocket.", path.display())]
    Socket { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Tls(#[from] amber_tls::Error),
}

/// The TCP sockets, which `CONFIG SET` may replace.
#[derive(Default)]
pub(crate) struct Listeners {
    sockets: Mutex<Vec<(TcpListener, Option<TlsAcceptor>)>>,
    replaced: Notify,
}

/// Opens every socket of `config`, and takes clients from then on.
pub(crate) fn start(server: &'static Server, config: &Config) -> Result<(), ListenError> {
    let listeners = &server.shared.listeners;
    listeners.open(config)?;
    tokio::spawn(async move {
        loop {
            let (stream, remote, tls) = retrying(|| listeners.next_client()).await;
            take_up(stream.as_raw_fd(), admit::over_tcp(server, stream, remote, tls)).await;
        }
    });
    if let Some(path) = config.locate(&config.unix_socket) {
        let listener = unix::listen(&path, config)
            .map_err(|source| ListenError::Socket { path: path.clone(), source })?;
        tokio::spawn(async move {
            loop {
                let (stream, _) = retrying(|| listener.accept()).await;
                take_up(stream.as_raw_fd(), admit::over_unix(server, stream, path.clone())).await;
            }
        });
    }
    Ok(())
}

/// A client that has one of the reserved files is refused before the next is accepted, or a burst
/// could take them all.
pub(crate) async fn take_up(file: RawFd, admission: impl Future<Output = ()> + Send + 'static) {
    if system::is_reserved(file) { admission.await } else { drop(tokio::spawn(admission)) }
}

/// The places that clients can connect to, for the log.
pub(crate) fn describe(config: &Config) -> String {
    let port = |kind, port| (port != 0).then(|| format!("{kind} {port}"));
    let socket = config.locate(&config.unix_socket).map(|path| path.display().to_string());
    let places = [port("port", config.port), port("TLS port", config.tls.port), socket];
    places.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

pub(crate) async fn retrying<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(client) => return client,
            Err(error) => tracing::warn!("Cannot accept a client: {error}"),
        }
        // Most likely out of file descriptors, which trying again at once cannot help.
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Listeners {
    /// Closes the old sockets first, since the new ones may need their port.
    pub(crate) fn open(&self, config: &Config) -> Result<(), ListenError> {
        if describe(config).is_empty() {
            return Err(ListenError::Nowhere);
        }
        let tls = tls::acceptor(config)?;
        let mut sockets = self.sockets.lock();
        sockets.clear();
        for (port, tls) in [(config.port, None), (config.tls.port, tls)] {
            sockets.extend(tcp::bind(config, port)?.into_iter().map(|bound| (bound, tls.clone())));
        }
        self.replaced.notify_one();
        Ok(())
    }

    /// Reads the certificates again. Clients that are connected keep their sessions.
    pub(crate) fn renew_tls(&self, config: &Config) -> Result<(), ListenError> {
        let renewed = tls::acceptor(config)?;
        for (_, tls) in self.sockets.lock().iter_mut().filter(|(_, tls)| tls.is_some()) {
            tls.clone_from(&renewed);
        }
        Ok(())
    }

    async fn next_client(&self) -> io::Result<(TcpStream, SocketAddr, Option<TlsAcceptor>)> {
        loop {
            let client = poll_fn(|cx| {
                let sockets = self.sockets.lock();
                let mut polled = sockets.iter().map(|(socket, tls)| {
                    socket.poll_accept(cx).map_ok(|(stream, remote)| (stream, remote, tls.clone()))
                });
                polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            tokio::select! {
                client = client => return client,
                () = self.replaced.notified() => {}
            }
        }
    }
}

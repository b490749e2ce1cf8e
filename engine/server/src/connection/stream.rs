//! The kinds of connection, as one type.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{client, server};

/// A TCP or Unix socket, or TLS over one.
pub(crate) type Stream = Box<dyn Duplex>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {
    fn socket(&self) -> BorrowedFd<'_>;

    /// A socket's events come through the runtime that it was made in, and wait while that is busy.
    fn move_to_this_runtime(&mut self) -> io::Result<()>;
}

impl Duplex for TcpStream {
    fn socket(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    fn move_to_this_runtime(&mut self) -> io::Result<()> {
        *self = Self::from_std(self.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}

impl Duplex for UnixStream {
    fn socket(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    fn move_to_this_runtime(&mut self) -> io::Result<()> {
        *self = Self::from_std(self.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}

impl Duplex for server::TlsStream<TcpStream> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.get_ref().0.socket()
    }

    fn move_to_this_runtime(&mut self) -> io::Result<()> {
        self.get_mut().0.move_to_this_runtime()
    }
}

impl Duplex for client::TlsStream<TcpStream> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.get_ref().0.socket()
    }

    fn move_to_this_runtime(&mut self) -> io::Result<()> {
        self.get_mut().0.move_to_this_runtime()
    }
}

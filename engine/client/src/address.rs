//! A server's URL. No message repeats it, as it may hold a password.

use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, io};

use fluent_uri::Uri;

use crate::Stream;

const MALFORMED: &str = "give the server as redis://HOST[:PORT][/DB], rediss://… or unix:///PATH. A \
    login goes before the host, as [USER]:PASSWORD@ with special characters percent-encoded. The \
    password can also be put in REDISCLI_AUTH";

#[derive(Clone)]
pub(crate) struct Address {
    place: Socket,
    /// The host's name, if the connection is to use TLS.
    pub(crate) tls_host: Option<String>,
    /// The arguments of `AUTH`; none if there is no password.
    pub(crate) login: Vec<Vec<u8>>,
}

#[derive(Clone)]
enum Socket {
    /// As `host:port`.
    Tcp(String),
    Unix(PathBuf),
}

impl Address {
    /// Also gives the database, if the URL names one.
    pub(crate) fn parse(url: &str) -> Result<(Self, Option<u32>), &'static str> {
        let url = Uri::parse(url.trim()).map_err(|_| MALFORMED)?;
        let is_plain = !url.has_query() && !url.has_fragment();
        let authority = url.authority().filter(|_| is_plain).ok_or(MALFORMED)?;
        let scheme = url.scheme().as_str().to_ascii_lowercase();
        let tls_host = (scheme == "rediss").then(|| authority.host().replace(['[', ']'], ""));
        let mut database = None;
        let place = match (&*scheme, url.path().as_str()) {
            ("unix", _) if authority.host().is_empty() => {
                let path = url.path().decode().to_bytes().into_owned();
                Socket::Unix(std::ffi::OsString::from_vec(path).into())
            }
            ("redis" | "rediss", path) if !authority.host().is_empty() => {
                let number = Some(path.trim_matches('/')).filter(|number| !number.is_empty());
                database = number.map(str::parse).transpose().map_err(|_| MALFORMED)?;
                let port = authority.port_to_u16().map_err(|_| MALFORMED)?.unwrap_or(6379);
                Socket::Tcp(format!("{}:{port}", authority.host()))
            }
            _ => return Err(MALFORMED),
        };
        let words = authority.userinfo().map(|info| match info.split_once(':') {
            Some((user, password)) => [user, password].map(|word| word.decode().to_bytes().into()),
            None => [info.decode().to_bytes().into(), Vec::new()],
        });
        let [user, mut password]: [Vec<u8>; 2] = words.unwrap_or_default();
        if password.is_empty() {
            password = env::var_os("REDISCLI_AUTH").unwrap_or_default().into_vec();
        }
        // As for redis-cli, a lone word before the `@` is then the password.
        let login = [user, password].into_iter().filter(|word| !word.is_empty()).collect();
        Ok((Self { place, tls_host, login }, database))
    }

    /// Its URL, without the login.
    pub(crate) fn public_url(&self) -> String {
        match self.place {
            Socket::Tcp(_) if self.tls_host.is_some() => format!("rediss://{self}"),
            Socket::Tcp(_) => format!("redis://{self}"),
            Socket::Unix(_) => format!("unix://{self}"),
        }
    }

    /// The same login, and TLS or none, at another place.
    pub(crate) fn at(&self, host: &str, port: u16) -> Self {
        let name =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let tls_host = self.tls_host.as_ref().map(|_| host.to_owned());
        Self { place: Socket::Tcp(name), tls_host, login: self.login.clone() }
    }

    pub(crate) fn connect(&self, timeout: Duration) -> io::Result<Box<dyn Stream>> {
        match &self.place {
            Socket::Tcp(name) => {
                let mut attempt = Err(io::ErrorKind::HostUnreachable.into());
                for address in name.to_socket_addrs()? {
                    attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, timeout));
                }
                let stream = attempt?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(timeout))?;
                stream.set_write_timeout(Some(timeout))?;
                Ok(Box::new(stream))
            }
            Socket::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_read_timeout(Some(timeout))?;
                stream.set_write_timeout(Some(timeout))?;
                Ok(Box::new(stream))
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Socket::Tcp(name) => f.write_str(name),
            Socket::Unix(path) => path.display().fmt(f),
        }
    }
}

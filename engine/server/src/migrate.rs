//! The connection of `MIGRATE`, which blocks, as it is used under the lock.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use amber_commands::{Address, Error, Migration};
use amber_resp::client::{Client, Value};
use amber_tls::rustls::{ClientConnection, StreamOwned};

use crate::config::Config;
use crate::dial::server_name;
use crate::listen::tls;

/// A slot is moved by many commands in a row, which share a connection.
const KEPT_FOR: Duration = Duration::from_secs(10);

trait Duplex: Read + Write + Send {}

impl<S: Read + Write + Send> Duplex for S {}

#[derive(Default)]
pub(crate) struct Migrator(Option<Connection>);

struct Connection {
    client: Client<Box<dyn Duplex>>,
    socket: TcpStream,
    /// The target, and what it was greeted with.
    identity: (Address, Vec<Vec<u8>>),
    used_at: Instant,
}

impl Migrator {
    pub(crate) fn send(
        &mut self,
        migration: &Migration<'_>,
        config: &Config,
    ) -> Vec<Result<(), Error>> {
        let mut answers = Vec::with_capacity(migration.count);
        let outcome = self.connection(migration, config).and_then(|mut connection| {
            connection
                .exchange(migration, &mut answers)
                .map_err(|error| lost("reading to", &error))?;
            self.0 = Some(Connection { used_at: Instant::now(), ..connection });
            Ok(())
        });
        answers.extend(outcome.err().map(Err));
        answers
    }

    pub(crate) fn close_if_idle(&mut self) {
        self.0.take_if(|connection| connection.used_at.elapsed() > KEPT_FOR);
    }

    fn connection(
        &mut self,
        migration: &Migration<'_>,
        config: &Config,
    ) -> Result<Connection, Error> {
        let greeting = migration.greeting.concat().into_iter().map(<[u8]>::to_vec);
        let identity = (migration.target.clone(), greeting.collect());
        if let Some(kept) = self.0.take().filter(|kept| kept.identity == identity && kept.is_open())
        {
            return Ok(kept);
        }
        let (stream, socket) =
            connect(migration, config).map_err(|error| lost("connecting to", &error))?;
        let mut client = Client::new(stream);
        for words in &migration.greeting {
            verdict(client.call(words).map_err(|error| lost("reading to", &error))?)?;
        }
        Ok(Connection { client, socket, identity, used_at: Instant::now() })
    }
}

impl Connection {
    /// A target that has closed it has left something to read.
    fn is_open(&self) -> bool {
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        let is_silent = peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        is_silent && self.socket.set_nonblocking(false).is_ok()
    }

    fn exchange(
        &mut self,
        migration: &Migration<'_>,
        answers: &mut Vec<Result<(), Error>>,
    ) -> io::Result<()> {
        set_timeout(&self.socket, migration.timeout)?;
        self.client.stream().get_mut().write_all(migration.restores)?;
        for _ in 0..migration.count {
            answers.push(verdict(self.client.receive()?));
        }
        Ok(())
    }
}

fn connect(migration: &Migration<'_>, config: &Config) -> io::Result<(Box<dyn Duplex>, TcpStream)> {
    let Address { host, port } = &migration.target;
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for address in (host.as_str(), *port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, migration.timeout));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    set_timeout(&socket, migration.timeout)?;
    let handle = socket.try_clone()?;
    let tls = tls::connector(config, config.cluster.protocol.uses_tls).map_err(io::Error::other)?;
    let Some(tls) = tls else { return Ok((Box::new(socket), handle)) };
    let session = ClientConnection::new(tls, server_name(host)?).map_err(io::Error::other)?;
    Ok((Box::new(StreamOwned::new(session, socket)), handle))
}

fn set_timeout(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout)).and(socket.set_write_timeout(Some(timeout)))
}

/// Only `OK` lets a key go.
fn verdict(reply: Value) -> Result<(), Error> {
    match reply {
        Value::Simple(text) if text == "OK" => Ok(()),
        Value::Error(text) => Err(refused(&text)),
        other => Err(refused(&other)),
    }
}

fn refused(reply: &dyn Display) -> Error {
    Error::new(format!("ERR Target instance replied with error: {reply}"))
}

fn lost(doing: &str, error: &io::Error) -> Error {
    Error::new(format!("IOERR error or timeout {doing} target instance: {error}"))
}

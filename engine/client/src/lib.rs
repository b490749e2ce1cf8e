//! The tools' way to a live server or a cluster: a pipelined connection, and its options.

mod address;
mod recipient;
mod router;
mod tls;
mod topology;

use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read, Write};

use amber_resp::client::{Client, Value};
use amber_text::{Escaped, Millis};

use address::Address;
pub use recipient::Recipient;
use tls::TlsArgs;
pub use topology::{Node, OpenSlot, Topology};

/// A pipeline is sent once it has this many commands, or this many bytes.
const MAX_QUEUED: usize = 1000;
const MAX_QUEUED_BYTES: usize = 1 << 20;

/// Why a server could not be reached or used. The text names the server and the next step, and
/// never a password.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The options of a command that writes to a server.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ServerArgs {
    /// The server, or any node of a cluster: redis://USER:PASSWORD@HOST:PORT, rediss://… or unix:///PATH. REDISCLI_AUTH can hold the password
    #[arg(long = "to", value_name = "URL")]
    url: String,
    #[command(flatten)]
    connection: ConnectArgs,
}

/// How to talk to a server.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ConnectArgs {
    /// Give up when the server is silent for this long
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    timeout: Millis,
    #[command(flatten)]
    tls: TlsArgs,
}

/// A server's address, with all that it takes to log in there.
#[derive(Clone)]
pub struct Endpoint {
    address: Address,
    connection: ConnectArgs,
}

trait Stream: Read + Write {}

impl<S: Read + Write> Stream for S {}

pub struct Server {
    client: Client<Box<dyn Stream>>,
    endpoint: Endpoint,
    db: u32,
    highest_known_db: u32,
    /// For each awaited reply, whether it is to a command of the caller's and not to a `SELECT`.
    awaited: Vec<bool>,
    queued_bytes: usize,
}

impl ServerArgs {
    /// Connects, logs in, and finds out whether the server is part of a cluster. A URL that names a
    /// database is refused.
    pub fn connect(&self) -> Result<Recipient, Error> {
        match self.connect_with_database()? {
            (recipient, None) => Ok(recipient),
            (_, Some(db)) => {
                Err(Error(format!("each key keeps its database, so leave /{db} out of the URL")))
            }
        }
    }

    /// The same for a caller that honours the URL's database. It is not selected.
    pub fn connect_with_database(&self) -> Result<(Recipient, Option<u32>), Error> {
        let (server, database) = self.connection.connect_with_database(&self.url)?;
        Ok((Recipient::new(server)?, database))
    }

    /// For a command that also reads from the server at `source`. Gives the options for that one.
    pub fn share_options_with(&mut self, source: &str) -> ConnectArgs {
        let all = self.connection.clone();
        let urls = [source, &self.url];
        self.connection = all.for_one_of(&self.url, &urls);
        all.for_one_of(source, &urls)
    }

    pub fn connection(&self) -> &ConnectArgs {
        &self.connection
    }
}

impl ConnectArgs {
    /// Connects and logs in, for work on all of a server. So the URL may name a database only if no
    /// other has keys.
    pub fn connect(&self, url: &str) -> Result<Server, Error> {
        let (mut server, database) = self.connect_with_database(url)?;
        if let Some(db) = database
            && !server.info()?.has_keys_only_in(db)
        {
            return Err(Error(format!(
                "this takes all databases of {}, so leave /{db} out of the URL",
                server.endpoint
            )));
        }
        Ok(server)
    }

    /// The same for a caller that honours the URL's database. It is not selected.
    pub fn connect_with_database(&self, url: &str) -> Result<(Server, Option<u32>), Error> {
        let (address, database) = Address::parse(url).map_err(|why| Error(why.into()))?;
        Ok((Endpoint { address, connection: self.clone() }.connect()?, database))
    }

    /// Where a command names several servers, the TLS options are for those that use TLS.
    pub fn for_one_of(&self, url: &str, all_urls: &[&str]) -> Self {
        let uses_tls =
            |url: &str| Address::parse(url).is_ok_and(|(address, _)| address.tls_host.is_some());
        let are_for_others = !uses_tls(url) && all_urls.iter().any(|other| uses_tls(other));
        let tls = if are_for_others { TlsArgs::default() } else { self.tls.clone() };
        Self { timeout: self.timeout, tls }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl Endpoint {
    /// Its URL, without the user and the password.
    pub fn public_url(&self) -> String {
        self.address.public_url()
    }

    /// Explains an `error` on a connection to it.
    pub fn lost(&self, error: &io::Error) -> Error {
        Error(match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("{} did not answer in time. --timeout allows it longer", self)
            }
            _ if error.get_ref().is_some_and(|cause| cause.is::<amber_tls::rustls::Error>()) => {
                format!("TLS with {} failed: {error}. See --cacert, --sni and --tls-cert", self)
            }
            _ => format!("lost the connection to {}: {error}", self),
        })
    }

    /// Another node of the same cluster.
    fn at(&self, host: &str, port: u16) -> Self {
        Self { address: self.address.at(host, port), connection: self.connection.clone() }
    }

    /// Connects and logs in.
    pub fn connect(&self) -> Result<Server, Error> {
        let Self { address, connection } = self;
        let stream = address
            .connect(connection.timeout.duration())
            .map_err(|error| Error(format!("cannot connect to {address}: {error}")))?;
        let stream = connection.tls.wrap(stream, address.tls_host.as_deref())?;
        let greeting = match &address.login[..] {
            [] => vec![b"PING".to_vec()],
            login => [&[b"AUTH".to_vec()], login].concat(),
        };
        let (client, endpoint, awaited) = (Client::new(stream), self.clone(), Vec::new());
        let mut server =
            Server { client, endpoint, db: 0, highest_known_db: 0, awaited, queued_bytes: 0 };
        let reply = server.client.call(&greeting).map_err(|error| server.lost(&error))?;
        // Only the code is shown, since a server without AUTH would quote the password back.
        if let Value::Error(text) = reply {
            let code = Escaped(text.split(|&byte| byte == b' ').next().unwrap_or_default());
            return Err(Error(format!(
                "{} answered {code:.20} on connecting. Check that it is ready, and the user and \
                 password, which go in the URL or in REDISCLI_AUTH",
                server.endpoint
            )));
        }
        Ok(server)
    }
}

impl Server {
    /// Its host and port, or its socket.
    pub fn name(&self) -> String {
        self.endpoint.to_string()
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// One command and its reply, which may be an error. Nothing may be queued.
    pub fn call(&mut self, words: &[&[u8]]) -> Result<Value, Error> {
        debug_assert!(self.awaited.is_empty());
        self.client.call(words).map_err(|error| self.lost(&error))
    }

    /// Must come before commands for `db` are queued: after a failed `SELECT` they would land in
    /// another database. Nothing may be queued, and no transaction open.
    pub fn require_db(&mut self, db: u32) -> Result<(), Error> {
        if db > self.highest_known_db {
            if let Some(error) = refusal(&self.call(&[b"SELECT", db.to_string().as_bytes()])?) {
                return Err(Error(format!(
                    "{} has no database {db}: {error}. Raise its `databases`",
                    self.endpoint
                )));
            }
            self.db = db;
            self.highest_known_db = db;
        }
        Ok(())
    }

    /// Adds a command to the pipeline that [`Self::exchange`] sends.
    pub fn queue(&mut self, db: u32, words: &[&[u8]]) {
        assert!(db <= self.highest_known_db, "`require_db` comes first");
        if std::mem::replace(&mut self.db, db) != db {
            self.client.queue(&["SELECT", &db.to_string()]);
            self.awaited.push(false);
        }
        self.client.queue(words);
        self.awaited.push(true);
        self.queued_bytes += words.iter().map(|word| word.len()).sum::<usize>();
    }

    /// Whether it is time for [`Self::exchange`].
    fn is_full(&self) -> bool {
        self.awaited.len() >= MAX_QUEUED || self.queued_bytes >= MAX_QUEUED_BYTES
    }

    /// Sends what is queued, and gives the replies in order.
    pub fn exchange(&mut self) -> Result<Vec<Value>, Error> {
        let mut replies = Vec::new();
        self.queued_bytes = 0;
        for is_wanted in std::mem::take(&mut self.awaited) {
            let reply = self.client.receive().map_err(|error| self.lost(&error))?;
            if is_wanted {
                replies.push(reply);
            } else if let Some(error) = refusal(&reply) {
                return Err(Error(format!("{} refused SELECT: {error}", self.endpoint)));
            }
        }
        Ok(replies)
    }

    /// Sends commands that are already encoded, past the queue.
    fn write(&mut self, commands: &[u8]) -> Result<(), Error> {
        self.client.stream().get_mut().write_all(commands).map_err(|error| self.lost(&error))
    }

    /// The replies to so many of the commands of [`Self::write`].
    fn read(&mut self, count: usize) -> Result<Vec<Value>, Error> {
        (0..count).map(|_| self.client.receive().map_err(|error| self.lost(&error))).collect()
    }

    /// Sends a command whose answer is no ordinary reply, and is to be read from [`Self::input`].
    pub fn send(&mut self, words: &[&[u8]]) -> Result<(), Error> {
        self.client.queue(words);
        self.client.flush().map_err(|error| self.lost(&error))
    }

    pub fn input(&mut self) -> &mut dyn BufRead {
        self.client.stream()
    }

    /// Explains an `error` on this connection.
    pub fn lost(&self, error: &io::Error) -> Error {
        self.endpoint.lost(error)
    }

    /// It is empty if the user may not ask.
    pub fn info(&mut self) -> Result<Info, Error> {
        let reply = self.call(&[b"INFO"])?;
        Ok(Info(String::from_utf8_lossy(reply.as_bytes().unwrap_or_default()).into_owned()))
    }
}

/// The answer to `INFO`.
pub struct Info(String);

impl Info {
    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
    }

    pub fn number<T: std::str::FromStr>(&self, field: &str) -> Option<T> {
        self.get(field)?.parse().ok()
    }

    /// False if it does not tell.
    fn has_keys_only_in(&self, db: u32) -> bool {
        let used = |line: &str| line.strip_prefix("db")?.split_once(":keys=")?.0.parse().ok();
        self.0.contains("# Keyspace") && self.0.lines().filter_map(used).all(|used: u32| used == db)
    }
}

/// The error in a reply, or the first in that of a transaction, as text that is safe to print.
pub fn refusal(reply: &Value) -> Option<String> {
    match reply {
        Value::Error(text) => Some(format!("{:.300}", Escaped(text.as_slice()))),
        Value::Array(replies) => replies.iter().find_map(refusal),
        _ => None,
    }
}

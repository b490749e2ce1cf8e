//! What a replay writes to: one server, or a cluster behind the same pipeline.

use amber_resp::client::Value;
use amber_resp::key_slot;

use crate::router::Router;
use crate::{Error, Server};

pub struct Recipient {
    /// The one in the URL.
    server: Server,
    cluster: Option<Router>,
}

impl Recipient {
    pub(crate) fn new(mut server: Server) -> Result<Self, Error> {
        let cluster = server.is_in_cluster()?.then(|| Router::new(&mut server)).transpose()?;
        Ok(Self { server, cluster })
    }

    pub fn name(&self) -> String {
        self.server.name()
    }

    pub fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Asks the server in the URL, and no other node. Nothing may be queued.
    pub fn call(&mut self, words: &[&[u8]]) -> Result<Value, Error> {
        self.server.call(words)
    }

    /// Must come before commands for `db` are queued. Nothing may be queued, and no transaction open.
    pub fn require_db(&mut self, db: u32) -> Result<(), Error> {
        if self.is_cluster() && db != 0 {
            return Err(Error(format!(
                "{} is in a cluster, which has no database {db}. `rdb-tools replay --db 0` sends \
                 only database 0, and `--to-db 0` puts all keys there",
                self.name()
            )));
        }
        self.server.require_db(db)
    }

    /// `key` is any of the command's keys. In a cluster, one without keys goes to every primary,
    /// and the errors of a transaction all come in the reply to its `EXEC`.
    pub fn queue(&mut self, db: u32, key: Option<&[u8]>, words: &[&[u8]]) {
        match &mut self.cluster {
            Some(cluster) => cluster.queue(key.map(key_slot), words),
            None => self.server.queue(db, words),
        }
    }

    /// Whether it is time for [`Self::exchange`].
    pub fn is_full(&self) -> bool {
        self.cluster.as_ref().map_or_else(|| self.server.is_full(), Router::is_full)
    }

    /// Sends what is queued, and gives the replies in order.
    pub fn exchange(&mut self) -> Result<Vec<Value>, Error> {
        match &mut self.cluster {
            Some(cluster) => cluster.exchange(),
            None => self.server.exchange(),
        }
    }
}

//! The server that is kept in step. It is written to in transactions that end with the checkpoint,
//! and that run only if the checkpoint before them is still there.

use amber_cli::Failure;
use amber_client::{Recipient, refusal};
use amber_resp::client::Value;
use amber_resp::parse_i64;
use amber_text::{Escaped, Time};

use super::checkpoint::Checkpoint;

pub(super) struct Target {
    server: Recipient,
    /// The checkpoint's name, in database 0.
    key: Vec<u8>,
    /// Its value, which is watched.
    watched: Option<Vec<u8>>,
    /// Something has happened that calls for a new connection, and a new look at the checkpoint.
    is_interrupted: bool,
}

pub(super) struct Transaction<'t> {
    target: &'t mut Target,
    db: u32,
    /// For each result of `EXEC`, whether it is that of a caller's command.
    is_wanted: Vec<bool>,
}

pub(super) struct Committed {
    /// One for each command that was added.
    pub(super) replies: Vec<Value>,
    /// The server's time after the last of them.
    pub(super) time: Time,
}

impl Target {
    pub(super) fn new(server: Recipient, key: &[u8]) -> Result<Self, Failure> {
        if server.is_cluster() {
            return Err(Failure::Unable(format!(
                "{} is in a cluster, where no transaction can hold both a write and the \
                 checkpoint. Follow into a single server, or replay once without --follow",
                server.name()
            )));
        }
        Ok(Self { server, key: key.to_vec(), watched: None, is_interrupted: false })
    }

    pub(super) fn name(&self) -> String {
        self.server.name()
    }

    /// For writes outside a transaction. The next one fails if the checkpoint was touched meanwhile.
    pub(super) fn server(&mut self) -> &mut Recipient {
        &mut self.server
    }

    /// Fails for the server that writes the log, and for any other that must not be emptied for it.
    pub(super) fn require_separate_from(&mut self, dataset_id: &str) -> Result<(), Failure> {
        let problem = if self.info_has(b"replication", "role:slave")? {
            "is a replica, and takes no writes. Name its primary, or another server"
        } else if self.info_has(b"persistence", &format!("dataset_id:{dataset_id}"))? {
            "has the dataset_id of this log, so it is the log's own server or began as a copy of \
             it. Name another server, or one that was started on an empty folder"
        } else {
            return Ok(());
        };
        Err(Failure::Unable(format!("{} {problem}", self.name())))
    }

    /// Reads the checkpoint, for the first time.
    pub(super) fn watch(&mut self) -> Result<Option<Checkpoint>, Failure> {
        let key = self.key.clone();
        self.ask(&[b"WATCH", &key])?;
        self.watched = self.ask(&[b"GET", &key])?.as_bytes().map(<[u8]>::to_vec);
        let parsed = self.watched.as_deref().map(|stored| {
            Checkpoint::parse(stored).ok_or_else(|| {
                Failure::Unable(format!(
                    "\"{}\" in {} is no checkpoint that this release can read. Use the release \
                     that wrote it, or give --checkpoint another name",
                    Escaped(&key),
                    self.name()
                ))
            })
        });
        parsed.transpose()
    }

    /// Notices, with nothing to write, that the server was restarted, emptied or taken over.
    pub(super) fn require_unchanged(&mut self) -> Result<(), Failure> {
        let key = self.key.clone();
        let stored = self.ask(&[b"GET", &key])?;
        if stored.as_bytes() == self.watched.as_deref() { Ok(()) } else { Err(self.changed()) }
    }

    pub(super) fn has_keys(&mut self) -> Result<bool, Failure> {
        self.info_has(b"keyspace", "db")
    }

    pub(super) fn has_libraries(&mut self) -> Result<bool, Failure> {
        // Redis 6.2 has no such command.
        let libraries = self.server.call(&[b"FUNCTION", b"LIST"])?;
        Ok(libraries.as_items().is_some_and(|libraries| !libraries.is_empty()))
    }

    pub(super) fn set_client_name(&mut self, name: &str) -> Result<(), Failure> {
        self.ask(&[b"CLIENT", b"SETNAME", name.as_bytes()]).map(drop)
    }

    pub(super) fn has_client(&mut self, name: &str) -> Result<bool, Failure> {
        let clients = self.ask(&[b"CLIENT", b"LIST"])?;
        let clients = String::from_utf8_lossy(clients.as_bytes().unwrap_or_default());
        Ok(clients.contains(&format!(" name={name} ")))
    }

    /// After a failure: whether another connection may fare better.
    pub(super) fn is_worth_another_try(&mut self) -> bool {
        const WORD: &[u8] = b"still there";
        if self.is_interrupted {
            return true;
        }
        self.server.queue(0, None, &[b"PING", WORD]);
        match self.server.exchange().as_deref() {
            Ok([reply @ Value::Error(_)]) => refusal(reply).is_some_and(|error| is_passing(&error)),
            // After a time-out, it may be the reply to an earlier command.
            Ok([reply]) => reply.as_bytes() != Some(WORD),
            _ => true,
        }
    }

    /// Its commands may use the databases up to `highest_db`.
    pub(super) fn begin(&mut self, highest_db: u32) -> Result<Transaction<'_>, Failure> {
        if self.is_interrupted {
            return Err(self.changed());
        }
        self.server.require_db(highest_db)?;
        // Not pipelined: if it is refused, the commands after it would run by themselves.
        self.ask(&[b"MULTI"])?;
        Ok(Transaction { target: self, db: 0, is_wanted: Vec::new() })
    }

    pub(super) fn store(&mut self, checkpoint: &Checkpoint) -> Result<(), Failure> {
        self.begin(0)?.commit(checkpoint).map(drop)
    }

    /// Whether a line of that section begins so.
    fn info_has(&mut self, section: &[u8], start: &str) -> Result<bool, Failure> {
        let info = self.ask(&[b"INFO", section])?;
        let mut lines = info.as_bytes().unwrap_or_default().split(|&byte| byte == b'\n');
        Ok(lines.any(|line| line.starts_with(start.as_bytes())))
    }

    /// One command in database 0, which must not fail.
    fn ask(&mut self, words: &[&[u8]]) -> Result<Value, Failure> {
        self.server.queue(0, None, words);
        let reply = self.server.exchange()?.pop().expect("each command has a reply");
        match refusal(&reply) {
            Some(error) => Err(self.refused(&Escaped(words[0]).to_string(), &error)),
            None => Ok(reply),
        }
    }

    fn refused(&mut self, what: &str, error: &str) -> Failure {
        self.is_interrupted |= is_passing(error);
        Failure::Unable(format!("{} refused {what}: {error}", self.name()))
    }

    fn changed(&mut self) -> Failure {
        self.is_interrupted = true;
        Failure::Unable(format!("something else has changed the checkpoint in {}", self.name()))
    }
}

impl Transaction<'_> {
    pub(super) fn add(&mut self, db: u32, words: &[&[u8]]) -> Result<(), Failure> {
        if words[0].eq_ignore_ascii_case(b"SWAPDB") {
            // It would go along to another database, and stay there.
            let key = self.target.key.clone();
            self.queue(0, &[b"DEL", &key], false);
        }
        self.queue(db, words, true);
        if !self.target.server.is_full() {
            return Ok(());
        }
        let Some(error) = self.target.server.exchange()?.iter().find_map(refusal) else {
            return Ok(());
        };
        self.target.ask(&[b"DISCARD"])?;
        Err(self.refused(&error))
    }

    pub(super) fn commit(mut self, checkpoint: &Checkpoint) -> Result<Committed, Failure> {
        let (key, value) = (self.target.key.clone(), checkpoint.encode());
        self.queue(0, &[b"SET", &key, &value], false);
        self.queue(0, &[b"TIME"], false);
        for words in [&[b"EXEC".as_slice()][..], &[b"WATCH", &key], &[b"GET", &key]] {
            self.target.server.queue(0, None, words);
        }
        let mut replies = self.target.server.exchange()?;
        let [executed, _, stored] = <[Value; 3]>::try_from(replies.split_off(replies.len() - 3))
            .expect("each command has a reply");
        let results = match executed {
            Value::Array(results) if results.len() == self.is_wanted.len() => results,
            Value::Error(_) => {
                let error = replies.iter().chain([&executed]).find_map(refusal);
                return Err(self.refused(&error.unwrap_or_default()));
            }
            _ => return Err(self.target.changed()),
        };
        // The results count even so, as they may tell of a failed write.
        self.target.is_interrupted |= stored.as_bytes() != Some(&value);
        self.target.watched = Some(value);
        let time = results.last().and_then(time_in).unwrap_or_else(Time::now);
        let wanted = results.into_iter().zip(self.is_wanted).filter(|(_, is_wanted)| *is_wanted);
        Ok(Committed { replies: wanted.map(|(result, _)| result).collect(), time })
    }

    fn queue(&mut self, db: u32, words: &[&[u8]], is_wanted: bool) {
        // The connection puts a `SELECT` before it, which has a result too.
        if std::mem::replace(&mut self.db, db) != db {
            self.is_wanted.push(false);
        }
        self.is_wanted.push(is_wanted);
        self.target.server.queue(db, None, words);
    }

    fn refused(&mut self, error: &str) -> Failure {
        self.target.refused("a transaction", error)
    }
}

/// Whether a server gives that error only for a while.
fn is_passing(error: &str) -> bool {
    ["LOADING", "BUSY ", "MISCONF"].iter().any(|start| error.starts_with(start))
}

/// In the reply to `TIME`.
fn time_in(reply: &Value) -> Option<Time> {
    let [seconds, micros] = reply.as_items()? else { return None };
    let [seconds, micros] = [seconds, micros].map(|number| parse_i64(number.as_bytes()?));
    Some(Time(seconds?.checked_mul(1000)?.checked_add(micros? / 1000)?))
}

//! Finds the keys and libraries of a dump that the server has already.

use amber_client::{Recipient, refusal};
use amber_rdb::{Key, Reader, Record, ValueReader};
use amber_resp::client::Value;
use amber_resp::key_slot;
use amber_text::{Counted, Escaped, Time};

use super::Replay;
use crate::key_map::SeriesLinks;
use crate::{Dump, Error, library_name};

const MAX_NAMED: usize = 10;

#[derive(Default)]
struct Survey {
    /// For each key and each library that is to be sent, in the dump's order.
    exists: Vec<bool>,
    /// What the awaited replies are about; `None` for a key that has expired.
    asked: Vec<Option<String>>,
    clashes: u64,
    first_clashes: Vec<String>,
}

/// Fails if there are any, unless the replay has a rule for them.
pub(super) fn find(
    dump: &Dump,
    server: &mut Recipient,
    replay: &Replay,
    is_held: impl Fn(&[u8]) -> bool,
) -> Result<Vec<bool>, Error> {
    let (mut survey, unread, Time(now)) = (Survey::default(), |e| dump.failure(&e), Time::now());
    let (mut reader, mut db) = (Reader::new(dump.bytes()).map_err(unread)?, 0);
    while let Some(record) = reader.next_record().map_err(unread)? {
        match record {
            Record::SelectDb(selected) => {
                survey.settle(server)?;
                server.require_db(selected)?;
                db = selected;
            }
            Record::Key(key, value) => {
                if server.is_cluster() {
                    note_parted_rules(dump, &key, value)?;
                }
                server.queue(db, Some(key.header.name), &[b"EXISTS", key.header.name]);
                let is_alive =
                    key.header.expires_at.is_none_or(|at| at >= now) || is_held(key.header.name);
                survey.asked.push(is_alive.then(|| describe(&key)));
            }
            Record::Function(source) if replay.sends_libraries() => {
                let name = library_name(&source.text());
                server.queue(db, None, &[b"FUNCTION", b"LIST", b"LIBRARYNAME", &name.0]);
                survey.asked.push(Some(format!("the library \"{name:.60}\"")));
            }
            Record::ModuleAux(module) => {
                dump.observer().note(format_args!("left out: data of {module} outside keys"));
            }
            _ => {}
        }
        if server.is_full() {
            survey.settle(server)?;
        }
    }
    survey.settle(server)?;
    if survey.clashes > 0 && !replay.rules.replace && !replay.skip_existing {
        return Err(Error::Unable(format!(
            "nothing was written, as {} already has {}, such as {}. Values are never merged: \
             pass --replace, or with `rdb-tools replay` --skip-existing",
            server.name(),
            Counted(survey.clashes, "name"),
            survey.first_clashes.join(", ")
        )));
    }
    Ok(survey.exists)
}

/// A node follows a rule of a time series only to a key that it has itself.
fn note_parted_rules(
    dump: &Dump,
    key: &Key<'_>,
    value: &mut ValueReader<&[u8]>,
) -> Result<(), Error> {
    for target in SeriesLinks::of(value)?.targets {
        if key_slot(&target) != key_slot(key.header.name) {
            dump.observer().note(format_args!(
                "warning: {} has a rule for \"{:.60}\", which is in another slot and may get no \
                 more samples. --rename-prefix can give both the same {{hash tag}}",
                describe(key),
                Escaped(&target)
            ));
        }
    }
    Ok(())
}

pub(super) fn describe(key: &Key<'_>) -> String {
    format!("\"{:.60}\" in db {}", Escaped(key.header.name), key.db)
}

impl Survey {
    fn settle(&mut self, server: &mut Recipient) -> Result<(), Error> {
        for (reply, subject) in server.exchange()?.into_iter().zip(self.asked.drain(..)) {
            if let Some(error) = refusal(&reply) {
                let (server, subject) = (server.name(), subject.as_deref().unwrap_or("a key"));
                return Err(Error::Unable(format!(
                    "nothing was written, as {server} would not look up {subject}: {error}"
                )));
            }
            let exists = reply != Value::Int(0) && reply != Value::Array(Vec::new());
            self.exists.push(exists);
            if let Some(subject) = subject.filter(|_| exists) {
                self.clashes += 1;
                self.first_clashes
                    .extend((self.first_clashes.len() < MAX_NAMED).then_some(subject));
            }
        }
        Ok(())
    }
}

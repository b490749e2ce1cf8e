//! Writes keys to the server, each whole or not at all.
//!
//! A string or a module's value is one command. Any other value is built in pieces under a draft
//! name, and renamed once the server has taken every piece.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use amber_client::{Recipient, refusal};
use amber_rdb::commands::Rebuilder;
use amber_rdb::exact::{ExactValue, is_exact_field};
use amber_rdb::{Key, KeyHeader, Kind, Part, Reader, Record, ValueReader, payload};
use amber_resp::client::Value;
use amber_resp::parse_i64;
use amber_text::{Counted, Time};

use super::clashes::describe;
use super::{ExpiryHolder, Replay, Replayed, draft_name};
use crate::{Dump, Error, library_name};

const MAX_DRAFTS: usize = 500;
/// The server's clock may be this far ahead of ours.
const CLOCK_SLACK_MS: i64 = 5000;
const EVICTED: &str = "it was evicted or removed while it was being built. Check `maxmemory`";

struct Sender<'a> {
    server: &'a mut Recipient,
    replay: &'a Replay,
    holder: Option<&'a mut dyn ExpiryHolder>,
    /// Follows the key in the name of each draft.
    draft_mark: String,
    drafts: Vec<Draft>,
    /// Waits for the next key, as its exact form may follow it.
    module_value: Option<ModuleValue>,
    awaited: Vec<(Step, String)>,
    report: Replayed,
}

struct Draft {
    db: u32,
    name: Vec<u8>,
    subject: String,
    /// From when on it may be gone by itself.
    ends: i64,
}

/// It must arrive under its own name: a renamed time series loses its rules with keys yet to come.
struct ModuleValue {
    db: u32,
    name: Vec<u8>,
    subject: String,
    expiry: Option<i64>,
    payload: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Step {
    Piece,
    /// Counts a draft's items: had it been evicted, later pieces would have begun it anew.
    Length {
        least: i64,
        ends: i64,
    },
    /// The command that gives a key its value.
    Key {
        ends: i64,
    },
    Library,
}

impl Step {
    const ANY_KEY: Self = Self::Key { ends: i64::MAX };
}

/// `exists` tells of each key and library in turn whether the server had it.
pub(super) fn send<'a>(
    dump: &Dump,
    server: &'a mut Recipient,
    replay: &'a Replay,
    exists: &[bool],
    holder: Option<&'a mut dyn ExpiryHolder>,
) -> Result<Replayed, Error> {
    let report = Replayed { server: server.name(), dry_run: replay.dry_run, ..Replayed::default() };
    let draft_mark = format!(":replay-draft-{:08x}", fastrand::u32(..));
    let mut sender = Sender {
        server,
        replay,
        holder,
        draft_mark,
        drafts: Vec::new(),
        module_value: None,
        awaited: Vec::new(),
        report,
    };
    match sender.send_all(dump, exists) {
        Err(Error::Unable(cause)) => Err(sender.give_up(&cause)),
        other => other.map(|()| sender.report),
    }
}

impl Sender<'_> {
    fn send_all(&mut self, dump: &Dump, exists: &[bool]) -> Result<(), Error> {
        let (unread, progress) = (|error| dump.failure(&error), dump.progress());
        let (mut reader, mut exists) = (Reader::new(dump.bytes()).map_err(unread)?, exists.iter());
        let (began, mut begun) = (Instant::now(), 0);
        while let Some(record) = reader.next_record().map_err(unread)? {
            match record {
                Record::Key(mut key, value) => {
                    self.send_module_value()?;
                    self.give_holder_its_turn()?;
                    let KeyHeader { name, expires_at, .. } = key.header;
                    key.header.expires_at = expires_at.map(|at| self.held(key.db, name, None, at));
                    let exists = exists.next() == Some(&true);
                    if key.header.expires_at.is_some_and(|at| at < Time::now().0) {
                        self.report.expired += 1;
                    } else if self.wants(Step::ANY_KEY, exists) {
                        self.keep_to_rate(began, begun)?;
                        self.send_key(dump, key, value)?;
                        begun += 1;
                    }
                    progress.reach(value.offset());
                }
                Record::Aux { name, value } if is_exact_field(name) => {
                    if let Some(exact) = ExactValue::decode(&value.text())
                        && let Some(waiting) = &mut self.module_value
                        && (waiting.db, &waiting.name[..]) == (exact.db, exact.key)
                    {
                        waiting.payload = exact.payload.to_vec();
                    }
                }
                Record::Function(source) if self.replay.sends_libraries() => {
                    let source = source.text();
                    if self.wants(Step::Library, exists.next() == Some(&true)) {
                        let subject = format!("the library \"{:.60}\"", library_name(&source));
                        let words: [&[u8]; 4] = [b"FUNCTION", b"LOAD", b"REPLACE", &source];
                        self.queue(0, None, &words, Step::Library, subject)?;
                    }
                }
                _ => {}
            }
        }
        self.send_module_value()?;
        self.publish()
    }

    fn give_holder_its_turn(&mut self) -> Result<(), Error> {
        if !self.holder.as_ref().is_some_and(|holder| holder.needs_turn()) {
            return Ok(());
        }
        self.publish()?;
        self.holder.as_mut().map_or(Ok(()), |holder| holder.take_turn(self.server))
    }

    /// The time to send for an expiry.
    fn held(&mut self, db: u32, key: &[u8], field: Option<&[u8]>, expiry: i64) -> i64 {
        match &mut self.holder {
            Some(holder) if holder.holds(key) => holder.hold(db, key, field, expiry),
            _ => expiry,
        }
    }

    /// Whether something is to be sent. What is not is counted here.
    fn wants(&mut self, step: Step, exists: bool) -> bool {
        if exists && !self.replay.rules.replace {
            self.report.skipped += 1;
            return false;
        }
        self.report.replaced += u64::from(exists);
        if self.replay.dry_run {
            self.count(step);
        }
        !self.replay.dry_run
    }

    fn count(&mut self, step: Step) {
        self.report.keys += u64::from(matches!(step, Step::Key { .. }));
        self.report.libraries += u64::from(matches!(step, Step::Library));
    }

    fn keep_to_rate(&mut self, began: Instant, keys_begun: u64) -> Result<(), Error> {
        let Some(rate) = self.replay.rate else { return Ok(()) };
        let due = Duration::from_secs(keys_begun) / rate.get();
        if due > began.elapsed() {
            self.publish()?;
            thread::sleep(due.saturating_sub(began.elapsed()));
        }
        Ok(())
    }

    fn send_key(
        &mut self,
        dump: &Dump,
        key: Key<'_>,
        value: &mut ValueReader<&[u8]>,
    ) -> Result<(), Error> {
        let (name, db, subject) = (key.header.name, key.db, describe(&key));
        if key.kind == Kind::String
            && !key.is_never_evicted
            && let Some(Part::String(text)) = value.next_part().map_err(|e| dump.failure(&e))?
        {
            let (text, expiry) = (text.text(), key.header.expires_at.map(|at| at.to_string()));
            let mut words = vec![b"SET", name, &text];
            words.extend(expiry.iter().flat_map(|at| [b"PXAT", at.as_bytes()]));
            words.extend((!self.replay.rules.replace).then_some(b"NX".as_slice()));
            return self.queue(db, Some(name), &words, Step::ANY_KEY, subject);
        }
        if matches!(key.kind, Kind::Module(_)) && !key.is_never_evicted {
            let payload = payload::dump_raw(value.raw().map_err(|error| dump.failure(&error))?);
            let expiry = key.header.expires_at;
            self.module_value =
                Some(ModuleValue { db, name: name.into(), subject, expiry, payload });
            return Ok(());
        }
        let draft_name = self.draft_name(name);
        let length = lasting_length(value).map_err(|error| dump.failure(&error))?;
        let ends = match length {
            Some(("HLEN" | "SCARD", 0)) => i64::MIN,
            _ => key.header.expires_at.unwrap_or(i64::MAX),
        };
        self.drafts.push(Draft { db, name: name.to_vec(), subject: subject.clone(), ends });
        let mut failure = None;
        let queue_piece = |words: &[&[u8]]| {
            self.queue_piece(&key, words, &subject).map_err(|error| {
                failure = Some(error);
                io::ErrorKind::Other.into()
            })
        };
        let draft = Key { header: KeyHeader { name: &draft_name, ..key.header }, ..key };
        let built = Rebuilder::calling(queue_piece).with_idempotency().key(&draft, value);
        built.map_err(|error| failure.unwrap_or_else(|| dump.copy_failure(error)))?;
        if let Some((count, least)) = length {
            self.queue(
                db,
                Some(name),
                &[count.as_bytes(), &draft_name],
                Step::Length { least, ends },
                subject,
            )?;
        }
        if self.drafts.len() >= MAX_DRAFTS { self.publish() } else { Ok(()) }
    }

    fn send_module_value(&mut self) -> Result<(), Error> {
        let Some(ModuleValue { db, name, subject, expiry, payload }) = self.module_value.take()
        else {
            return Ok(());
        };
        let expiry = expiry.unwrap_or(0).to_string();
        let mut words = vec![b"RESTORE", &name[..], expiry.as_bytes(), &payload, b"ABSTTL"];
        words.extend(self.replay.rules.replace.then_some(b"REPLACE".as_slice()));
        self.queue(db, Some(&name), &words, Step::ANY_KEY, subject)
    }

    fn queue_piece(&mut self, key: &Key<'_>, words: &[&[u8]], subject: &str) -> Result<(), Error> {
        let (db, name) = (key.db, key.header.name);
        match *words {
            // A draft's name is new, and the server's database is looked after elsewhere.
            [b"SELECT" | b"DEL", _] => Ok(()),
            [command @ b"HPEXPIREAT", draft, at, keyword, count, field]
                if let Some(at) = parse_i64(at) =>
            {
                let at = self.held(db, name, Some(field), at).to_string();
                let words = [command, draft, at.as_bytes(), keyword, count, field];
                self.queue(db, Some(name), &words, Step::Piece, subject.to_owned())
            }
            _ => self.queue(db, Some(name), words, Step::Piece, subject.to_owned()),
        }
    }

    fn draft_name(&self, name: &[u8]) -> Vec<u8> {
        match self.server.is_cluster() {
            true => draft_name::in_same_slot(name, &self.draft_mark),
            false => [name, self.draft_mark.as_bytes()].concat(),
        }
    }

    /// Gives the drafts their names. One whose name was taken meanwhile is removed.
    fn publish(&mut self) -> Result<(), Error> {
        self.settle()?;
        for Draft { db, name, subject, ends } in &self.drafts {
            let draft = self.draft_name(name);
            let rename = if self.replay.rules.replace { "RENAME" } else { "RENAMENX" };
            self.server.queue(*db, Some(name), &[rename.as_bytes(), &draft, name]);
            self.awaited.push((Step::Key { ends: *ends }, subject.clone()));
        }
        let skipped = self.report.skipped;
        self.settle()?;
        if self.report.skipped > skipped {
            self.remove_drafts()?;
        }
        self.drafts.clear();
        Ok(())
    }

    fn queue(
        &mut self,
        db: u32,
        key: Option<&[u8]>,
        words: &[&[u8]],
        step: Step,
        subject: String,
    ) -> Result<(), Error> {
        self.server.queue(db, key, words);
        self.awaited.push((step, subject));
        if self.server.is_full() { self.settle() } else { Ok(()) }
    }

    fn settle(&mut self) -> Result<(), Error> {
        let mut first_problem = None;
        let replies = self.server.exchange()?;
        for (reply, (step, subject)) in replies.into_iter().zip(std::mem::take(&mut self.awaited)) {
            let problem = self.judge(step, &reply).err();
            first_problem = first_problem.or(problem.map(|problem| (subject, problem)));
        }
        first_problem.map_or(Ok(()), |(subject, error)| {
            Err(Error::Unable(format!("{} refused {subject}: {error}", self.report.server)))
        })
    }

    /// Counts what the reply confirms, or says what is wrong.
    fn judge(&mut self, step: Step, reply: &Value) -> Result<(), String> {
        let has_ended = |ends: i64| ends <= Time::now().0 + CLOCK_SLACK_MS;
        match (step, refusal(reply), reply) {
            (Step::Key { ends }, Some(error), _) if error == "ERR no such key" => {
                has_ended(ends).then(|| self.report.expired += 1).ok_or(EVICTED)?;
            }
            (Step::Key { .. }, Some(error), _) if error.starts_with("BUSYKEY") => {
                self.note_taken()?
            }
            (_, Some(error), _) => return Err(error),
            (Step::Length { ends, .. }, _, Value::Int(0)) if has_ended(ends) => {}
            (Step::Length { least, .. }, _, &Value::Int(found)) if found < least => Err(EVICTED)?,
            (Step::Key { .. }, _, Value::Null | Value::Int(0)) => self.note_taken()?,
            _ => self.count(step),
        }
        Ok(())
    }

    fn note_taken(&mut self) -> Result<(), &'static str> {
        if !self.replay.skip_existing {
            return Err("another client has just made that key");
        }
        self.report.skipped += 1;
        Ok(())
    }

    /// Tells whether the server has done it.
    fn remove_drafts(&mut self) -> Result<bool, Error> {
        for Draft { db, name, .. } in &self.drafts {
            self.server.queue(*db, Some(name), &[b"DEL", &self.draft_name(name)]);
        }
        Ok(self.server.exchange()?.iter().all(|reply| refusal(reply).is_none()))
    }

    fn give_up(&mut self, cause: &str) -> Error {
        let leftovers = match self.remove_drafts() {
            Ok(true) => String::new(),
            _ => format!(" Delete any keys that match *{}*.", self.draft_mark),
        };
        let rule = if self.replay.rules.replace { "--replace" } else { "--skip-existing" };
        Error::Unable(format!(
            "{cause}\nThe server has confirmed {}, and no key is half written. To finish, run \
             `rdb-tools replay` with {rule}.{leftovers}",
            Counted(self.report.keys, "key")
        ))
    }
}

/// The command that counts a value's items, and how many of them have no TTL. It stays unread.
fn lasting_length(
    value: &mut ValueReader<&[u8]>,
) -> Result<Option<(&'static str, i64)>, amber_rdb::Error> {
    let command = match value.kind() {
        Kind::List => "LLEN",
        Kind::Set => "SCARD",
        Kind::SortedSet => "ZCARD",
        Kind::Hash => "HLEN",
        Kind::Stream => "XLEN",
        Kind::Array => "ARCOUNT",
        _ => return Ok(None),
    };
    let expiring_members = value.member_expiries()?.iter().count() as i64;
    let (mut copy, mut count) = (value.peek()?.read()?, -expiring_members);
    if copy.kind() == Kind::Stream {
        while let Some(Part::StreamNode(node)) = copy.next_part()? {
            count += node.entries().count() as i64;
        }
    } else if copy.kind() == Kind::Array {
        // A repeated index counts once. Servers write them in ascending order.
        let mut highest = None;
        while let Some(part) = copy.next_part()? {
            if let Part::ArraySlot(index, _) = part {
                count += i64::from(Some(index) > highest);
                highest = highest.max(Some(index));
            }
        }
    } else {
        copy.for_each_item(|item| {
            count += i64::from(item.expires_at().is_none());
            Ok::<_, amber_rdb::Error>(())
        })?;
    }
    Ok(Some((command, count)))
}

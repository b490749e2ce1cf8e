//! Sends a log's base and commands, in order, and watches the replies.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use amber_aof::{Kind, Rdb};
use amber_cli::Failure;
use amber_client::Recipient;
use amber_commands::logged;
use amber_convert::{Error, ExpiryHolder, replay_base};
use amber_disk::File;
use amber_drafts::interrupt::Stop;
use amber_text::{Counted, Time};

use super::client_form::{ClientForm, failure_in};
use super::expiries::Retiming;
use super::holds::Holds;
use super::later_uses::LaterUses;
use super::mapping::Mapping;
use super::{Args, Replayed};
use crate::data::{as_dump, surely_expired_before};
use crate::{Entry, Player};

/// For every so many commands that have succeeded, one more is sent ahead of the replies.
const SUCCESSES_PER_LOOKAHEAD: u64 = 100;
/// A pause is cut into pieces of this length, between which the holds are looked after.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) struct Sender<'a> {
    server: Recipient,
    args: &'a Args,
    mapping: &'a Mapping,
    holder: Holder,
    form: ClientForm,
    /// When the first command was sent, and its time in the log.
    began: Option<(Instant, Time)>,
    queued: u64,
    has_skipped: bool,
    report: Replayed,
}

struct Holder {
    holds: Holds,
    uses: LaterUses,
    /// A signal must wait until the holds are released.
    stop: Stop,
}

impl ExpiryHolder for Holder {
    fn holds(&self, key: &[u8]) -> bool {
        self.uses.is_needed_after(key, 0)
    }

    fn hold(&mut self, db: u32, key: &[u8], field: Option<&[u8]>, expiry: i64) -> i64 {
        self.holds.hold(db, key, field, expiry)
    }

    fn needs_turn(&self) -> bool {
        self.holds.need_renewal() || self.stop.is_requested()
    }

    fn take_turn(&mut self, server: &mut Recipient) -> Result<(), Error> {
        if self.stop.is_requested() {
            return Err(Error::Unable("the replay was interrupted by a signal".into()));
        }
        self.holds.renew(server)
    }
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        mut server: Recipient,
        args: &'a Args,
        mapping: &'a Mapping,
        uses: LaterUses,
    ) -> Result<Self, Failure> {
        let holder = Holder { holds: Holds::new(&mut server)?, uses, stop: Stop::new() };
        let report = Replayed { server: server.name(), ..Replayed::default() };
        let form = ClientForm::default();
        Ok(Self {
            server,
            args,
            mapping,
            holder,
            form,
            began: None,
            queued: 0,
            has_skipped: false,
            report,
        })
    }

    /// Releases the holds, however the replay has gone.
    pub(super) fn finish(mut self, played: Result<(), Failure>) -> Result<Replayed, Failure> {
        let holds = &mut self.holder.holds;
        let failure = match played.and_then(|()| Ok(holds.release_all(&mut self.server)?)) {
            Ok(()) => return Ok(self.report),
            Err(failure) if !holds.are_any() => return Err(failure),
            Err(failure) => failure,
        };
        // That connection may be broken, or in the middle of a transaction.
        drop(self.server);
        let connected = self.args.server.connect_with_database().map_err(Error::from);
        match connected.and_then(|(mut server, _)| holds.release_all(&mut server)) {
            Ok(()) => Err(failure),
            Err(cause) => Err(Failure::Unable(format!(
                "{}\nSome keys or fields may keep a TTL of a minute or so in place of their own, \
                 as that could not be set: {cause}",
                failure.into_message()
            ))),
        }
    }

    /// `None` if it need not wait.
    fn due(&mut self, entry: &Entry<'_>) -> Option<Instant> {
        let (speed, time) = self.args.speed.zip(entry.time).filter(|_| !entry.in_base)?;
        let time = Time(time.0.saturating_sub(entry.stepped_ms));
        let (began, first) = *self.began.get_or_insert((Instant::now(), time));
        let seconds = time.0.saturating_sub(first.0).max(0) as f64 / 1000.0 / speed;
        began.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    }

    /// Returns at `due`, or at once without one. All that was sent must have been answered.
    fn pause_before(&mut self, next: &Entry<'_>, due: Option<Instant>) -> Result<(), Failure> {
        loop {
            if self.holder.needs_turn() {
                self.holder.take_turn(&mut self.server).map_err(|cause| cut_short(cause, next))?;
            }
            match due.and_then(|due| due.checked_duration_since(Instant::now())) {
                Some(left) => self.holder.stop.sleep(left.min(LONGEST_SLEEP)),
                None => return Ok(()),
            };
        }
    }

    /// The keys of these commands that only a skip has kept from expiring before them.
    fn overdue_keys<'e>(&mut self, entries: &[Entry<'e>]) -> Vec<(u32, &'e [u8])> {
        let mut overdue = Vec::new();
        for entry in entries.iter().filter(|_| self.has_skipped) {
            let Some(limit) = surely_expired_before(entry) else { continue };
            let known = self.holder.holds.keys(entry.db);
            let is_overdue = |key: &&[u8]| {
                known.get(*key).and_then(|expiries| expiries.key).is_some_and(|at| at < limit)
            };
            overdue.extend(logged::keys(entry.args).filter(is_overdue).map(|key| (entry.db, key)));
        }
        overdue
    }

    /// Returns how many commands that takes.
    fn queue(&mut self, entry: &Entry<'_>) -> usize {
        self.queued += 1;
        let Holder { holds, uses, .. } = &mut self.holder;
        let retimed = Retiming { holds, uses, number: self.queued, db: entry.db }.apply(entry.args);
        let words = retimed.as_ref().map(|words| Vec::from_iter(words.iter().map(Cow::as_ref)));
        let key = if self.server.is_cluster() { logged::keys(entry.args).next() } else { None };
        let words = words.as_deref().unwrap_or(entry.args);
        let Some(commands) = self.form.of(words) else {
            self.server.queue(entry.db, key, words);
            return 1;
        };
        commands.iter().for_each(|words| self.server.queue(entry.db, key, words));
        commands.len()
    }

    /// Takes the replies to what was `sent`, which has an entry for each of them, and empties that.
    fn settle(&mut self, sent: &mut Vec<&Entry<'_>>) -> Result<(), Failure> {
        let Some(first) = sent.first() else { return Ok(()) };
        let replies = self.server.exchange().map_err(|cause| cut_short(cause.into(), first))?;
        let mut errors =
            replies.iter().enumerate().filter_map(|(at, reply)| Some((at, failure_in(reply)?)));
        let count =
            |sent: &[&Entry<'_>]| sent.chunk_by(|one, next| one.id == next.id).count() as u64;
        let Some((place, error)) = errors.next() else {
            self.report.commands += count(sent);
            sent.clear();
            return Ok(());
        };
        let later = match count(&sent[place..]) - 1 {
            0 => "No later command was sent.".to_owned(),
            count => format!(
                "The pipeline had carried {} already; --no-pipeline prevents that.",
                Counted(count, "later command")
            ),
        };
        let (server, command) = (&self.report.server, sent[place].brief());
        Err(Failure::Unable(format!("{server} refused {command}: {error}\n{later}")))
    }
}

impl Player for Sender<'_> {
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        let verdict = Rdb::verify(file)?;
        if let Rdb::Read { len } = verdict {
            let Self { server, args, mapping: Mapping { names, map }, holder, .. } = self;
            let sent =
                replay_base(&as_dump(file, len)?, server, &args.base_rules, names, map, holder)?;
            self.report.base_keys += sent.keys;
        }
        Ok(verdict)
    }

    fn skips(&mut self) {
        self.has_skipped = true;
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        // What a cluster cannot take was looked for beforehand.
        if !self.server.is_cluster() {
            self.server.require_db(entries.iter().map(|entry| entry.db).max().unwrap_or(0))?;
        }
        self.form.prepare(&mut self.server, entries)?;
        let mut sent = Vec::new();
        for unit in units(entries) {
            let due = self.due(&unit[0]).filter(|&due| due > Instant::now());
            if due.is_some() || self.holder.needs_turn() {
                self.settle(&mut sent)?;
                self.pause_before(&unit[0], due)?;
            }
            for (db, key) in self.overdue_keys(unit) {
                self.settle(&mut sent)?;
                self.holder.holds.release_key(&mut self.server, db, key)?;
            }
            for entry in unit {
                let is_far_ahead =
                    sent.len() as u64 > self.report.commands / SUCCESSES_PER_LOOKAHEAD;
                if is_far_ahead || self.args.no_pipeline || self.server.is_full() {
                    self.settle(&mut sent)?;
                }
                sent.extend(std::iter::repeat_n(entry, self.queue(entry)));
            }
        }
        self.settle(&mut sent)
    }
}

/// Each transaction, and each command outside one.
fn units<'a, 'e>(entries: &'a [Entry<'e>]) -> impl Iterator<Item = &'a [Entry<'e>]> {
    let mut is_open = false;
    entries.split_inclusive(move |entry| {
        is_open = entry.kind == Kind::Multi || is_open && entry.kind != Kind::Exec;
        !is_open
    })
}

fn cut_short(cause: Error, next: &Entry<'_>) -> Failure {
    Failure::Unable(format!("{cause}\nAll before {} was applied.", next.brief()))
}

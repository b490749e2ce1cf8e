//! Keeps the server from expiring what later commands of the log still need.
//!
//! A logged TTL may have run out long ago, and the next command may extend it or copy its value.
//! So such a key or field is *held*: it is sent with a TTL that ends about a minute from now, which
//! is renewed as long as the replay runs, and at the end replaced by the logged one. It is never
//! without a TTL, so even a replay that is killed leaves nothing behind for good.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use amber_client::{Recipient, refusal};
use amber_convert::Error;
use amber_resp::client::Value;
use amber_text::{Escaped, Time};

/// Holds are renewed when they have this long left, for twice as long.
const MARGIN_MS: i64 = 30_000;
/// The margin grows by the time that a renewal may take.
const RENEWALS_PER_MS: i64 = 10;
/// So many TTLs are looked up and set at a time.
const BATCH_LEN: usize = 1000;

/// The last expiries that the log has given to one key and to its fields. The key's may be out of
/// date, as a collection can be emptied and begun anew, so the server is asked before one is set.
#[derive(Clone, Default)]
pub(super) struct Expiries {
    pub(super) key: Option<i64>,
    pub(super) fields: HashMap<Vec<u8>, i64>,
}

pub(super) type Keys = HashMap<Vec<u8>, Expiries>;

pub(super) struct Holds {
    databases: BTreeMap<u32, Keys>,
    /// On the server, each of those expiries that is earlier than this stands at this time.
    until: i64,
    /// No more than so many do.
    held: i64,
    clock: ServerClock,
}

/// A key or a field, with its logged expiry.
#[derive(Clone, Copy)]
struct Logged<'a> {
    db: u32,
    key: &'a [u8],
    field: Option<&'a [u8]>,
    expiry: i64,
}

impl Holds {
    pub(super) fn new(server: &mut Recipient) -> Result<Self, Error> {
        let clock = ServerClock::read(server)?;
        let until = clock.now() + 2 * MARGIN_MS;
        Ok(Self { databases: BTreeMap::new(), until, held: 0, clock })
    }

    /// It only keeps track of the expiries, and leaves each as it is.
    pub(super) fn never_holding() -> Self {
        let clock = ServerClock::showing(Time::now().0);
        Self { databases: BTreeMap::new(), until: i64::MIN, held: 0, clock }
    }

    pub(super) fn keys(&mut self, db: u32) -> &mut Keys {
        self.databases.entry(db).or_default()
    }

    pub(super) fn forget_all(&mut self) {
        self.databases.clear();
    }

    /// Notes an expiry of the key or of one of its fields, and returns the time to send for it.
    pub(super) fn hold(&mut self, db: u32, key: &[u8], field: Option<&[u8]>, expiry: i64) -> i64 {
        let expiries = self.keys(db).entry(key.to_vec()).or_default();
        match field {
            Some(field) => _ = expiries.fields.insert(field.to_vec(), expiry),
            None => expiries.key = Some(expiry),
        }
        self.held += i64::from(expiry < self.until);
        expiry.max(self.until)
    }

    /// For an expiry that the server no longer has, or has just as it was logged.
    pub(super) fn forget(&mut self, db: u32, key: &[u8], field: Option<&[u8]>) {
        let keys = self.keys(db);
        let Some(expiries) = keys.get_mut(key) else { return };
        match field {
            Some(field) => _ = expiries.fields.remove(field),
            None => expiries.key = None,
        }
        if expiries.key.is_none() && expiries.fields.is_empty() {
            keys.remove(key);
        }
    }

    pub(super) fn are_any(&self) -> bool {
        self.earlier_than(self.until).next().is_some()
    }

    pub(super) fn need_renewal(&self) -> bool {
        self.clock.now() + self.margin() > self.until
    }

    /// Like all that takes a server here, it needs one with nothing queued and no open transaction.
    pub(super) fn renew(&mut self, server: &mut Recipient) -> Result<(), Error> {
        let deadline = self.deadline();
        self.held = self.earlier_than(self.until).count() as i64;
        self.until = self.until.max(self.clock.now() + 2 * self.margin());
        self.held = self.earlier_than(self.until).count() as i64;
        self.set_all(server, self.earlier_than(self.until), |_| self.until)?;
        self.require_before(deadline)
    }

    /// Gives everything its logged expiry, which removes what has expired.
    pub(super) fn release_all(&mut self, server: &mut Recipient) -> Result<(), Error> {
        self.set_all(server, self.earlier_than(self.until), |expiry| expiry)?;
        self.forget_all();
        self.require_before(self.deadline())
    }

    pub(super) fn release_key(
        &mut self,
        server: &mut Recipient,
        db: u32,
        key: &[u8],
    ) -> Result<(), Error> {
        let expiry = self.keys(db).get(key).and_then(|expiries| expiries.key);
        let logged = expiry.map(|expiry| Logged { db, key, field: None, expiry });
        self.set_all(server, logged.into_iter(), |expiry| expiry)?;
        self.forget(db, key, None);
        Ok(())
    }

    fn margin(&self) -> i64 {
        MARGIN_MS + self.held / RENEWALS_PER_MS
    }

    /// When the server begins to expire what is held.
    fn deadline(&self) -> i64 {
        if self.held > 0 { self.until } else { i64::MAX }
    }

    fn require_before(&self, deadline: i64) -> Result<(), Error> {
        if self.clock.now() < deadline {
            return Ok(());
        }
        Err(Error::Unable(
            "the replay stood still for so long that the server may have expired keys which the \
             log still needed. Empty the server, and replay again"
                .into(),
        ))
    }

    fn earlier_than(&self, time: i64) -> impl Iterator<Item = Logged<'_>> {
        let keys = self.databases.iter().flat_map(|(&db, keys)| keys.iter().map(move |e| (db, e)));
        let all = keys.flat_map(|(db, (key, expiries))| {
            let fields = expiries.fields.iter().map(|(field, &at)| (Some(field.as_slice()), at));
            let both = fields.chain(expiries.key.map(|at| (None, at)));
            both.map(move |(field, expiry)| Logged { db, key, field, expiry })
        });
        all.filter(move |logged| logged.expiry < time)
    }

    /// Sets the expiries of those that still have the TTL which they were sent.
    fn set_all<'a>(
        &self,
        server: &mut Recipient,
        mut all: impl Iterator<Item = Logged<'a>>,
        new_expiry: impl Fn(i64) -> i64,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        loop {
            let mut batch: Vec<_> = all.by_ref().take(BATCH_LEN).collect();
            if batch.is_empty() {
                return outcome;
            }
            let now = self.clock.now();
            let ttls = ask_each(server, &batch, |logged| logged.request("PTTL", None))?;
            let mut ttls = ttls.into_iter();
            batch.retain(|logged| {
                let longest = logged.expiry.max(self.until) - now + MARGIN_MS;
                ttls.next().flatten().is_some_and(|ttl| (0..=longest).contains(&ttl))
            });
            let answers = ask_each(server, &batch, |logged| match new_expiry(logged.expiry) {
                // A server that is out of memory refuses `HPEXPIREAT`.
                at if at < now
                    && let Some(field) = logged.field =>
                {
                    vec![b"HDEL".into(), logged.key.into(), field.into()]
                }
                at => logged.request("PEXPIREAT", Some(at)),
            });
            // One refusal must not leave all later keys held.
            outcome = outcome.and(answers.map(drop));
        }
    }
}

impl Logged<'_> {
    /// `command` for a key, or its form for hashes for a field.
    fn request(&self, command: &str, time: Option<i64>) -> Vec<Vec<u8>> {
        let prefix = if self.field.is_some() { "H" } else { "" };
        let mut words = vec![format!("{prefix}{command}").into(), self.key.into()];
        words.extend(time.map(|time| time.to_string().into()));
        if let Some(field) = self.field {
            words.extend([b"FIELDS".into(), b"1".into(), field.into()]);
        }
        words
    }
}

/// Returns the number that each request is answered with.
fn ask_each(
    server: &mut Recipient,
    batch: &[Logged<'_>],
    request: impl Fn(&Logged<'_>) -> Vec<Vec<u8>>,
) -> Result<Vec<Option<i64>>, Error> {
    // `MOVE` and its kin take keys to databases in which no command has run.
    server.require_db(batch.iter().map(|logged| logged.db).max().unwrap_or(0))?;
    for logged in batch {
        let words = request(logged);
        server.queue(logged.db, Some(logged.key), &Vec::from_iter(words.iter().map(Vec::as_slice)));
    }
    let replies = server.exchange()?;
    let number = |(reply, logged): (&Value, &Logged<'_>)| match refusal(reply) {
        // The hash has given way to another value.
        Some(error) if error.starts_with("WRONGTYPE") => Ok(None),
        Some(error) => Err(Error::Unable(format!(
            "{} refused to read or set a TTL of \"{:.60}\" in db {}: {error}",
            server.name(),
            Escaped(logged.key),
            logged.db
        ))),
        None => Ok(reply.as_items().and_then(<[_]>::first).unwrap_or(reply).as_int()),
    };
    replies.iter().zip(batch).map(number).collect()
}

/// One reading of the server's clock, and those of ours at that moment.
struct ServerClock {
    theirs: i64,
    wall: Time,
    monotonic: Instant,
}

impl ServerClock {
    fn read(server: &mut Recipient) -> Result<Self, Error> {
        let info = server.call(&[b"INFO", b"server"])?;
        let info = String::from_utf8_lossy(info.as_bytes().unwrap_or_default());
        let micros = info.lines().find_map(|line| line.strip_prefix("server_time_usec:"));
        let micros = micros.and_then(|micros| micros.parse::<i64>().ok());
        // The user may not be allowed to ask.
        Ok(Self::showing(micros.map_or(Time::now().0, |micros| micros / 1000)))
    }

    fn showing(theirs: i64) -> Self {
        Self { theirs, wall: Time::now(), monotonic: Instant::now() }
    }

    /// The wall clock may be put back, and the monotonic one stops while the machine sleeps.
    fn now(&self) -> i64 {
        let elapsed = self.monotonic.elapsed().as_millis() as i64;
        self.theirs + elapsed.max(Time::now().0 - self.wall.0)
    }
}

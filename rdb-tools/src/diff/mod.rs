//! `rdb-tools diff`: what differs in meaning between two dumps.

mod digest;
mod listing;
mod pairing;

use std::collections::BTreeSet;
use std::path::PathBuf;

use amber_cli::{Answer, Failure};
use amber_client::ConnectArgs;
use amber_convert::{Dump, Filter, library_name};
use amber_rdb::{Error, Kind, Record};
use amber_text::Escaped;
use amber_values::Digest;

use self::digest::Digester;
use self::listing::{Change, Difference, Growth, Listing};
use self::pairing::{Pair, Pairing};
use crate::input::{InputOptions, SOURCE_HELP, Tolerance};
use crate::memory::{Estimator, ServerChoice};

/// List the keys that were added, removed or changed between two dumps, and growth by prefix
///
/// Order, encoding and format make no difference. Exits 1 if the dumps differ.
#[derive(clap::Args)]
pub struct Command {
    #[arg(help = SOURCE_HELP)]
    a: PathBuf,
    /// The later source. Given twice, --at is for A and then for B
    b: PathBuf,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    connection: ConnectArgs,
    /// List at most this many keys; all are counted
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u64,
    /// Do not compare the expiries of keys and fields
    #[arg(long)]
    ignore_ttl: bool,
    #[command(flatten)]
    server: ServerChoice,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let opened = self.input.open_each(&[&self.a, &self.b], &self.connection, Tolerance::None);
        let Ok(dumps) = <[Dump; 2]>::try_from(opened.map_err(unreadable)?) else {
            unreachable!("each source gives one dump");
        };
        let estimator = self.server.estimator(&dumps[1]).map_err(unreadable)?;
        let digester = Digester::new(!self.ignore_ttl);
        let pairing = Pairing::new(&dumps, &self.filter, &digester)?;

        let mut listing = Listing::new(self.limit, self.json);
        for (change, name) in changed_libraries(&pairing.libraries) {
            listing.add_library(change, name);
        }
        let inspector = Inspector { dumps: &dumps, digester: &digester, estimator: &estimator };
        let same = pairing.differences(|pair| listing.add(&inspector.explain(pair)?))?;
        listing.finish(same, estimator.server)
    }
}

/// Exit 1 means that the dumps differ, so damage must not cause it.
fn unreadable(failure: Failure) -> Failure {
    match failure {
        Failure::No(message) => Failure::Unable(message),
        other => other,
    }
}

/// Reads a key that differs a second time, to say how.
struct Inspector<'a> {
    dumps: &'a [Dump; 2],
    digester: &'a Digester,
    estimator: &'a Estimator,
}

struct Version {
    name: Vec<u8>,
    kind: Kind,
    expires_at: Option<i64>,
    digest: Option<Digest>,
    bytes: u64,
}

impl Inspector<'_> {
    fn explain(&self, Pair { db, offsets }: Pair) -> Result<Difference, Failure> {
        let read = |side: usize| {
            let dump = &self.dumps[side];
            let version = offsets[side].map(|offset| self.read(dump, db, offset)).transpose();
            version.map_err(|error| unreadable(dump.failure(&error).into()))
        };
        let (before, after) = (read(0)?, read(1)?);
        let mut differs_in = Vec::new();
        if let (Some(before), Some(after)) = (&before, &after) {
            if before.kind != after.kind {
                differs_in.push("type");
            } else if before.digest != after.digest {
                differs_in.push("value");
            }
            differs_in.extend((before.expires_at != after.expires_at).then_some("expiry"));
        }
        let [old, new] = [&before, &after].map(|side| side.as_ref().map_or(0, |key| key.bytes));
        let change = Change::between(before.is_some(), after.is_some());
        let Version { name, kind, .. } = after.or(before).expect("one of the dumps has the key");
        let growth = Growth::of(change, new.cast_signed() - old.cast_signed());
        Ok(Difference { change, database: db, kind, key: Escaped(name), differs_in, growth })
    }

    fn read(&self, dump: &Dump, db: u32, offset: u64) -> Result<Version, Error> {
        let mut reader = dump.reader_at(db, offset)?;
        let Some(Record::Key(key, value)) = reader.next_record()? else {
            unreachable!("a key was read at this offset");
        };
        let raw = value.raw()?;
        Ok(Version {
            name: key.header.name.to_vec(),
            kind: key.kind.in_newest_encoding(),
            expires_at: self.digester.compared(key.header.expires_at),
            digest: self.digester.value(&mut raw.read()?)?,
            bytes: self.estimator.measure(&key, &mut raw.read()?)?.bytes,
        })
    }
}

fn changed_libraries([before, after]: &[BTreeSet<Vec<u8>>; 2]) -> Vec<(Change, Escaped<Vec<u8>>)> {
    let gone = BTreeSet::from_iter(before.difference(after).map(|source| library_name(source)));
    let new = BTreeSet::from_iter(after.difference(before).map(|source| library_name(source)));
    let change = |name| Change::between(gone.contains(name), new.contains(name));
    gone.union(&new).map(|name| (change(name), name.clone())).collect()
}

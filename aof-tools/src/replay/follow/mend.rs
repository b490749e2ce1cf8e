//! Gives the target some keys as the log has them.

use std::io;

use amber_cli::Failure;
use amber_rdb::commands::Rebuilder;
use amber_rdb::payload::Payload;
use amber_rdb::support::DEFAULT_DATABASES;
use amber_rdb::{Key, KeyHeader, KeyMetadata};
use amber_store::Stored;
use amber_store::snapshot::{Format, dump_exact};

use super::START_OVER;
use super::checkpoint::Checkpoint;
use super::doubts::Doubts;
use super::target::{Target, Transaction};
use crate::convert::rewind_keys;
use crate::partial::Scope;
use crate::replay::client_form::failure_in;
use crate::{Databases, Selectors, Timeline};

const KEYS_PER_TRANSACTION: usize = 100;

/// Replaces each doubted key, as of the place that the `checkpoint` says the target is at.
pub(super) fn mend(
    target: &mut Target,
    doubts: &mut Doubts,
    timeline: &Timeline<'_>,
    checkpoint: &Checkpoint,
) -> Result<(), Failure> {
    let selectors = Selectors { before: Some(checkpoint.applied.next), ..Selectors::default() };
    let databases = Databases::new(DEFAULT_DATABASES.max(doubts.highest_db() + 1));
    let doubted = doubts.keys();
    let scope = Scope::of_names(doubted.iter().map(|(_, name)| name.as_slice().into()));
    let (mut data, failed) = rewind_keys(&timeline.select(&selectors)?, databases, &scope)?;
    if let Some(first) = failed.first.first() {
        return Err(Failure::Unable(format!(
            "some keys of {} cannot be replaced, as a write to them cannot be run: {first}. \
             {START_OVER}",
            target.name()
        )));
    }
    let store = data.store();

    for keys in doubted.chunks(KEYS_PER_TRANSACTION) {
        let mut transaction = target.begin(doubts.highest_db())?;
        for (db, name) in keys {
            transaction.add(*db, &[b"DEL", name])?;
            let stored = store.peek(*db as usize, name);
            stored.map(|stored| rebuild(&mut transaction, *db, name, stored)).transpose()?;
            doubts.settle(*db, name, stored.is_some_and(|stored| stored.expiry().is_some()));
        }
        if let Some(error) = transaction.commit(checkpoint)?.replies.iter().find_map(failure_in) {
            let server = target.name();
            return Err(Failure::Unable(format!("{server} refused a key from the log: {error}")));
        }
    }
    Ok(())
}

/// With commands, which unlike a `DUMP` payload suit a server of any version.
fn rebuild(
    transaction: &mut Transaction<'_>,
    db: u32,
    name: &[u8],
    stored: Stored<'_>,
) -> Result<(), Failure> {
    let payload = dump_exact(stored, Format::default())?;
    let mut value = Payload::verify(&payload)?.value()?.read()?;
    let key = Key {
        header: KeyHeader { expires_at: stored.expiry(), ..KeyHeader::new(name) },
        db,
        kind: value.kind(),
        offset: 0,
        metadata: KeyMetadata::None,
        is_never_evicted: false,
    };
    let mut failure = None;
    let add = |words: &[&[u8]]| match words {
        [b"SELECT", _] => Ok(()),
        _ => transaction.add(db, words).map_err(|cause| {
            failure = Some(cause);
            io::ErrorKind::Other.into()
        }),
    };
    let built = Rebuilder::calling(add).with_idempotency().key(&key, &mut value);
    built.map_err(|error| failure.unwrap_or_else(|| Failure::unable(error)))
}

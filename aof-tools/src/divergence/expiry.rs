//! Expiry in data that has parted from what the server had.
//!
//! The log tells when the server's keys expired. It is silent about a value that was kept only
//! here, and its deletions may come of a TTL that was never set here.

use std::borrow::Cow;

use amber_aof::Origin;
use amber_store::Stored;
use amber_store::types::hash::Hash;
use amber_text::Time;

use crate::content::has_field_expiries;
use crate::data::surely_expired_before;
use crate::partial::Write;
use crate::{Data, Entry};

const SECOND_MS: i64 = 1000;

/// Removes what of a write's keys had expired by then, so that it does not land on a dead value and
/// die with it. `actual` is what the server had just before, if that is known.
pub(super) fn expire_keys(
    entry: &Entry<'_>,
    write: &Write<'_>,
    data: &mut Data,
    mut actual: Option<&mut Data>,
) {
    let Some(surely) = surely_expired_before(entry) else { return };
    let stamp = entry.time.map_or(surely, |time| time.min(Time::now()).0);
    for key in &write.keys {
        let Some(own) = data.peek(key.db, key.name) else { continue };
        let (expiry, has_field_ttls) = (own.expiry(), has_field_expiries(own));
        let theirs = actual.as_mut().map(|actual| actual.peek(key.db, key.name));
        // A command ran a little before its stamp. For a TTL that the server had, the log is exact.
        let is_logged = theirs.flatten().is_some_and(|theirs| theirs.expiry() == expiry);
        let may_log_fields = theirs.is_none_or(|theirs| theirs.is_some_and(has_field_expiries));
        if expiry.is_some_and(|expiry| expiry < stamp) {
            if !is_logged && (theirs.is_some() || expiry < Some(surely)) {
                data.remove(key.db, key.name);
            }
        } else if has_field_ttls {
            let store = data.store();
            let limit = if may_log_fields { surely } else { stamp };
            store.db(key.db as usize, limit).expire_parts(key.name);
            store.take_events();
        }
    }
}

/// The write without the deletions that came only of a TTL that `data` lacks. `None` if that is all.
pub(super) fn without_foreign_expiry<'a>(
    entry: &Entry<'_>,
    write: &Write<'a>,
    data: &mut Data,
    actual: Option<&mut Data>,
) -> Option<Cow<'a, [&'a [u8]]>> {
    let whole = Some(Cow::Borrowed(write.args));
    let [key] = write.keys[..] else { return whole };
    let origin = entry.writer.map(|writer| writer.origin);
    let is_deletion = write.is("DEL") || write.is("UNLINK") || write.is("HDEL");
    let Some(own) = data.peek(key.db, key.name).filter(|_| is_deletion) else { return whole };
    let theirs = actual.and_then(|actual| actual.peek(key.db, key.name));

    let latest = latest_time_of(entry);
    let is_due = |expiry: Option<i64>| expiry.is_some_and(|expiry| expiry <= latest);
    let is_foreign = |own: Option<i64>, theirs: Option<i64>| match origin {
        Some(Origin::Client) => false,
        Some(Origin::Expiry) => !is_due(own) && (own != theirs || own.is_none()),
        // Its TTL may be all that let the key be evicted.
        Some(Origin::Eviction) => own.is_none() && theirs.is_some(),
        // Without a writer, a deletion is taken for an expiry if one was due.
        _ => is_due(theirs) && !is_due(own),
    };
    if !write.is("HDEL") {
        return whole.filter(|_| !is_foreign(own.expiry(), theirs.and_then(Stored::expiry)));
    }
    let (start, fields) = write.args.split_at(2);
    let is_own = |field: &&&[u8]| {
        !is_foreign(field_expiry(own, field), theirs.and_then(|it| field_expiry(it, field)))
    };
    let words = Vec::from_iter(start.iter().chain(fields.iter().filter(is_own)).copied());
    (words.len() > start.len()).then_some(Cow::Owned(words))
}

/// Redis stamps its commands with whole seconds, or not at all.
fn latest_time_of(entry: &Entry<'_>) -> i64 {
    match entry.time {
        Some(Time(time)) if entry.writer.is_none() && time % SECOND_MS == 0 => time + SECOND_MS - 1,
        time => time.unwrap_or_else(Time::now).0,
    }
}

fn field_expiry(stored: Stored<'_>, field: &[u8]) -> Option<i64> {
    stored.as_type::<Hash>().ok()?.get(field)?.expires_at
}

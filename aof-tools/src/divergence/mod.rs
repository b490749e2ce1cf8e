//! Runs a logged write on data that has parted from what the server had, as some earlier writes were
//! left out. The log's effects fit the server's data, so some must be worked out anew.

mod expiry;

use amber_resp::writer::Request;
use amber_store::ValueKind;

use crate::partial::Write;
use crate::{Data, Entry};
use expiry::{expire_keys, without_foreign_expiry};

/// What an add logs first if its key is new.
const CREATIONS: [&str; 3] = ["TS.CREATE", "TS.CREATERULE", "CF.RESERVE"];

/// `actual` is what the server had just before, if that is known. The error says why the write does
/// not fit.
pub(crate) fn run_diverged(
    entry: &Entry<'_>,
    write: &Write<'_>,
    data: &mut Data,
    mut actual: Option<&mut Data>,
) -> Result<(), String> {
    expire_keys(entry, write, data, actual.as_deref_mut());
    if let Some(request) = write.request {
        return run_request(request, write, data);
    }
    match without_foreign_expiry(entry, write, data, actual) {
        Some(args) => data.run_one(write.db, &args),
        None => Ok(()),
    }
}

/// Does what the request would have done, in place of a write that is a part of its result.
fn run_request(request: Request<'_>, write: &Write<'_>, data: &mut Data) -> Result<(), String> {
    let Request { name, argument } = request;
    let db = write.db;
    match (name, write.args) {
        (b"incrbyfloat", &[_, key, ..]) => data.run_one(db, &[name, key, argument]),
        (b"hincrbyfloat", &[_, key, field, _]) => data.run_one(db, &[name, key, field, argument]),
        // This puts back the TTL that the logged `HSET` clears.
        (b"hincrbyfloat", _) => Ok(()),
        (b"set", args) => data.run_one(db, &[args, &[argument]].concat()),
        (b"spop", &[_, key]) if has_more_than_was_popped(data, db, key, argument) => {
            Err("an SPOP emptied the set, and the key would have held more".into())
        }
        // If the key is there but of another type, the add itself fails.
        (_, args) if CREATIONS.iter().any(|name| write.is(name)) => {
            data.run_one(db, args).or(Ok(()))
        }
        (_, args) => data.run_one(db, args),
    }
}

fn has_more_than_was_popped(data: &mut Data, db: u32, key: &[u8], popped: &[u8]) -> bool {
    let popped = amber_resp::parse_i64(popped).unwrap_or(0);
    data.peek(db, key).is_some_and(|set| set.kind() != ValueKind::Set || set.size() as i64 > popped)
}

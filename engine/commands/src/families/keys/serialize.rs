//! `DUMP` and `RESTORE`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use amber_rdb::{Collection, Field, Item, WriteError, payload};
use amber_store::snapshot::{Format, Restorable, dump_exact, dump_unlinked};
use amber_store::types::hash::Hash;
use amber_store::{Access, Millis, ValueKind};

use super::rename::{announce_replacement, clear_destination};
use crate::families::hashes::log_expiry;
use crate::families::prelude::*;
use crate::families::strings::parts::max_len;

pub(super) fn dump(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let format = cx.shared.settings.dump;
    let payload = cx.db.read(args[1]).map(|stored| dump_unlinked(stored, format)).transpose();
    cx.reply.bulk_or_null(payload.map_err(|error| Error::new(format!("ERR {error}")))?);
    Ok(())
}

#[derive(Default)]
struct RestoreOptions {
    replace: bool,
    is_absolute: bool,
    access: Option<Access>,
}

pub(super) fn restore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    let payload = &*checked_payload(cx, args[3]);
    let options = RestoreOptions::parse(&args[4..])?;
    if !options.replace && cx.db.get(key).is_some() {
        return Err(Error::fixed("BUSYKEY Target key name already exists."));
    }
    let expiry = match args::int(args[2])? {
        ..0 => return Err(Error::fixed("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        time if options.is_absolute => Some(time),
        ttl => Some(cx.db.now().saturating_add(ttl)),
    };
    let value = Restorable::read(key, payload, expiry, &cx.db.limits(), max_len(cx))
        .map_err(|error| Error::new(format!("ERR {error}")))?;
    if expiry.is_some_and(|expiry| cx.db.is_past(expiry)) {
        cx.delete_as_del(key);
    } else {
        log(cx, &value, payload, expiry);
        let replaced = clear_destination(cx, key);
        value.insert(&mut cx.db);
        if let Some(access) = options.access {
            cx.db.set_access(key, access);
        }
        cx.changed(key, Class::GENERIC, "restore");
        announce_replacement(cx, key, replaced);
    }
    cx.reply.ok();
    Ok(())
}

/// Redis 8 leaves the checksum out of the payloads of an atomic slot migration.
fn checked_payload<'a>(cx: &Context<'_>, payload: &'a [u8]) -> Cow<'a, [u8]> {
    match payload.split_last_chunk() {
        Some((covered, &[0, 0, 0, 0, 0, 0, 0, 0])) if cx.is_replay() => {
            Cow::Owned(amber_rdb::payload::with_checksum(covered.to_vec()))
        }
        _ => Cow::Borrowed(payload),
    }
}

/// A newer server may have made the payload, and an older one may read the log.
fn log(cx: &mut Context<'_>, value: &Restorable, as_given: &[u8], expiry: Option<Millis>) {
    if !cx.log.is_recording() {
        return;
    }
    let stored = value.stored();
    let mut format = cx.shared.settings.dump.for_effect();
    // An older version would leave out a stream's counters or idempotency keys, with no error.
    format.version.take_if(|_| stored.kind() == ValueKind::Stream);
    // Redis and Valkey refuse each other's payloads with field TTLs, and share the command.
    let expiring = stored.as_type::<Hash>().ok().filter(|hash| hash.has_field_expiries());
    let encoded = match expiring {
        Some(hash) => dump_without_ttls(hash, format),
        None => dump_exact(stored, format),
    };
    // Anything else that `rdb-version` cannot express is kept as it came.
    let payload = encoded.as_deref().unwrap_or(as_given);
    let (key, expiry) = (stored.key(), expiry.unwrap_or(0).to_string());
    cx.log.instead(&[b"RESTORE", key, expiry.as_bytes(), payload, b"REPLACE", b"ABSTTL"]);
    let mut names_by_expiry = BTreeMap::<_, Vec<_>>::new();
    for field in expiring.iter().flat_map(|hash| hash.iter()) {
        if let Some(expiry) = field.expires_at {
            names_by_expiry.entry(expiry.max(1)).or_default().push(field.name.text());
        }
    }
    for (expiry, names) in names_by_expiry {
        log_expiry(cx, key, expiry, &Vec::from_iter(names.iter().map(|name| &**name)));
    }
}

fn dump_without_ttls(hash: &Hash, format: Format) -> Result<Vec<u8>, WriteError> {
    let fields = hash.iter().map(|field| Item::Field(Field { expires_at: None, ..field }));
    payload::dump_value(format.options_for([]), |writer| {
        writer.items(Collection::Hash, hash.len(), fields)
    })
}

impl RestoreOptions {
    fn parse(args: Args<'_>) -> Result<Self, Error> {
        let (mut parsed, mut options) = (Self::default(), Options::new(args));
        while let Some(keyword) = options.keyword() {
            match (keyword.as_bytes(), parsed.access) {
                (b"REPLACE", _) => parsed.replace = true,
                (b"ABSTTL", _) => parsed.is_absolute = true,
                (b"IDLETIME", None | Some(Access::IdleSeconds(_))) => {
                    let seconds = args::int(options.value()?)?.try_into();
                    let error = Error::fixed("ERR Invalid IDLETIME value, must be >= 0");
                    parsed.access = Some(Access::IdleSeconds(seconds.or(Err(error))?));
                }
                (b"FREQ", None | Some(Access::Frequency(_))) => {
                    let count = args::int(options.value()?)?.try_into();
                    let error = Error::fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");
                    parsed.access = Some(Access::Frequency(count.or(Err(error))?));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(parsed)
    }
}

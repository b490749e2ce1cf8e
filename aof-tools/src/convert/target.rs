//! `--to`, `--drop` and `--ttl`, through the converter of `rdb-tools`.

use std::io::Write;
use std::path::Path;

use amber_cli::{Failure, Terminal, no_scratch};
use amber_commands::REDIS_VERSION;
use amber_convert::{Changes, Dump, KeyMap, Loss, Target, TargetArgs, convert};
use amber_disk::{File, Mapping};
use amber_rdb::envelope;
use amber_resp::Identity;
use amber_store::Store;
use amber_store::snapshot::{self, Format, Inspected, Label};
use amber_text::Time;

use crate::data::as_dump;

pub(super) fn write_dump(
    store: &Store,
    as_of: Time,
    identity: Option<Identity>,
    changes: &Changes,
    map: &KeyMap,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let field = identity.map(Identity::aux_field);
    let aux = Vec::from_iter(field.iter().map(|(name, value)| (*name, value.as_bytes())));
    let label = Label { redis_version: REDIS_VERSION, now: as_of.0, aux: &aux };
    if changes.are_none() && !map.is_active() {
        snapshot::write(store, Format::default(), label, out)?;
        return Ok(());
    }
    let scratch = tempfile::tempfile().map_err(no_scratch)?;
    snapshot::write(store, Format::default(), label, &scratch)?;
    let ours = Mapping::of(&scratch).map_err(no_scratch)?;
    let ours = Dump::from_mapping(Path::new("the log's data"), ours, &Terminal);
    Ok(changes.convert_mapped(&ours, map, Some(as_of), identity, out)?)
}

/// A copy of a base without what is to be dropped, if some of that could not even be loaded, or
/// in a form that can. It comes with the length of the original.
pub(super) fn loadable_copy(
    base: &dyn File,
    drop: &[Loss],
) -> Result<Option<(Mapping, u64)>, Failure> {
    // Later commands may need the TTLs and the functions.
    let mut drop = drop.to_vec();
    drop.retain(|loss| !matches!(loss, Loss::FieldTtl | Loss::Functions));
    let stored = base.map()?;
    // Loading the original tells of any damage.
    let Ok(plain) = envelope::open(&stored) else { return Ok(None) };
    let needs_converting = amber_replay::needs_converting(&plain);
    if drop.is_empty() && !needs_converting {
        return Ok(None);
    }
    let Ok(Inspected { len, needs }) = snapshot::inspect(&plain) else { return Ok(None) };
    if needs.foreign().next().is_none() && !needs_converting {
        return Ok(None);
    }
    let len = if envelope::is_envelope(&stored) { stored.len() as u64 } else { len };

    let target = TargetArgs { to: Some(Target::Amberkv), drop, ..TargetArgs::default() };
    let mut copy = tempfile::tempfile().map_err(no_scratch)?;
    convert(&as_dump(base, len)?, &target, &mut copy)?;
    Ok(Some((Mapping::of(&copy).map_err(no_scratch)?, len)))
}

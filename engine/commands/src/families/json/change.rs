//! What all writes share: their bound on copies, and how they end and are logged.
//!
//! A write is logged as it came. Where Redis would refuse that or do something else, it is *spelled
//! out*: logged once for each place that it changed, with a path to just that place.

use amber_store::types::json::{Json, Location, MAX_LOADED_DEPTH};

use crate::families::limits::allocation_room;
use crate::families::prelude::*;

/// What is left for a command that can put one value in many places, and so outgrow its request.
pub(super) struct CopyRoom(usize);

impl CopyRoom {
    pub(super) fn of(cx: &Context<'_>) -> Self {
        Self(cx.limit(|settings| settings.max_bulk_len).min(allocation_room(cx) as usize))
    }

    /// Each place after the first takes `added` bytes of memory, and in the log perhaps the key and
    /// `words` again.
    pub(super) fn take(
        &mut self,
        places: usize,
        added: usize,
        key: &[u8],
        words: Args<'_>,
    ) -> Outcome {
        const TOO_MANY: Error = Error::fixed(
            "ERR the copies for all matches would exceed proto-max-bulk-len or maxmemory: narrow the path",
        );
        let logged = key.len() + words.iter().map(|word| word.len()).sum::<usize>();
        let needed = places.saturating_sub(1).saturating_mul(added.max(logged));
        self.0 = self.0.checked_sub(needed).ok_or(TOO_MANY)?;
        Ok(())
    }
}

/// For a write from a Redis that had no limit on nesting. Skipping it would lose data unnoticed.
pub(super) fn check_loadable(location: &Location, depth: usize) -> Outcome {
    const TOO_DEEP: Error = Error::fixed(
        "ERR the document would nest over 512 deep: flatten or delete it in Redis, and rewrite the log there",
    );
    if location.steps().len() + depth > MAX_LOADED_DEPTH { Err(TOO_DEEP) } else { Ok(()) }
}

/// Logs `command key location rest…` in place of the running command.
pub(super) fn spell_out(
    cx: &mut Context<'_>,
    command: &str,
    key: &[u8],
    location: &Location,
    rest: Args<'_>,
) {
    let command = command.to_ascii_uppercase();
    cx.log.instead(&[&[command.as_bytes(), key, &location.to_path()], rest].concat());
}

/// Must follow a change to a document. `removed` is what its editor has left.
pub(super) fn changed(cx: &mut Context<'_>, key: &[u8], event: &str, removed: Option<Json>) {
    if let Some(removed) = removed {
        cx.db.discard(removed);
    }
    cx.changed(key, Class::MODULE, event);
}

//! Redis 6.2 sends its replicas a script once, and after that only the SHA-1. A replica that resumes
//! after a restart still needs the script, so it keeps it with the data, and logs it.

use amber_lua::Sha;

use super::cached;
use crate::context::Context;
use crate::scripts::CacheLifetime;

pub(crate) fn keep(cx: &mut Context<'_>, source: &[u8]) {
    let scripts = &mut cx.db.store().upstream.scripts;
    if !scripts.contains(source) {
        scripts.insert(source.to_vec());
        let words = [b"SCRIPT".as_slice(), b"LOAD", source];
        cx.shared.effects.push(cx.session.writer(), cx.db.index(), &words);
    }
}

/// Compiles the kept scripts, if `wanted` is not in the cache.
pub(crate) fn recall(cx: &mut Context<'_>, wanted: Sha) {
    if cx.shared.scripts.cache.contains(&wanted) {
        return;
    }
    for source in cx.db.store().upstream.scripts.clone() {
        if let Err(error) = cached::load(cx, &source, CacheLifetime::UntilFlushed) {
            tracing::warn!("A script from the primary does not load: {:?}", error.text());
        }
    }
}

/// For `SCRIPT FLUSH`. A replica's own clients cannot take away what its primary relies on.
pub(crate) fn forget_all(cx: &mut Context<'_>) {
    let is_replay = cx.is_replay();
    if is_replay || !cx.shared.replication.is_replica() {
        let forgotten = std::mem::take(&mut cx.db.store().upstream.scripts);
        // A client's flush is no write, and may come while nothing must be logged.
        if is_replay && !forgotten.is_empty() {
            cx.mark_dirty();
        }
    }
}

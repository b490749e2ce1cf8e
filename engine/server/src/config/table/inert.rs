//! Redis's directives that have nothing to act on here.

use super::*;

pub(super) fn inert() -> Vec<Directive> {
    const WHEN: OneOf<u8> = OneOf(&[("no", 0), ("yes", 1), ("clients", 2)]);
    let lazy_free = |name| {
        Directive::inert(name, YesNo, true)
            .about("No effect: large values are always freed on another thread.")
    };
    vec![
        Directive::inert("list-compress-depth", ANY_COUNT, 0)
            .about("No effect: lists are not compressed in memory."),
        Directive::inert("sanitize-dump-payload", WHEN, 1)
            .about("No effect: every dump and payload is validated in full."),
        Directive::inert("maxmemory-clients", MemoryOrShare, "0".to_owned())
            .about("No effect: each client has limits of its own, and none is evicted."),
        Directive::inert("maxmemory-eviction-tenacity", Integer(0..=100), 10)
            .about("No effect: what a write adds is always evicted before the next command."),
        lazy_free("lazyfree-lazy-eviction"),
        lazy_free("lazyfree-lazy-expire"),
        lazy_free("lazyfree-lazy-server-del"),
        lazy_free("lazyfree-lazy-user-del"),
        lazy_free("lazyfree-lazy-user-flush"),
    ]
}

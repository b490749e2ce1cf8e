//! Every directive. The defaults are those of [`Config::default`](super::Config).

mod access;
mod cluster;
mod general;
mod group;
mod inert;
mod memory;
mod network;
mod persistence;
mod replication;
mod sketches;
mod time_series;
mod unsupported;

use std::sync::LazyLock;

use super::directive::{Directive, Words};
use super::syntax::*;

const ANY_COUNT: Integer = Integer(0..=i64::MAX);
const ANY_SIZE: Memory = Memory(0..=i64::MAX);
const PORT: Integer = Integer(0..=65535);
const SECONDS: Integer = Integer(0..=i32::MAX as i64);

/// The directives by topic.
pub(super) static SECTIONS: LazyLock<Vec<(&str, Vec<Directive>)>> = LazyLock::new(|| {
    vec![
        ("Network", network::network()),
        ("TLS", network::tls()),
        ("Access", access::access()),
        ("General", general::general()),
        ("Scripts", general::scripts()),
        ("Diagnostics", general::diagnostics()),
        ("The log", persistence::log()),
        ("Snapshots", persistence::snapshots()),
        ("BACKUP and preloading", persistence::backups()),
        ("Replication", replication::replication()),
        ("Group", group::group()),
        ("Cluster", cluster::cluster()),
        ("Memory", memory::memory()),
        ("Compact encodings", memory::encodings()),
        ("Bloom and cuckoo filters", sketches::sketches()),
        ("Time series", time_series::time_series()),
        ("Accepted only with this value", unsupported::unsupported()),
    ]
});

/// Those that are accepted with no effect. Neighbours with the same text share their reason.
pub(super) static INERT: LazyLock<Vec<Directive>> = LazyLock::new(inert::inert);

pub(super) fn all() -> impl Iterator<Item = &'static Directive> {
    SECTIONS.iter().flat_map(|(_, directives)| directives).chain(INERT.iter())
}

pub(super) fn find(name: &str) -> Option<&'static Directive> {
    all().find(|directive| directive.names().any(|known| known.eq_ignore_ascii_case(name)))
}

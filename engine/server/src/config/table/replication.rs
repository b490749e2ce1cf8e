//! The directives of replication.

use super::*;

pub(super) fn replication() -> Vec<Directive> {
    vec![
        Directive::new("min-replicas-to-write", ANY_COUNT, |c| &mut c.min_replicas)
            .alias("min-slaves-to-write")
            .about("Above 0, every write is refused, as there are no replicas."),
        Directive::inert("repl-backlog-size", ANY_SIZE, 1 << 20)
            .about("No effect: there is no replication."),
        Directive::inert("replicaof", Only("", "replication is not supported"), ())
            .alias("slaveof")
            .words(Words::Several)
            .about("Must be empty: there is no replication."),
    ]
}

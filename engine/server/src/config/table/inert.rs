//! Redis's and Valkey's directives that have nothing to act on here, by the reason for that.

use super::*;

/// A reason, and the directives that it holds for.
type Group = (&'static str, Vec<Directive>);

pub(super) fn inert() -> Vec<Directive> {
    let groups = [memory(), files(), replication(), network(), process(), cluster()];
    let explain = |(reason, rows): Group| rows.into_iter().map(move |row| row.about(reason));
    groups.into_iter().flatten().flat_map(explain).collect()
}

fn switch(name: &'static str, default: bool) -> Directive {
    Directive::inert(name, YesNo, default)
}

fn number(name: &'static str, default: i64) -> Directive {
    Directive::inert(name, AnyNumber, default)
}

fn text(name: &'static str, default: &str) -> Directive {
    Directive::inert(name, Text, Vec::from(default))
}

fn memory() -> Vec<Group> {
    vec![
        (
            "Large values are always freed on another thread.",
            vec![
                switch("lazyfree-lazy-eviction", true),
                switch("lazyfree-lazy-expire", true),
                switch("lazyfree-lazy-server-del", true),
                switch("lazyfree-lazy-user-del", true),
                switch("lazyfree-lazy-user-flush", true),
                switch("replica-lazy-flush", true).alias("slave-lazy-flush"),
            ],
        ),
        (
            "Compaction takes every large collection in small steps.",
            vec![number("active-defrag-max-scan-fields", 1000)],
        ),
        (
            "Expiry, eviction, the growth of tables and the allocator pace themselves.",
            vec![
                number("hz", 10),
                switch("dynamic-hz", true),
                number("active-expire-effort", 1),
                number("maxmemory-eviction-tenacity", 10),
                switch("activerehashing", true),
                switch("jemalloc-bg-thread", true),
            ],
        ),
        (
            "A list's nodes are not compressed, and only `list-max-listpack-size` bounds them.",
            vec![
                number("list-compress-depth", 0),
                number("list-max-ziplist-entries", 512),
                number("list-max-ziplist-value", 64),
            ],
        ),
        (
            "Arrays have one layout, and vector sets are only carried.",
            vec![
                number("array-slice-size", 4096),
                number("array-sparse-kmax", 10),
                number("array-sparse-kmin", 5),
                switch("vset-force-single-threaded-execution", false),
            ],
        ),
    ]
}

fn files() -> Vec<Group> {
    const WHEN: OneOf<u8> = OneOf(&[("no", 0), ("yes", 1), ("clients", 2)]);
    vec![
        (
            "Every dump and payload is validated in full, and its version must be known.",
            vec![
                Directive::inert("sanitize-dump-payload", WHEN, 1),
                text("rdb-version-check", "strict"),
            ],
        ),
        (
            "A snapshot is always synced as it is written.",
            vec![
                switch("aof-rewrite-incremental-fsync", true),
                switch("rdb-save-incremental-fsync", true),
            ],
        ),
        (
            "A torn tail of any size is set aside, and damage always stops the start.",
            vec![number("aof-load-corrupt-tail-max-size", 0)],
        ),
        (
            "`aof-history` says how long a rewritten log is kept.",
            vec![switch("aof-disable-auto-gc", false)],
        ),
        (
            "A script's effects are logged, never the script.",
            vec![switch("lua-replicate-commands", true)],
        ),
    ]
}

fn replication() -> Vec<Group> {
    vec![
        (
            "A replica always loads a snapshot beside its old data.",
            vec![text("repl-diskless-load", "swapdb")],
        ),
        (
            "A replica always stops on a write that it cannot apply.",
            vec![
                text("propagation-error-behavior", "panic-on-replicas"),
                switch("replica-ignore-disk-write-errors", false),
            ],
        ),
        (
            "Replication uses one connection, and has none of these options.",
            vec![
                switch("dual-channel-replication-enabled", false),
                switch("repl-disable-tcp-nodelay", false),
                switch("repl-mptcp", false),
                number("repl-backlog-ttl", 3600),
                number("repl-diskless-sync-max-replicas", 0),
                number("replica-full-sync-buffer-limit", 0),
            ],
        ),
    ]
}

fn network() -> Vec<Group> {
    vec![
        (
            "Each of the `io-threads` accepts, reads, prefetches and writes by itself.",
            vec![
                switch("io-threads-do-reads", true),
                number("events-per-io-thread", 2),
                number("lookahead", 16),
                number("prefetch-batch-max-size", 16),
                number("max-new-connections-per-cycle", 10),
                number("max-new-tls-connections-per-cycle", 1),
            ],
        ),
        (
            "There is no multipath TCP or RDMA.",
            vec![
                switch("mptcp", false),
                text("rdma-bind", "").words(Words::Several),
                number("rdma-completion-vector", -1),
                number("rdma-rx-size", 1 << 20),
            ],
        ),
        (
            "Keys are exchanged on elliptic curves, and sessions leave the cache when it is full.",
            vec![text("tls-dh-params-file", ""), number("tls-session-cache-timeout", 300)],
        ),
    ]
}

fn process() -> Vec<Group> {
    vec![
        (
            "A search for time series covers the keys of one node, and needs no threads.",
            vec![
                number("ts-num-threads", 3),
                text("ts-libmr-protocol", "INTERNAL"),
                switch("ts-topology-events", true),
            ],
        ),
        (
            "Set it in the service's unit, with `CPUAffinity=` or `OOMScoreAdjust=`.",
            vec![
                text("server-cpulist", "").alias("server_cpulist"),
                text("bio-cpulist", "").alias("bio_cpulist"),
                text("aof-rewrite-cpulist", "").alias("aof_rewrite_cpulist"),
                text("bgsave-cpulist", "").alias("bgsave_cpulist"),
                text("oom-score-adj", "no"),
                text("oom-score-adj-values", "0 200 800").words(Words::Several),
            ],
        ),
        (
            "The process keeps its title, and always calls itself Redis in `INFO`.",
            vec![
                switch("set-proc-title", false),
                text("proc-title-template", ""),
                switch("extended-redis-compatibility", true),
            ],
        ),
        (
            "Messages go to `logfile` or standard output, in one format, and may name a key.",
            vec![
                switch("syslog-enabled", false),
                text("syslog-facility", "local0"),
                text("syslog-ident", "redis"),
                text("log-format", "legacy"),
                text("log-timestamp-format", "legacy"),
                switch("always-show-logo", false),
                switch("hide-user-data-from-log", false),
                text("ignore-warnings", "").words(Words::Several),
            ],
        ),
        (
            "A crash prints its cause and aborts.",
            vec![
                switch("crash-log-enabled", true),
                switch("crash-memcheck-enabled", false),
                switch("use-exit-on-panic", false),
                number("watchdog-period", 0),
            ],
        ),
        ("The sizes of keys are not tracked.", vec![switch("key-memory-histograms", false)]),
        ("Strings are always compared as bytes.", vec![text("locale-collate", "")]),
    ]
}

fn cluster() -> Vec<Group> {
    vec![
        (
            "Slots move key by key, with `MIGRATE`.",
            vec![
                number("cluster-slot-migration-handoff-max-lag-bytes", 1 << 20),
                number("cluster-slot-migration-log-max-len", 1000),
                number("cluster-slot-migration-write-pause-timeout", 10_000),
                number("slot-migration-max-failover-repl-bytes", 0),
            ],
        ),
        (
            "These are fixed, and a link of the bus that falls behind is closed by time.",
            vec![
                number("cluster-blacklist-ttl", 60),
                number("cluster-manual-failover-timeout", 5000),
                text("cluster-config-save-behavior", "sync"),
                number("cluster-link-sendbuf-limit", 0),
            ],
        ),
        (
            "A node has no labels, and does not sample commands for their slots.",
            vec![
                text("cluster-announce-human-nodename", ""),
                text("availability-zone", ""),
                number("cluster-compatibility-sample-ratio", 0),
            ],
        ),
    ]
}

//! Every directive. The defaults are those of [`Config::default`](super::Config).

use std::sync::LazyLock;

use amber_commands::Permission;
use amber_persist::SyncPolicy;
use amber_rdb::Version;
use amber_store::Eviction;
use tracing::level_filters::LevelFilter;

use super::directive::{Directive, Words};
use super::output_limits::OutputLimitsField;
use super::syntax::{
    FileName, Folder, Integer, ListOf, Memory, MemoryOrShare, OneOf, Only, Parsed, Percentile,
    Period, SaveRules, Text, YesNo,
};

const ANY_COUNT: Integer = Integer(0..=i64::MAX);
const ANY_SIZE: Memory = Memory(0..=i64::MAX);
const PERMISSION: OneOf<Permission> =
    OneOf(&[("no", Permission::No), ("yes", Permission::Yes), ("local", Permission::Local)]);

/// The directives by topic.
pub(super) static SECTIONS: LazyLock<Vec<(&str, Vec<Directive>)>> = LazyLock::new(|| {
    vec![
        ("Network", network()),
        ("Access", access()),
        ("General", general()),
        ("Scripts", scripts()),
        ("Diagnostics", diagnostics()),
        ("The log", log()),
        ("Snapshots", snapshots()),
        ("Memory", memory()),
        ("Compact encodings", encodings()),
        ("Accepted, with no effect", inert()),
    ]
});

pub(super) fn all() -> impl Iterator<Item = &'static Directive> {
    SECTIONS.iter().flat_map(|(_, directives)| directives)
}

pub(super) fn find(name: &str) -> Option<&'static Directive> {
    all().find(|directive| directive.names().any(|known| known.eq_ignore_ascii_case(name)))
}

fn network() -> Vec<Directive> {
    vec![
        Directive::new("port", Integer(1..=65535), |c| &mut c.port)
            .about("The TCP port to listen on."),
        Directive::new("bind", ListOf(Parsed), |c| &mut c.bind)
            .words(Words::Several)
            .about("The addresses to listen on. One with a leading `-` may be unavailable."),
        Directive::new("tcp-backlog", Integer(0..=i32::MAX as i64), |c| &mut c.tcp_backlog)
            .at_start()
            .about("How many connections may wait to be accepted."),
        Directive::new("maxclients", Integer(1..=u32::MAX as i64), |c| &mut c.max_clients)
            .about("Further connections are refused."),
        Directive::new("proto-max-bulk-len", Memory(1 << 20..=u32::MAX as i64), |c| {
            &mut c.engine.max_bulk_len
        })
        .about("The longest argument, and the longest string that a command may make."),
        Directive::new("client-query-buffer-limit", Memory(1 << 20..=i64::MAX), |c| {
            &mut c.max_query_buffer
        })
        .about("A client with more input than this waiting to run is disconnected."),
        Directive::of("client-output-buffer-limit", OutputLimitsField).words(Words::Several).about(
            "A class, then its hard limit, soft limit and seconds: see [Clients](clients.md).",
        ),
        Directive::new("tracking-table-max-keys", ANY_COUNT, |c| &mut c.engine.max_tracked_keys)
            .about("How many keys are remembered for `CLIENT TRACKING`; 0 for no limit."),
        Directive::new("io-threads", Integer(1..=128), |c| &mut c.io_threads)
            .at_start()
            .about("Threads that serve connections. Add some only where cores are spare."),
        Directive::new("busy-poll", Integer(0..=10_000), |c| &mut c.busy_poll_micros).about(
            "While requests come within this many microseconds, stay awake for the next; 0 for never.",
        ),
    ]
}

fn access() -> Vec<Directive> {
    const CHANNELS: OneOf<bool> = OneOf(&[("allchannels", true), ("resetchannels", false)]);
    vec![
        Directive::new("protected-mode", YesNo, |c| &mut c.protected_mode)
            .about("While there is no password, refuse clients on other machines."),
        Directive::new("requirepass", Text, |c| &mut c.engine.password)
            .about("The default user's password."),
        Directive::new("aclfile", Text, |c| &mut c.acl_file).at_start().about(
            "The file of users, absolute or inside `dir`. Without one, `user` lines define them.",
        ),
        Directive::new("acl-pubsub-default", CHANNELS, |c| {
            &mut c.engine.new_users_have_all_channels
        })
        .about("A new user's channels: `resetchannels` (none) or `allchannels`."),
        Directive::new("acllog-max-len", ANY_COUNT, |c| &mut c.engine.max_denials)
            .about("How many refusals `ACL LOG` keeps."),
        Directive::new("enable-debug-command", PERMISSION, |c| &mut c.engine.debug_command)
            .at_start()
            .about("Who may run `DEBUG`: `no`, `yes` or `local`."),
        Directive::new("enable-protected-configs", PERMISSION, |c| &mut c.engine.protected_configs)
            .at_start()
            .about("Who may set protected directives: `no`, `yes` or `local`."),
    ]
}

fn general() -> Vec<Directive> {
    const LEVELS: OneOf<LevelFilter> = OneOf(&[
        ("debug", LevelFilter::TRACE),
        ("verbose", LevelFilter::DEBUG),
        ("notice", LevelFilter::INFO),
        ("warning", LevelFilter::WARN),
        ("nothing", LevelFilter::OFF),
    ]);
    vec![
        Directive::new("dir", Folder, |c| &mut c.layout.folder)
            .at_start()
            .about("The data folder. The server locks it."),
        Directive::new("databases", Integer(1..=1 << 20), |c| &mut c.databases)
            .at_start()
            .about("How many databases there are."),
        Directive::new("loglevel", LEVELS, |c| &mut c.log_level)
            .about("What to print: `debug`, `verbose`, `notice`, `warning` or `nothing`."),
        Directive::new("min-replicas-to-write", ANY_COUNT, |c| &mut c.min_replicas)
            .alias("min-slaves-to-write")
            .about("Above 0, every write is refused, as there are no replicas."),
        Directive::new("notify-keyspace-events", Parsed, |c| &mut c.engine.notifications)
            .about("Which changes are published, in Redis's letters, such as `KEA`."),
    ]
}

fn scripts() -> Vec<Directive> {
    vec![
        Directive::new("busy-reply-threshold", ANY_COUNT, |c| &mut c.engine.busy_reply_threshold)
            .alias("lua-time-limit")
            .about("Milliseconds of a script after which others get `BUSY`; 0 for never."),
        Directive::new("script-memory-limit", ANY_SIZE, |c| &mut c.engine.script_memory_limit)
            .about("The most memory for scripts, and as much for functions; 0 for no limit."),
    ]
}

fn diagnostics() -> Vec<Directive> {
    macro_rules! setting {
        ($name:literal, $syntax:expr, $field:ident) => {
            Directive::new($name, $syntax, |c| &mut c.engine.diagnostics.$field)
        };
    }
    vec![
        setting!("slowlog-log-slower-than", Integer(-1..=i64::MAX), slow_micros)
            .about("Microseconds after which a command enters the slow log; -1 for never."),
        setting!("slowlog-max-len", ANY_COUNT, slow_log_len)
            .about("How many commands the slow log keeps."),
        setting!("latency-tracking", YesNo, tracks_latency)
            .about("Whether each command has a histogram of its durations."),
        setting!("latency-tracking-info-percentiles", ListOf(Percentile), latency_percentiles)
            .words(Words::Several)
            .about("The percentiles that `INFO latencystats` shows."),
        setting!("latency-monitor-threshold", ANY_COUNT, spike_millis)
            .about("Milliseconds after which a command is a spike for `LATENCY`; 0 for never."),
    ]
}

fn log() -> Vec<Directive> {
    const POLICIES: OneOf<SyncPolicy> = OneOf(&[
        ("everysec", SyncPolicy::EverySecond),
        ("always", SyncPolicy::Always),
        ("no", SyncPolicy::Never),
    ]);
    vec![
        Directive::new("appendonly", YesNo, |c| &mut c.append_only)
            .about("Whether every write goes to the log before it is acknowledged."),
        Directive::new("appendfsync", POLICIES, |c| &mut c.persist.sync)
            .about("When the log is synced: `always` (before each reply), `everysec` or `no`."),
        Directive::new("appenddirname", FileName, |c| &mut c.layout.log_folder)
            .at_start()
            .about("The log's folder, inside `dir`."),
        Directive::new("appendfilename", FileName, |c| &mut c.layout.log_name)
            .at_start()
            .about("What the names of the log's files begin with."),
        Directive::new("auto-aof-rewrite-percentage", ANY_COUNT, |c| &mut c.persist.rewrite_growth)
            .about("Rewrite the log once it has grown by this much; 0 for never."),
        Directive::new("auto-aof-rewrite-min-size", ANY_SIZE, |c| &mut c.persist.rewrite_min_size)
            .about("A smaller log is not rewritten automatically."),
        Directive::new("aof-load-truncated", YesNo, |c| &mut c.accept_torn_tail)
            .about("Whether a start-up moves a torn tail to a side file, or refuses the log."),
        Directive::new("aof-preallocate", Memory(0..=1 << 30), |c| &mut c.persist.zero_fill)
            .about("How far ahead the log is zero-filled under `always`, for faster syncs."),
        Directive::new("aof-history", Period, |c| &mut c.persist.history.age).about(
            "How long a rewritten log is kept, in seconds or as `90m`, `7d`; 0 for not at all.",
        ),
        Directive::new("aof-history-max-size", ANY_SIZE, |c| &mut c.persist.history.max_size)
            .about("The most that the kept logs may take; 0 for a tenth of the file system."),
        Directive::new("aof-timestamp-enabled", YesNo, |c| &mut c.persist.timestamps)
            .about("Also write Redis's `#TS:` lines. Every commit has its time without them."),
        Directive::new("aof-use-rdb-preamble", YesNo, |c| &mut c.persist.rdb_base)
            .about("Whether the log's base is a dump, or else commands, which are slower."),
    ]
}

fn snapshots() -> Vec<Directive> {
    const VERSIONS: OneOf<Option<Version>> = OneOf(&[
        ("auto", None),
        ("9", Some(Version::REDIS_6_2)),
        ("10", Some(Version::REDIS_7_0)),
        ("11", Some(Version::REDIS_7_2)),
        ("12", Some(Version::REDIS_7_4)),
        ("13", Some(Version::REDIS_8_6)),
        ("80", Some(Version::VALKEY_9)),
    ]);
    vec![
        Directive::new("save", SaveRules, |c| &mut c.persist.save_rules)
            .words(Words::Accumulated)
            .about("Pairs of seconds and changes after which a dump is saved; `\"\"` for never."),
        Directive::new("dbfilename", FileName, |c| &mut c.persist.dump_name)
            .protected()
            .about("The dump's name, inside `dir`."),
        Directive::new("rdbcompression", YesNo, |c| &mut c.engine.dump.compress)
            .about("Whether long strings in a dump are compressed."),
        Directive::new("rdbchecksum", YesNo, |c| &mut c.engine.dump.checksum)
            .about("Whether a dump ends with its checksum."),
        Directive::new("rdb-key-save-delay", ANY_COUNT, |c| &mut c.key_save_delay_micros)
            .about("For tests: a snapshot takes this many microseconds more for each key."),
        Directive::new("key-load-delay", ANY_COUNT, |c| &mut c.key_load_delay_micros)
            .about("For tests: loading takes this many microseconds more for each key."),
        Directive::new("rdb-version", VERSIONS, |c| &mut c.engine.dump.version).about(
            "9 to 13, or Valkey's 80. `auto` is 11; 12 with field TTLs; 13 with `XADD IDMP`.",
        ),
        Directive::new("stop-writes-on-bgsave-error", YesNo, |c| {
            &mut c.stop_writes_on_bgsave_error
        })
        .about("With `save` rules, refuse writes while the last background save has failed."),
    ]
}

fn memory() -> Vec<Directive> {
    macro_rules! eviction {
        ($name:literal, $syntax:expr, $field:ident) => {
            Directive::new($name, $syntax, |c| &mut c.engine.store.eviction.$field)
        };
    }
    const TUNING: Integer = Integer(0..=i32::MAX as i64);
    vec![
        Directive::new("disable-thp", YesNo, |c| &mut c.disable_huge_pages)
            .at_start()
            .about("Use no huge pages. With them, a fork pauses the server for far less time."),
        Directive::new("maxmemory", ANY_SIZE, |c| &mut c.engine.max_memory)
            .about("Above this, keys are evicted or writes refused; 0 for no limit."),
        eviction!("maxmemory-policy", OneOf(Eviction::POLICIES), policy)
            .about("Which keys are evicted: see [Memory](memory.md)."),
        eviction!("maxmemory-samples", Integer(1..=64), samples)
            .about("How many keys each eviction looks at."),
        eviction!("lfu-log-factor", TUNING, lfu_log_factor)
            .about("The higher, the more uses it takes to raise a key's LFU counter."),
        eviction!("lfu-decay-time", TUNING, lfu_decay_minutes)
            .about("The idle minutes that lower that counter by one; 0 for never."),
    ]
}

fn encodings() -> Vec<Directive> {
    macro_rules! limit {
        ($name:literal, $syntax:expr, $field:ident) => {
            Directive::new($name, $syntax, |c| &mut c.engine.store.limits.$field)
        };
    }
    let node_size = Integer(i32::MIN.into()..=i32::MAX.into());
    vec![
        limit!("hash-max-listpack-entries", ANY_COUNT, hash_max_listpack_entries)
            .alias("hash-max-ziplist-entries")
            .about("The most fields of a compact hash."),
        limit!("hash-max-listpack-value", ANY_SIZE, hash_max_listpack_value)
            .alias("hash-max-ziplist-value")
            .about("The longest field or value of a compact hash."),
        limit!("list-max-listpack-size", node_size, list_max_listpack_size)
            .alias("list-max-ziplist-size")
            .about("Elements in each node of a list; -1 to -5 mean 4 to 64 KiB."),
        limit!("set-max-intset-entries", ANY_COUNT, set_max_intset_entries)
            .about("The most members of a compact set of integers."),
        limit!("set-max-listpack-entries", ANY_COUNT, set_max_listpack_entries)
            .about("The most members of any other compact set."),
        limit!("set-max-listpack-value", ANY_SIZE, set_max_listpack_value)
            .about("The longest member of a compact set."),
        limit!("zset-max-listpack-entries", ANY_COUNT, zset_max_listpack_entries)
            .alias("zset-max-ziplist-entries")
            .about("The most members of a compact sorted set."),
        limit!("zset-max-listpack-value", ANY_SIZE, zset_max_listpack_value)
            .alias("zset-max-ziplist-value")
            .about("The longest member of a compact sorted set."),
        limit!("stream-node-max-bytes", ANY_SIZE, stream_node_max_bytes)
            .about("The size of a stream's nodes; 0 for no limit."),
        limit!("stream-node-max-entries", ANY_COUNT, stream_node_max_entries)
            .about("Entries in each node of a stream; 0 for no limit."),
        limit!("hll-sparse-max-bytes", ANY_SIZE, hll_sparse_max_bytes)
            .about("The largest sparse HyperLogLog."),
    ]
}

fn inert() -> Vec<Directive> {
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
        Directive::inert("repl-backlog-size", ANY_SIZE, 1 << 20)
            .about("No effect: there is no replication."),
        Directive::inert("replicaof", Only("", "replication is not supported"), ())
            .alias("slaveof")
            .words(Words::Several)
            .about("Must be empty: there is no replication."),
        Directive::inert("daemonize", Only("no", "run the server under a service manager"), ())
            .at_start()
            .about("Must be `no`: the server stays in the foreground."),
        Directive::inert("maxmemory-eviction-tenacity", Integer(0..=100), 10)
            .about("No effect: what a write adds is always evicted before the next command."),
        lazy_free("lazyfree-lazy-eviction"),
        lazy_free("lazyfree-lazy-expire"),
        lazy_free("lazyfree-lazy-server-del"),
        lazy_free("lazyfree-lazy-user-del"),
        lazy_free("lazyfree-lazy-user-flush"),
    ]
}

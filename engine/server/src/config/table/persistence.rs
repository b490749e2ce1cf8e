//! The directives of the log, of dumps and of `BACKUP`.

use amber_persist::{Preload, SyncPolicy};
use amber_rdb::Version;

use super::*;

pub(super) fn log() -> Vec<Directive> {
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
        Directive::inert("no-appendfsync-on-rewrite", YesNo, false).about(
            "Changes nothing: syncs go on during a snapshot, so `appendfsync` keeps its promise.",
        ),
        Directive::new("appenddirname", FileName, |c| &mut c.layout.log_folder)
            .at_start()
            .about("The log's folder, inside `dir`."),
        Directive::new("appendfilename", FileName, |c| &mut c.layout.log_name)
            .at_start()
            .about("What the names of the log's files begin with."),
        Directive::new("auto-aof-rewrite-percentage", ANY_COUNT, |c| &mut c.persist.rewrite_growth)
            .about("Rewrite the log once it has grown by this much. 0 turns off all automatic rewrites, also those that [keep a replay short](durability.md#how-long-a-start-takes)."),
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
        Directive::new("aof-scrub-interval", Period, |c| &mut c.persist.scrub.interval)
            .about("How often the log and its history are read back and verified; 0 for never."),
        Directive::new("aof-scrub-rate", Memory(64 << 10..=1 << 40), |c| {
            &mut c.persist.scrub.bytes_per_second
        })
        .about("The most bytes that a scrub reads in a second."),
        Directive::new("aof-record-writers", YesNo, |c| &mut c.engine.records_writers)
            .about("Whether the log has the user, address and client name [behind each write](aof-tools.md#who-made-a-write)."),
        Directive::new("aof-timestamp-enabled", YesNo, |c| &mut c.persist.timestamps)
            .about("Also write Redis's `#TS:` lines. Every commit has its time without them."),
        Directive::new("aof-use-rdb-preamble", YesNo, |c| &mut c.persist.rdb_base)
            .about("Whether the log's base is a dump, or else commands, which are slower."),
    ]
}

pub(super) fn snapshots() -> Vec<Directive> {
    const VERSIONS: OneOf<Option<Version>> = OneOf(&[
        ("auto", None),
        ("9", Some(Version::REDIS_6_2)),
        ("10", Some(Version::REDIS_7_0)),
        ("11", Some(Version::REDIS_7_2)),
        ("12", Some(Version::REDIS_7_4)),
        ("13", Some(Version::REDIS_8_6)),
        ("14", Some(Version::REDIS_8_8)),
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
            "9 to 14, or Valkey's 80. `auto` is 11; 12 with field TTLs; 13 with `XADD IDMP`; 14 with arrays.",
        ),
        Directive::new("stop-writes-on-bgsave-error", YesNo, |c| {
            &mut c.persist.failed_save_stops_writes
        })
        .about("With `save` rules, refuse writes while the last background save has failed."),
        Directive::new("shutdown-on-sigterm", Parsed, |c| &mut c.on_terminate)
            .words(Words::Several)
            .about("The options of `SHUTDOWN` for SIGTERM: `save` or `nosave`, `now`, `force`."),
        Directive::new("shutdown-on-sigint", Parsed, |c| &mut c.on_interrupt)
            .words(Words::Several)
            .about("The same for SIGINT."),
    ]
}

pub(super) fn backups() -> Vec<Directive> {
    vec![
        Directive::new("backupdirname", FileName, |c| &mut c.layout.backup_folder)
            .at_start()
            .about("The folder of [`BACKUP`](backup-command.md), inside `dir`."),
        Directive::new("backup-sealed-ttl", Period, |c| &mut c.persist.sealed_backup_ttl)
            .about("After how many seconds a sealed backup is removed; 0 for never."),
        Directive::new("preload-file", PreloadOrNone, |c| &mut c.preload).at_start().about(
            "`rdb:PATH` or `aof:PATH`: a dump or a log that [replaces the folder's data](backup-command.md#restore-with-preload-file), once.",
        ),
    ]
}

/// Empty for none.
struct PreloadOrNone;

impl Syntax<Option<Preload>> for PreloadOrNone {
    fn parse(&self, text: &[u8]) -> Result<Option<Preload>, String> {
        (!text.is_empty()).then(|| Parsed.parse(text)).transpose()
    }

    fn show(&self, preload: &Option<Preload>) -> Vec<u8> {
        preload.as_ref().map(|preload| Parsed.show(preload)).unwrap_or_default()
    }
}

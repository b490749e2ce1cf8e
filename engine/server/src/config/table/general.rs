//! The directives of the process, scripts and diagnostics.

use tracing::level_filters::LevelFilter;

use super::*;
use crate::config::Supervisor;

pub(super) fn general() -> Vec<Directive> {
    const LEVELS: OneOf<LevelFilter> = OneOf(&[
        ("debug", LevelFilter::TRACE),
        ("verbose", LevelFilter::DEBUG),
        ("notice", LevelFilter::INFO),
        ("warning", LevelFilter::WARN),
        ("nothing", LevelFilter::OFF),
    ]);
    const SUPERVISORS: OneOf<Supervisor> = OneOf(&[
        ("auto", Supervisor::Auto),
        ("systemd", Supervisor::Systemd),
        ("no", Supervisor::Nobody),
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
        Directive::new("logfile", FilePath, |c| &mut c.log_file)
            .at_start()
            .about("Where to print, in place of standard output. It may be rotated at any time."),
        Directive::new("daemonize", YesNo, |c| &mut c.daemonize)
            .at_start()
            .about("Whether to go into the background, unless systemd waits to be notified."),
        Directive::new("pidfile", FilePath, |c| &mut c.pid_file)
            .at_start()
            .about("A file for the process id. A daemon's default is `/var/run/redis.pid`."),
        Directive::new("supervised", SUPERVISORS, |c| &mut c.supervisor)
            .at_start()
            .about("With `auto` or `systemd`, systemd is told once the data is loaded."),
        Directive::new("metrics-port", PORT, |c| &mut c.metrics_port).at_start().about(
            "The HTTP port of `/metrics` and `/health`, on the `bind` addresses; 0 for none.",
        ),
        Directive::new("notify-keyspace-events", Parsed, |c| &mut c.engine.notifications)
            .about("Which changes are published, in Redis's letters, such as `KEA`."),
    ]
}

pub(super) fn scripts() -> Vec<Directive> {
    vec![
        Directive::new("busy-reply-threshold", ANY_COUNT, |c| &mut c.engine.busy_reply_threshold)
            .alias("lua-time-limit")
            .about("Milliseconds of a script after which others get `BUSY`; 0 for never."),
        Directive::new("script-memory-limit", ANY_SIZE, |c| &mut c.engine.script_memory_limit)
            .about("The most memory for scripts, and as much for functions; 0 for no limit."),
    ]
}

pub(super) fn diagnostics() -> Vec<Directive> {
    macro_rules! setting {
        ($name:literal, $syntax:expr, $($field:ident).+) => {
            Directive::new($name, $syntax, |c| &mut c.engine.diagnostics.$($field).+)
        };
    }
    vec![
        setting!("slowlog-log-slower-than", Integer(-1..=i64::MAX), command_logs.slow.threshold)
            .alias("commandlog-execution-slower-than")
            .about("Microseconds after which a command enters the slow log; -1 for never."),
        setting!("slowlog-max-len", ANY_COUNT, command_logs.slow.max_len)
            .alias("commandlog-slow-execution-max-len")
            .about("How many commands the slow log keeps."),
        setting!(
            "commandlog-request-larger-than",
            Integer(-1..=i64::MAX),
            command_logs.large_request.threshold
        )
        .about("Bytes from which a request enters `COMMANDLOG`; -1 for never."),
        setting!("commandlog-large-request-max-len", ANY_COUNT, command_logs.large_request.max_len)
            .about("How many large requests are kept."),
        setting!(
            "commandlog-reply-larger-than",
            Integer(-1..=i64::MAX),
            command_logs.large_reply.threshold
        )
        .about("Bytes of a reply from which its command enters `COMMANDLOG`; -1 for never."),
        setting!("commandlog-large-reply-max-len", ANY_COUNT, command_logs.large_reply.max_len)
            .about("How many commands with large replies are kept."),
        setting!("slowlog-entry-max-argc", Integer(2..=i32::MAX as i64), command_logs.max_words)
            .about("How many words of a command these logs keep."),
        setting!("slowlog-entry-max-string-len", Integer(1..=i64::MAX), command_logs.max_word_len)
            .about("How many bytes of a word they keep."),
        setting!("cluster-slot-stats-enabled", Parsed, slot_metrics).words(Words::Several).about(
            "What `CLUSTER SLOT-STATS` adds: `yes`, `no`, or any of `cpu`, `net` and `mem`.",
        ),
        setting!("latency-tracking", YesNo, tracks_latency)
            .about("Whether each command has a histogram of its durations."),
        setting!("latency-tracking-info-percentiles", ListOf(Percentile), latency_percentiles)
            .words(Words::Several)
            .about("The percentiles that `INFO latencystats` shows."),
        setting!("latency-monitor-threshold", ANY_COUNT, spike_millis)
            .about("Milliseconds after which a command is a spike for `LATENCY`; 0 for never."),
    ]
}

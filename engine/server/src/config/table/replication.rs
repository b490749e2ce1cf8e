//! The directives of replication.

use amber_commands::Address;
use amber_rdb::support::Module;
use bstr::ByteSlice;

use super::*;

const SOME_SECONDS: Integer = Integer(1..=i32::MAX as i64);

const MODULE: OneOf<Module> = {
    const fn named(module: Module) -> (&'static str, Module) {
        (module.name(), module)
    }
    const NAMES: [(&str, Module); 6] = [
        named(Module::Bloom),
        named(Module::Json),
        named(Module::TimeSeries),
        named(Module::Search),
        named(Module::VectorSets),
        named(Module::Other),
    ];
    OneOf(&NAMES)
};

pub(super) fn replication() -> Vec<Directive> {
    macro_rules! setting {
        ($name:literal, $syntax:expr, $field:ident) => {
            Directive::new($name, $syntax, |c| &mut c.engine.replication.$field)
        };
    }
    macro_rules! link {
        ($name:literal, $syntax:expr, $field:ident) => {
            Directive::new($name, $syntax, |c| &mut c.link.$field)
        };
    }
    vec![
        link!("replicaof", HostAndPort, primary)
            .alias("slaveof")
            .words(Words::Several)
            .at_start()
            .about("The primary's host and port. `REPLICAOF` changes it."),
        link!("masterauth", Text, password)
            .alias("primaryauth")
            .about("The password for the primary."),
        link!("masteruser", Text, user).alias("primaryuser").about("The user to log in as."),
        setting!("tls-replication", YesNo, uses_tls)
            .about("Whether to reach the primary over TLS."),
        setting!("replica-read-only", YesNo, is_read_only)
            .alias("slave-read-only")
            .about("Whether a replica refuses its clients' writes."),
        setting!("replica-serve-stale-data", YesNo, serves_stale_data)
            .alias("slave-serve-stale-data")
            .about("Whether a replica answers reads while its link is down."),
        setting!("replica-priority", Integer(0..=i32::MAX as i64), priority)
            .alias("slave-priority")
            .about("Sentinel promotes the replica with the lowest, and never one with 0."),
        setting!("replica-announced", YesNo, is_announced)
            .about("Whether Sentinel tells clients of this replica."),
        link!("replica-announce-ip", Text, announced_host)
            .alias("slave-announce-ip")
            .about("The address at which the primary says that this replica is."),
        link!("replica-announce-port", PORT, announced_port)
            .alias("slave-announce-port")
            .about("The same for its port."),
        setting!("repl-backlog-size", Memory(1..=i64::MAX), backlog_size)
            .about("How far behind a replica may be, and still resume without a snapshot."),
        setting!("repl-timeout", SOME_SECONDS, timeout_seconds)
            .about("Seconds of silence after which either end closes a link."),
        setting!("repl-ping-replica-period", SOME_SECONDS, ping_seconds)
            .alias("repl-ping-slave-period")
            .about("Seconds between a primary's signs of life."),
        link!("repl-diskless-sync", YesNo, is_diskless)
            .about("Whether a snapshot goes straight to replicas, or by way of a file."),
        link!("repl-diskless-sync-delay", SECONDS, gathering_seconds)
            .about("Seconds that a replica waits for others to share its snapshot."),
        setting!("replicas-have-bloom", YesNo, replicas_have_bloom)
            .about("The same as naming `bf` in `replicas-have-modules`."),
        setting!("replicas-have-modules", ListOf(MODULE), replicas_have_modules)
            .words(Words::Several)
            .about(
                "The modules of the replicas that are Redis: `bf`, `ReJSON`, `timeseries`, \
                 `search`, `vectorset`, `others`.",
            ),
        setting!("min-replicas-to-write", ANY_COUNT, min_replicas)
            .alias("min-slaves-to-write")
            .about("Writes are refused with fewer good replicas than this."),
        setting!("min-replicas-max-lag", SECONDS, max_lag_seconds)
            .alias("min-slaves-max-lag")
            .about("A replica is good if it was heard from within so many seconds."),
        setting!("shutdown-timeout", SECONDS, shutdown_seconds)
            .about("Seconds that a shutdown waits for replicas to catch up."),
    ]
}

struct HostAndPort;

impl Syntax<Option<Address>> for HostAndPort {
    fn parse(&self, text: &[u8]) -> Result<Option<Address>, String> {
        match text.to_ascii_lowercase().fields_with(char::is_whitespace).collect::<Vec<_>>()[..] {
            [] | [b"no", b"one"] => Ok(None),
            [host, port] => Ok(Some(Address::parse(host, port)?)),
            _ => Err("it takes a host and a port, with a space between them".into()),
        }
    }

    fn show(&self, primary: &Option<Address>) -> Vec<u8> {
        let text = |Address { host, port }: &Address| format!("{host} {port}").into_bytes();
        primary.as_ref().map(text).unwrap_or_default()
    }
}

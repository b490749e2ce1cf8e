//! Redis's directives that are not honoured, and that it would be unsafe to ignore.

use super::*;

pub(super) fn unsupported() -> Vec<Directive> {
    let only = |name, value, reason| Directive::inert(name, Only(value, reason), ()).about(reason);
    const ONE_ADDRESS: &str = "Clients and nodes are told the same address.";
    const PER_STREAM: &str = "Set it for each stream, with `XCFGSET`.";
    vec![
        only("cluster-databases", "1", "A cluster has one database."),
        only("cluster-announce-client-ipv4", "", ONE_ADDRESS),
        only("cluster-announce-client-ipv6", "", ONE_ADDRESS),
        only("cluster-announce-client-port", "0", ONE_ADDRESS),
        only("cluster-announce-client-tls-port", "0", ONE_ADDRESS),
        only("enable-module-command", "no", "Modules cannot be loaded."),
        only("lua-enable-insecure-api", "no", "The sandbox of scripts cannot be opened.")
            .alias("lua-enable-deprecated-api"),
        only("tls-auth-clients-user", "off", "A certificate logs nobody in: use `AUTH`."),
        only("tls-auto-reload-interval", "0", "Reload with `CONFIG SET tls-cert-file`."),
        only("bind-source-addr", "", "The system chooses the address to connect from."),
        only("socket-mark-id", "0", "Sockets are not marked: filter by port or by user."),
        only("rdma-port", "0", "There is no RDMA."),
        only("gopher-enabled", "no", "There is no Gopher."),
        only("import-mode", "no", "Expiry and eviction cannot be suspended."),
        only("hash-seed", "", "The seed is random, so a cursor holds for one process only."),
        only("rdb-del-sync-files", "no", "A dump is never deleted for you."),
        only("replica-ignore-maxmemory", "yes", "A replica holds all that its primary holds.")
            .alias("slave-ignore-maxmemory"),
        only("stream-idmp-duration", "100", PER_STREAM),
        only("stream-idmp-maxsize", "100", PER_STREAM),
    ]
}

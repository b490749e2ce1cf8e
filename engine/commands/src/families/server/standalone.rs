//! The commands of clusters and modules, answered as a server without them does.

use super::ANY_TIME;
use crate::families::prelude::*;
use crate::table::{Begin, Find, KeyList};

pub(super) fn rows() -> Vec<Command> {
    let (connection, dangerous) = (Categories::CONNECTION, Categories::DANGEROUS);
    let of_cluster =
        |name, flags| Command::new(name, Exactly(1), flags, no_cluster).acl(connection);
    let mut rows = vec![
        Command::new("migrate", AtLeast(6), WRITE, migrate)
            .key(3, RW | ACCESS | DELETE)
            .key_spec(Begin::Unknown, Find::Unknown, RW | ACCESS | DELETE | KeyFlags::INCOMPLETE)
            .keys_found_by(migrated_keys)
            .acl(Categories::KEYSPACE | dangerous),
        of_cluster("readonly", ANY_TIME | FAST),
        of_cluster("readwrite", ANY_TIME | FAST),
        of_cluster("asking", FAST),
        Command::new("cluster|reset", AtLeast(2), ADMIN | NOSCRIPT | STALE, no_cluster)
            .help("[HARD|SOFT]", "Say that this server is not part of a cluster."),
        Command::new("module|list", Exactly(2), ADMIN | NOSCRIPT, list_modules)
            .help("", "Name the loaded modules, of which there are never any."),
    ];
    // Clients send these to find out whether they talk to a cluster.
    for name in ["cluster|info", "cluster|myid", "cluster|nodes", "cluster|shards", "cluster|slots"]
    {
        let row = Command::new(name, Exactly(2), ANY_TIME, no_cluster);
        rows.push(row.help("", "Say that this server is not part of a cluster."));
    }
    rows
}

fn migrate(_: &mut Context<'_>, _: Args<'_>) -> Outcome {
    Err(Error::fixed("ERR MIGRATE is not supported. Use DUMP and RESTORE instead."))
}

fn migrated_keys(args: Args<'_>) -> KeyList {
    let mut next = 6;
    let keys = loop {
        let Some(option) = args.get(next) else { break 3..4 };
        next += match Keyword::new(option).as_bytes() {
            b"KEYS" => break next + 1..args.len(),
            b"AUTH" => 2,
            b"AUTH2" => 3,
            _ => 1,
        };
    };
    keys.map(|index| (index, RW | ACCESS | DELETE)).collect()
}

fn no_cluster(_: &mut Context<'_>, _: Args<'_>) -> Outcome {
    Err(Error::fixed("ERR This instance has cluster support disabled"))
}

fn list_modules(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.array(0);
    Ok(())
}

//! Commands about the server itself.

mod command;
mod command_log;
mod config;
mod debug;
mod hot_keys;
mod info;
mod latency;
mod modules;
mod replication_info;
mod roles;
mod sync;

use super::prelude::*;
use crate::REDIS_VERSION;
use crate::origin::Origin;
pub(crate) use info::whole_info;
pub(super) use modules::{replay_notice, reply_modules};

pub(super) fn family() -> Family {
    let mut commands = vec![
        Row::new("info", AtLeast(1), ANY_TIME, info::info)
            .tips(Tips::ALL_SHARDS | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .acl(Categories::DANGEROUS),
        Row::new("debug", AtLeast(2), ADMIN | NOSCRIPT | ANY_TIME, debug::debug),
        Row::new("monitor", Exactly(1), ADMIN | NOSCRIPT | ANY_TIME, monitor),
        Row::new("time", Exactly(1), ANY_TIME | FAST, time).tips(Tips::VARIES),
        Row::new("lolwut", AtLeast(1), READONLY | FAST, lolwut),
    ];
    commands.extend(modules::rows());
    for rows in [
        command::rows,
        config::rows,
        latency::rows,
        roles::rows,
        command_log::rows,
        hot_keys::rows,
        sync::rows,
    ] {
        commands.extend(rows());
    }
    Family { group: "server", category: Categories::empty(), commands }
}

fn monitor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.origin != Origin::Client {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if cx.shared.diagnostics.monitors.add(cx.session.id) {
        cx.reply.ok();
    }
    Ok(())
}

fn time(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let micros = cx.session.request_began.unix_micros;
    cx.reply.array(2);
    cx.reply.bulk_int(micros / 1_000_000);
    cx.reply.bulk_int(micros % 1_000_000);
    Ok(())
}

fn lolwut(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let version = env!("CARGO_PKG_VERSION");
    cx.reply.verbatim(*b"txt", format!("AmberKV {version}, as Redis ver. {REDIS_VERSION}\n"));
    Ok(())
}

//! `CONFIG`. The directives are the host's.

use crate::Glob;
use crate::families::prelude::*;
use crate::stats::Stats;

pub(super) fn rows() -> Vec<Row> {
    let flags = ADMIN | NOSCRIPT | ANY_TIME;
    vec![
        Row::new("config|get", AtLeast(3), flags, get)
            .help("<pattern> ...", "Give the directives that match, with their values."),
        Row::new("config|set", AtLeast(4), flags, set)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .secrets(Secrets::Directives)
            .help("<directive> <value> ...", "Set all of these directives, or none."),
        Row::new("config|resetstat", Exactly(2), flags, reset_stats)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("", "Clear the counters of INFO."),
        Row::new("config|rewrite", Exactly(2), flags, rewrite)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("", "Bring the config file up to date."),
    ]
}

fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let patterns: Vec<_> = args[2..].iter().map(|pattern| pattern.to_ascii_lowercase()).collect();
    let mut values = cx.host.config();
    values.retain(|(name, _)| patterns.iter().any(|glob| Glob(glob).matches(name.as_bytes())));
    cx.reply.map(values.len());
    for (name, value) in values {
        cx.reply.bulk(name);
        cx.reply.bulk(value);
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let protected_too = cx.shared.settings.protected_configs.allows(cx.session.endpoints.is_local);
    let new = cx.host.set_config(pairs, protected_too)?;
    let (host, mut core) = cx.host();
    core.reconfigure(new, host);
    cx.audit_command(args);
    cx.reply.ok();
    Ok(())
}

fn reset_stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.shared.stats = Stats::new(cx.shared.table());
    cx.shared.diagnostics.slot_usage = Default::default();
    cx.db.store().counters = Default::default();
    cx.host.reset_stats();
    cx.reply.ok();
    Ok(())
}

fn rewrite(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (host, data) = cx.host_and_data();
    host.rewrite_config(data)?;
    cx.audit_command(args);
    cx.reply.ok();
    Ok(())
}

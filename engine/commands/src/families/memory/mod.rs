//! `MEMORY`, and the memory section of `INFO`.

mod doctor;
mod figures;

use super::prelude::*;
use crate::Info;
use figures::Figures;

/// How many elements of a large value its size is estimated from, unless the client says.
const DEFAULT_SAMPLES: usize = 5;

pub(super) fn family() -> Family {
    let plain =
        |name, run, purpose| Row::new(name, Exactly(2), Flags::empty(), run).help("", purpose);
    let commands = vec![
        plain("memory|doctor", doctor::doctor, "Point out problems with the use of memory.")
            .tips(Tips::ALL_SHARDS | Tips::SPECIAL_RESPONSE | Tips::VARIES),
        plain("memory|malloc-stats", malloc_stats, "Give the allocator's totals.")
            .tips(Tips::ALL_SHARDS | Tips::SPECIAL_RESPONSE | Tips::VARIES),
        plain("memory|purge", purge, "Return unused pages to the system now.")
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED),
        plain("memory|stats", stats, "Say what the memory is used for.")
            .tips(Tips::ALL_SHARDS | Tips::SPECIAL_RESPONSE | Tips::VARIES),
        Row::new("memory|usage", AtLeast(3), READONLY, usage).key(2, RO).help(
            "<key> [SAMPLES <count>]",
            "Give the bytes of a key and its value, judged by <count> elements (0 for all).",
        ),
    ];
    Family { group: "server", category: Categories::empty(), commands }
}

pub(super) fn info(cx: &mut Context<'_>, info: &mut Info) {
    Figures::gather(cx).info(info);
    info.field("lazyfree_pending_objects", cx.db.store().pending_frees());
    info.field("lazyfreed_objects", cx.db.store().counters.reclaimed);
}

fn stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    Figures::gather(cx).reply(cx.reply);
    Ok(())
}

fn usage(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut options, mut samples) = (Options::new(&args[3..]), DEFAULT_SAMPLES);
    while let Some(keyword) = options.keyword() {
        if keyword.as_bytes() != b"SAMPLES" {
            return Err(Error::SYNTAX);
        }
        samples = args::int(options.value()?)?.try_into().or(Err(Error::SYNTAX))?;
    }
    match cx.db.get(args[2]) {
        Some(stored) => cx.reply.count(stored.heap_bytes(samples)),
        None => cx.reply.null(),
    }
    Ok(())
}

fn malloc_stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let report = cx.host.memory_report();
    let text = format!(
        "jemalloc, in bytes\nAllocated: {}, active: {}, resident: {}\n",
        report.allocator_allocated, report.allocator_active, report.allocator_resident
    );
    cx.reply.verbatim(*b"txt", text);
    Ok(())
}

fn purge(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.host.purge_memory()?;
    cx.reply.ok();
    Ok(())
}

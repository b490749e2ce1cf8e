//! `MODULE`: the modules whose types are built in, and the records of others that are carried.

use amber_rdb::support::{Module, StoredRecord};
use amber_resp::Reply;

use crate::families::prelude::*;
use crate::{Info, InfoValue};

/// The release whose commands are built in. Clients compare it, to see which they may use.
const MODULE_VERSION: i64 = 80800;

/// Redis has no command that drops records, and could not load a log with ours. So the effect is
/// an `ECHO` of this and the type's name, which Redis runs without harm.
const DROP_NOTICE: &[u8] = b"amberkv:drop-module-records:";

pub(super) fn rows() -> Vec<Row> {
    vec![
        Row::new("module|list", Exactly(2), ADMIN | NOSCRIPT, list).tips(Tips::ORDER_VARIES)
            .help("", "Name the modules whose types and commands are built in."),
        Row::new("module|droprecords", AtLeast(3), WRITE | ADMIN | NOSCRIPT, drop_records).help(
            "<type> [<type> ...]",
            "Drop what modules keep outside keys, such as search indexes. INFO modules has the types.",
        ),
    ]
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    reply_modules(cx.reply);
    Ok(())
}

pub(crate) fn reply_modules(reply: &mut Reply) {
    reply.array(Module::built_in().count());
    for module in Module::built_in() {
        reply.map(4);
        ["name", module.name(), "ver"].iter().for_each(|text| reply.bulk(text));
        reply.int(MODULE_VERSION);
        ["path", "", "args"].iter().for_each(|text| reply.bulk(text));
        reply.array(0);
    }
}

pub(super) fn describe(cx: &mut Context<'_>, info: &mut Info) {
    for module in Module::built_in() {
        let name = module.name();
        let rest = "api=1,filters=0,usedby=[],using=[],options=[]";
        info.field("module", format_args!("name={name},ver={MODULE_VERSION},{rest}"));
    }
    for (number, record) in cx.db.store().module_records().iter().enumerate() {
        let parts = vec![
            ("type", record.module().to_string().into()),
            ("bytes", record.bytes().len().into()),
        ];
        info.field(format_args!("carried_record{number}"), InfoValue::Parts(parts));
    }
}

fn drop_records(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let dropped = args[2..].iter().map(|name| drop_records_of(cx, name)).sum();
    cx.audit_command(args);
    cx.reply.count(dropped);
    Ok(())
}

/// Does what a logged `ECHO` stands for, if it stands for anything.
pub(crate) fn replay_notice(cx: &mut Context<'_>, text: &[u8]) {
    if let Some(type_name) = text.strip_prefix(DROP_NOTICE) {
        drop_records_of(cx, type_name);
    }
}

fn drop_records_of(cx: &mut Context<'_>, type_name: &[u8]) -> usize {
    let is_named = |record: &StoredRecord| record.module().name() == type_name;
    let dropped = cx.db.store().drop_module_records(is_named);
    if dropped > 0 {
        cx.mark_dirty();
        cx.log.instead(&[b"ECHO", &[DROP_NOTICE, type_name].concat()]);
    }
    dropped
}

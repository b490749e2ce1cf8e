//! `COMMAND`: the command table, as clients read it.

use amber_resp::Reply;

use crate::Glob;
use crate::families::prelude::*;
use crate::table::{Begin, Command, Find, KeyList, KeySpec, Renames, Table};

pub(super) fn rows() -> Vec<Row> {
    let row = |name, arity, run| Row::new(name, arity, ANY_TIME, run).acl(Categories::CONNECTION);
    vec![
        row("command", AtLeast(1), info).tips(Tips::ORDER_VARIES),
        row("command|count", Exactly(2), count).help("", "Give the number of commands."),
        row("command|info", AtLeast(2), info)
            .tips(Tips::ORDER_VARIES)
            .help("[<command> ...]", "Describe these commands, or all."),
        row("command|docs", AtLeast(2), docs)
            .tips(Tips::ORDER_VARIES)
            .help("<command> ...", "Give the group of each of these commands."),
        row("command|list", AtLeast(2), list).tips(Tips::ORDER_VARIES).help(
            "[FILTERBY (MODULE <name>|ACLCAT <category>|PATTERN <pattern>)]",
            "Name the commands and subcommands.",
        ),
        row("command|getkeys", AtLeast(3), get_keys)
            .secrets(Secrets::OfQuotedRequest)
            .help("<command> [<arg> ...]", "Give the keys of a request."),
        row("command|getkeysandflags", AtLeast(3), get_keys_and_flags)
            .secrets(Secrets::OfQuotedRequest)
            .help("<command> [<arg> ...]", "Give the keys of a request, and how each is used."),
    ]
}

fn top_level(renames: &Renames) -> impl Iterator<Item = &'static Command> {
    renames.reachable().filter(|command| command.container_name().is_none())
}

fn count(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(top_level(&cx.shared.settings.renames).count());
    Ok(())
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let renames = &cx.shared.settings.renames;
    let commands: Vec<_> = match args.get(2..).unwrap_or_default() {
        [] => top_level(renames).map(Some).collect(),
        names => names.iter().map(|name| renames.named(name)).collect(),
    };
    cx.reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => describe(cx.reply, renames.table(), command),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

fn docs(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    // On this error redis-cli falls back on its own help, which has the arguments that we lack.
    if args.len() == 2 {
        return Err(Error::fixed("ERR COMMAND DOCS needs the names of commands here"));
    }
    let renames = &cx.shared.settings.renames;
    let commands: Vec<_> = args[2..].iter().filter_map(|name| renames.named(name)).collect();
    cx.reply.map(commands.len());
    for command in commands {
        cx.reply.bulk(command.name);
        cx.reply.map(1);
        cx.reply.bulk("group");
        cx.reply.bulk(command.group);
    }
    Ok(())
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut commands: Vec<_> = cx.shared.settings.renames.reachable().collect();
    match args[2..] {
        [] => {}
        [keyword, filter, value] if keyword.eq_ignore_ascii_case(b"FILTERBY") => {
            let value = value.to_ascii_lowercase();
            match Keyword::new(filter).as_bytes() {
                b"MODULE" => commands.clear(),
                b"PATTERN" => commands.retain(|row| Glob(&value).matches(row.name.as_bytes())),
                b"ACLCAT" => commands.retain(|row| {
                    row.categories
                        .iter_names()
                        .any(|(name, _)| value.eq_ignore_ascii_case(name.as_bytes()))
                }),
                _ => return Err(Error::SYNTAX),
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.bulks(commands.iter().map(|command| command.name));
    Ok(())
}

fn get_keys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = &args[2..];
    let keys = keys_of(request, &cx.shared.settings.renames)?;
    cx.reply.bulks(keys.iter().map(|&(index, _)| request[index]));
    Ok(())
}

fn get_keys_and_flags(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = &args[2..];
    let keys = keys_of(request, &cx.shared.settings.renames)?;
    cx.reply.array(keys.len());
    for (index, flags) in keys {
        cx.reply.array(2);
        cx.reply.bulk(request[index]);
        describe_key_flags(cx.reply, flags);
    }
    Ok(())
}

fn keys_of(request: Args<'_>, renames: &Renames) -> Result<KeyList, Error> {
    let command = renames.find(request).ok_or(Error::fixed("ERR Invalid command specified"))?;
    if command.key_specs.iter().all(|spec| spec.flags.contains(KeyFlags::NOT_KEY)) {
        return Err(Error::fixed("ERR The command has no key arguments"));
    }
    if !command.arity.allows(request.len()) {
        return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
    }
    let keys = command.find_keys(request).unwrap_or_default();
    if keys.is_empty() && !command.is(Flags::NO_MANDATORY_KEYS) {
        return Err(Error::fixed("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

fn describe(reply: &mut Reply, table: &Table, command: &Command) {
    reply.array(10);
    reply.bulk(command.name);
    reply.int(match command.arity {
        Exactly(words) => words as i64,
        AtLeast(words) => -(words as i64),
    });
    let flags = (command.flags - Flags::UNLISTED).iter_names();
    write_names(reply, flags.map(|(name, _)| name.to_lowercase()));
    fixed_keys(&command.key_specs).into_iter().for_each(|number| reply.int(number as i64));
    let categories = command.categories.iter_names();
    write_names(reply, categories.map(|(name, _)| format!("@{}", name.to_lowercase())));
    reply.set(command.tips.iter().count());
    command.tips.names().for_each(|name| reply.bulk(name));
    reply.set(command.key_specs.len());
    command.key_specs.iter().for_each(|spec| describe_key_spec(reply, spec));
    reply.array(table.subcommands(command).len());
    table.subcommands(command).for_each(|subcommand| describe(reply, table, subcommand));
}

/// The first key, the last and the step, which is all that older clients read.
fn fixed_keys(specs: &[KeySpec]) -> [isize; 3] {
    let ranges = specs.iter().filter_map(|spec| match (spec.begin, spec.find) {
        (Begin::At(first), Find::Range { last, step, .. }) => {
            let first = first as isize;
            Some([first, if last < 0 { last } else { first + last }, step as isize])
        }
        _ => None,
    });
    ranges.reduce(|[first, _, step], [_, last, _]| [first, last, step]).unwrap_or_default()
}

fn describe_key_spec(reply: &mut Reply, spec: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    describe_key_flags(reply, spec.flags);
    reply.bulk("begin_search");
    match spec.begin {
        Begin::At(index) => describe_step(reply, "index", None, &[("index", index as isize)]),
        Begin::After { keyword, from } => {
            describe_step(reply, "keyword", Some(keyword), &[("startfrom", from as isize)]);
        }
        Begin::Unknown => describe_step(reply, "unknown", None, &[]),
    }
    reply.bulk("find_keys");
    match spec.find {
        Find::Range { last, step, share } => {
            let numbers =
                [("lastkey", last), ("keystep", step as isize), ("limit", share as isize)];
            describe_step(reply, "range", None, &numbers);
        }
        Find::Counted { step } => {
            let numbers = [("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)];
            describe_step(reply, "keynum", None, &numbers);
        }
        Find::Unknown => describe_step(reply, "unknown", None, &[]),
    }
}

fn describe_step(reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, isize)]) {
    reply.map(2);
    ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
    reply.map(numbers.len() + usize::from(keyword.is_some()));
    if let Some(keyword) = keyword {
        reply.bulk("keyword");
        reply.bulk(keyword);
    }
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.int(number as i64);
    }
}

fn describe_key_flags(reply: &mut Reply, flags: KeyFlags) {
    let spell = |(name, flag): (&str, KeyFlags)| match (RO | RW | OW | RM).contains(flag) {
        true => name.to_owned(),
        false => name.to_lowercase(),
    };
    write_names(reply, flags.iter_names().map(spell));
}

fn write_names(reply: &mut Reply, names: impl Iterator<Item = String>) {
    let names: Vec<_> = names.collect();
    reply.set(names.len());
    names.iter().for_each(|name| reply.simple(name));
}

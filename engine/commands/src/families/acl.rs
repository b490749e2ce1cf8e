//! `ACL`: managing users, and finding out what they may do.

use amber_resp::Reply;
use bstr::ByteSlice;

use super::prelude::*;
use crate::access::{self, DEFAULT_USER, Selector, User};

pub(super) fn family() -> Family {
    let anyone = NOSCRIPT | LOADING | STALE;
    let admin = anyone | ADMIN;
    let commands = vec![
        Row::new("acl|cat", AtLeast(2), anyone, cat)
            .help("[<category>]", "List the categories, or the commands of one."),
        Row::new("acl|deluser", AtLeast(3), admin, deluser)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .secrets(Secrets::AllArguments)
            .help("<username> [<username> ...]", "Remove users, and close their connections."),
        Row::new("acl|dryrun", AtLeast(4), admin, dryrun)
            .secrets(Secrets::OfQuotedRequest)
            .help("<username> <command> [<arg> ...]", "Tell whether the user may run this."),
        Row::new("acl|genpass", AtLeast(2), anyone, genpass)
            .help("[<bits>]", "Make a random password, of 256 bits unless told otherwise."),
        Row::new("acl|getuser", Exactly(3), admin, getuser)
            .secrets(Secrets::AllArguments)
            .help("<username>", "Show a user's flags, password hashes and permissions."),
        Row::new("acl|list", Exactly(2), admin, list)
            .help("", "Show each user as a line of the ACL file."),
        Row::new("acl|load", Exactly(2), admin, load)
            .help("", "Replace all users with those of the ACL file."),
        Row::new("acl|log", AtLeast(2), admin, log)
            .help("[<count> | RESET]", "Show the newest refusals, or forget them all."),
        Row::new("acl|save", Exactly(2), admin, save)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("", "Write all users to the ACL file."),
        Row::new("acl|setuser", AtLeast(3), admin, setuser)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .secrets(Secrets::AllArguments)
            .help("<username> [<rule> ...]", "Create or change a user."),
        Row::new("acl|users", Exactly(2), admin, users).help("", "List the users' names."),
        Row::new("acl|whoami", Exactly(2), anyone, whoami)
            .help("", "Give the name of this connection's user."),
    ];
    Family { group: "server", category: Categories::empty(), commands }
}

/// The one argument that a subcommand may have.
fn optional<'a>(args: Args<'a>) -> Result<Option<&'a [u8]>, Error> {
    if args.len() > 3 { Err(Error::subcommand_syntax(args)) } else { Ok(args.get(2).copied()) }
}

fn cat(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Some(name) = optional(args)? else {
        cx.reply.bulks(Categories::all().names().collect::<Vec<_>>());
        return Ok(());
    };
    let category = Categories::named(name).ok_or_else(|| {
        Error::new(format!("ERR Unknown category '{:.128}'", name.to_str_lossy()))
    })?;
    let members =
        cx.shared.table().all().iter().filter(|command| command.categories.contains(category));
    cx.reply.bulks(members.map(|command| command.name).collect::<Vec<_>>());
    Ok(())
}

fn setuser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (name, has_all_channels) = (args[2], cx.shared.settings.new_users_have_all_channels);
    if !access::is_plain_name(name) {
        return Err(Error::fixed("ERR Usernames can't contain spaces or null characters"));
    }
    let before =
        cx.shared.access.user(name).cloned().unwrap_or_else(|| User::new(has_all_channels));
    let user = before
        .with_rules(&args[3..], &cx.shared.settings)
        .map_err(|error| Error::new(format!("ERR {error}")))?;
    cx.shared.access.set_user(name, user);
    cx.audit_command(args);
    cx.users_changed();
    cx.reply.ok();
    Ok(())
}

fn deluser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let names = &args[2..];
    if names.contains(&DEFAULT_USER) {
        return Err(Error::fixed("ERR The 'default' user cannot be removed"));
    }
    cx.reply.count(names.iter().filter(|name| cx.shared.access.remove_user(name)).count());
    cx.audit_command(args);
    cx.users_changed();
    Ok(())
}

fn getuser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let reply = &mut *cx.reply;
    let Some(user) = cx.shared.access.user(args[2]) else {
        reply.null();
        return Ok(());
    };
    let (flags, further) = (user.flags(), &user.selectors()[1..]);
    reply.map(6);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(user.password_hashes());
    write_selector_fields(reply, &user.selectors()[0]);
    reply.bulk("selectors");
    reply.array(further.len());
    for selector in further {
        reply.map(3);
        write_selector_fields(reply, selector);
    }
    Ok(())
}

fn write_selector_fields(reply: &mut Reply, selector: &Selector) {
    reply.bulk("commands");
    reply.bulk(selector.describe_commands());
    reply.bulk("keys");
    reply.bulk(selector.describe_keys());
    reply.bulk("channels");
    reply.bulk(selector.describe_channels());
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulks(cx.shared.access.users().map(|(name, user)| user.describe(name)));
    Ok(())
}

fn users(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulks(cx.shared.access.users().map(|(name, _)| name));
    Ok(())
}

fn whoami(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk(&cx.session.user_name);
    Ok(())
}

fn dryrun(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (name, request) = (args[2], &args[3..]);
    let not_found =
        |kind, name: &[u8]| Error::new(format!("ERR {kind} '{}' not found", name.as_bstr()));
    let user = cx.shared.access.user(name).ok_or_else(|| not_found("User", name))?;
    let command =
        cx.shared.settings.renames.find(request).ok_or_else(|| not_found("Command", request[0]))?;
    if !command.arity.allows(request.len()) {
        return Err(Error::arity(command.name));
    }
    match access::check(user.selectors(), command, request) {
        Ok(()) => cx.reply.ok(),
        Err(denial) => cx.reply.bulk(denial.explain(name, command, request)),
    }
    Ok(())
}

fn genpass(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let bits @ 1..=4096 = optional(args)?.map_or(Ok(256), args::int)? else {
        return Err(Error::fixed(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to 4096",
        ));
    };
    let digits = (bits as usize).div_ceil(4);
    let mut secret = vec![0; digits.div_ceil(2)];
    getrandom::fill(&mut secret)
        .map_err(|error| Error::new(format!("ERR the system gave no random bytes: {error}")))?;
    cx.reply.bulk(&hex::encode(secret)[..digits]);
    Ok(())
}

fn log(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const DEFAULT_COUNT: i64 = 10;
    let option = optional(args)?;
    if option.is_some_and(|word| word.eq_ignore_ascii_case(b"RESET")) {
        cx.shared.access.denials.clear();
        cx.reply.ok();
    } else {
        let count = option.map_or(Ok(DEFAULT_COUNT), args::int)?.try_into().unwrap_or(0);
        cx.shared.access.denials.write(cx.reply, count, cx.shared.now.uptime);
    }
    Ok(())
}

fn load(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let lines = cx.host.read_acl_file()?;
    cx.shared
        .access
        .define(&lines, &cx.shared.settings)
        .map_err(|problems| Error::new(format!("ERR {problems} The users are unchanged.")))?;
    cx.audit_command(args);
    cx.users_changed();
    cx.reply.ok();
    Ok(())
}

fn save(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let content = cx.shared.access.to_file(&cx.shared.settings)?;
    cx.host.write_acl_file(&content)?;
    cx.audit_command(args);
    cx.reply.ok();
    Ok(())
}

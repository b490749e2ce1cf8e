//! Greeting, logging in, choosing a database and leaving.

use amber_resp::{Protocol, parse_i64};
use bstr::ByteSlice;

use super::prelude::*;
use crate::access::DEFAULT_USER;
use crate::{REDIS_VERSION, Status};

pub(super) fn family() -> Family {
    let before_login = NOSCRIPT | LOADING | STALE | FAST | Flags::NO_AUTH | Flags::ALLOW_BUSY;
    let leaving = before_login | Flags::NOT_QUEUED | Flags::WHILE_SUBSCRIBED;
    let commands = vec![
        Row::new("ping", AtLeast(1), FAST | Flags::WHILE_SUBSCRIBED | Flags::FROM_REPLICA, ping)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED),
        Row::new("echo", Exactly(2), LOADING | STALE | FAST, echo),
        Row::new("select", Exactly(2), LOADING | STALE | FAST, select)
            .not_in_cluster_if(|args| args[1] != b"0", "ERR SELECT is not allowed in cluster mode"),
        Row::new("auth", AtLeast(2), before_login, auth).secrets(Secrets::AllArguments),
        Row::new("hello", AtLeast(1), before_login, hello).secrets(Secrets::Login),
        Row::new("quit", AtLeast(1), leaving, quit),
        Row::new("reset", Exactly(1), leaving, reset),
    ];
    Family { group: "connection", category: Categories::CONNECTION, commands }
}

fn ping(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_subscribed = !cx.session.subscriptions.is_empty() && !cx.reply.is_resp3();
    match args[1..] {
        [] if is_subscribed => cx.reply.bulks(["pong", ""]),
        [text] if is_subscribed => cx.reply.bulks([b"pong", text]),
        [] => cx.reply.simple("PONG"),
        [text] => cx.reply.bulk(text),
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

fn echo(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.is_replay() {
        super::server::replay_notice(cx, args[1]);
    }
    cx.reply.bulk(args[1]);
    Ok(())
}

fn select(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let index = args::database(args[1], cx.db.store().databases())?;
    cx.db.select(index);
    cx.reply.ok();
    Ok(())
}

fn auth(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args[1..] {
        [_] if cx.shared.access.default_user().takes_any_password() => {
            return Err(Error::fixed(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        [password] => cx.log_in(args[0], DEFAULT_USER, password)?,
        [user, password] => cx.log_in(args[0], user, password)?,
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

fn hello(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let protocol = match args.get(1).map(|version| parse_i64(version)) {
        None => cx.reply.protocol(),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::fixed("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut login, mut name) = (None, None);
    let mut options = args.get(2..).unwrap_or_default();
    while let [option, values @ ..] = options {
        options = match (Keyword::new(option).as_bytes(), values) {
            (b"AUTH", [user, password, rest @ ..]) => {
                login = Some((user, password));
                rest
            }
            (b"SETNAME", [given, rest @ ..]) => {
                name = Some(client_name(given)?);
                rest
            }
            _ => {
                let option = option.as_bstr();
                return Err(Error::new(format!("ERR Syntax error in HELLO option '{option}'")));
            }
        };
    }
    if let Some((user, password)) = login {
        cx.log_in(args[0], user, password)?;
    }
    if !cx.session.is_authenticated && cx.shared.needs_password() {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        cx.session.set_name(name);
    }
    cx.reply.set_protocol(protocol);
    describe_server(cx);
    Ok(())
}

fn describe_server(cx: &mut Context<'_>) {
    let mode = if cx.shared.cluster.is_some() { "cluster" } else { "standalone" };
    let role = if cx.shared.follows() { "replica" } else { "master" };
    let reply = &mut *cx.reply;
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| reply.bulk(text));
    reply.int(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.int(cx.session.id.into());
    ["mode", mode, "role", role, "modules"].iter().for_each(|text| reply.bulk(text));
    super::server::reply_modules(reply);
}

/// Whether it can stand in a line of `CLIENT LIST` without passing for another field or line.
pub(super) fn is_plain_word(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_graphic)
}

pub(super) fn client_name(name: &[u8]) -> Result<Vec<u8>, Error> {
    let error =
        Error::fixed("ERR Client names cannot contain spaces, newlines or special characters.");
    is_plain_word(name).then(|| name.to_vec()).ok_or(error)
}

fn quit(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.session.ending = Some(Status::Closing);
    cx.reply.ok();
    Ok(())
}

fn reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.end_transaction();
    cx.shared.channels.unsubscribe_all(cx.session.id, &mut cx.session.subscriptions);
    cx.shared.diagnostics.monitors.remove(cx.session.id);
    cx.db.select(0);
    cx.shared.tracking.stop(cx.session.id);
    cx.session.replies = Default::default();
    cx.session.no_evict = false;
    cx.session.no_touch = false;
    cx.session.reads_replicas = false;
    cx.session.set_name(Vec::new());
    cx.session.log_out(&cx.shared.access);
    cx.reply.set_protocol(Protocol::Resp2);
    cx.reply.simple("RESET");
    Ok(())
}

//! The handshake of a client that wants a snapshot. The server sends it.

use bstr::ByteSlice;

use super::ANY_TIME;
use crate::families::prelude::*;

pub(super) fn rows() -> Vec<Command> {
    let request = ADMIN | NOSCRIPT | Flags::NO_ASYNC_LOADING | Flags::NO_MULTI;
    vec![
        Command::new("sync", Exactly(1), request, sync),
        Command::new("psync", AtLeast(3), request, psync),
        Command::new(
            "replconf",
            AtLeast(1),
            ADMIN | NOSCRIPT | ANY_TIME | Flags::ALLOW_BUSY,
            replconf,
        ),
    ]
}

fn sync(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    // It would take the end of the connection for a fault, and ask again for ever.
    if cx.session.handshake.listening_port.is_some() {
        return Err(Error::fixed("ERR replication is not supported by this version of AmberKV"));
    }
    cx.session.is_replica = true;
    Ok(())
}

fn psync(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    args::int(args[2])?;
    sync(cx, args)?;
    cx.session.handshake.expects_answer = true;
    Ok(())
}

fn replconf(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    let handshake = &mut cx.session.handshake;
    for [name, value] in pairs {
        match Keyword::new(name).as_bytes() {
            b"LISTENING-PORT" => {
                handshake.listening_port = Some(args::int_in(value, 0..=u16::MAX.into())? as u16);
            }
            b"CAPA" => handshake.reads_mark |= value.eq_ignore_ascii_case(b"eof"),
            // No stream follows the snapshot in any case.
            b"RDB-ONLY" => drop(args::int_in(value, 0..=1)?),
            _ => {
                let name = name.as_bstr();
                return Err(Error::new(format!("ERR Unrecognized REPLCONF option: {name}")));
            }
        }
    }
    cx.reply.ok();
    Ok(())
}

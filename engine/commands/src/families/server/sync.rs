//! What a replica says to its primary.

use amber_replication::group::{MEMBER_PROTOCOL, Standing};
use amber_replication::{Attachment, FeedOffset, Handshake, SnapshotFilter, SyncRequest};
use amber_resp::sync::IDENTITY_CAPABILITY;
use amber_resp::{HistoryId, Reply, parse_i64};
use bstr::ByteSlice;

use crate::channels::Message;
use crate::client::Replies;
use crate::data::needs_of;
use crate::families::prelude::*;
use crate::slot_feed;
use crate::{Address, Status};

pub(super) fn rows() -> Vec<Row> {
    let request = ADMIN | NOSCRIPT | Flags::NO_ASYNC_LOADING | Flags::NO_MULTI;
    vec![
        Row::new("sync", Exactly(1), request, sync),
        Row::new("psync", AtLeast(3), request, psync),
        Row::new(
            "replconf",
            AtLeast(1),
            ADMIN | NOSCRIPT | ANY_TIME | Flags::ALLOW_BUSY | Flags::FROM_REPLICA,
            replconf,
        ),
    ]
}

fn sync(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    attach(cx, cx.session.handshake, None)
}

fn psync(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args[1] == MEMBER_PROTOCOL.as_bytes() {
        return accept_member(cx, args[2]);
    }
    let (id, next_byte) = (HistoryId::parse(args[1]), args::int(args[2])?);
    if args.get(3).is_some_and(|option| option.eq_ignore_ascii_case(b"FAILOVER")) {
        let (host, mut core) = cx.host();
        let actions = core.shared.replication.take_over(id)?;
        core.carry_out(actions, host);
    }
    let mut handshake = cx.session.handshake;
    handshake.expects_answer = true;
    let offset = next_byte.checked_sub(1).and_then(|offset| offset.try_into().ok());
    attach(cx, handshake, id.zip(offset.map(FeedOffset)))
}

/// Hands the connection over to the group.
fn accept_member(cx: &mut Context<'_>, name: &[u8]) -> Outcome {
    let group =
        cx.shared.group.as_ref().ok_or(Error::fixed("ERR This server has no group-name"))?;
    if name.strip_prefix(b"name=") != Some(group.name.as_bytes()) {
        return Err(Error::new(format!("ERR The group-name of this server is {}", group.name)));
    }
    cx.session.is_member = true;
    cx.session.ending = Some(Status::Closing);
    cx.reply.ok();
    Ok(())
}

/// Makes the client a replica, which may say what it holds already.
fn attach(
    cx: &mut Context<'_>,
    mut handshake: Handshake,
    held: Option<(HistoryId, FeedOffset)>,
) -> Outcome {
    if let Some(group) = &cx.shared.group {
        // A member's snapshot need only be committed. The leader may be unable to serve, or to keep
        // its lease, until that member has caught up.
        if !handshake.is_member || group.standing == Standing::Loading {
            group.check_readable()?;
        }
        // A replica would copy a member that has been wiped.
        if group.standing == Standing::Outside && !handshake.wants_only_snapshot {
            return Err(Error::fixed("NOMASTERLINK Can't SYNC while this server is in no group"));
        }
    }
    // The stream would not apply to a part of the data.
    handshake.wants_only_snapshot |= handshake.filter.is_some();
    let data_needs = needs_of(cx.db.store());
    let (shared, session) = (&mut *cx.shared, &mut *cx.session);
    let request = SyncRequest { address: session.replica_address(), handshake, held, data_needs };
    match shared.replication.attach(session.id.into(), request, session.active_at)? {
        Attachment::Continues { id, identity } => {
            shared.stats.count_partial_sync();
            let answer = match identity {
                Some(identity) => format!("CONTINUE {id} {identity}"),
                None => format!("CONTINUE {id}"),
            };
            let write = Box::new(move |reply: &mut Reply| reply.simple(&answer));
            shared.channels.post(Message { to: vec![session.id], write });
            slot_feed::retell_slot_moves(shared);
        }
        Attachment::NeedsSnapshot => {
            shared.stats.count_full_sync(held.is_some());
        }
    }
    shared.settle_feeding();
    session.handshake = handshake;
    session.is_replica = true;
    session.replies = Replies::Off;
    Ok(())
}

fn replconf(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    let offset =
        |text| parse_i64(text).and_then(|offset| u64::try_from(offset).ok()).map(FeedOffset);
    for [name, value] in pairs {
        let handshake = &mut cx.session.handshake;
        match Keyword::new(name).as_bytes() {
            // Neither has a reply.
            b"GETACK" => return Ok(()),
            b"ACK" => {
                let synced = pairs.iter().find(|[name, _]| name.eq_ignore_ascii_case(b"FACK"));
                if let Some(acked) = offset(value).filter(|_| cx.session.is_replica) {
                    let synced = synced.and_then(|[_, value]| offset(value));
                    cx.shared.replication.replicas_mut().acknowledge(
                        cx.session.id.into(),
                        acked,
                        synced,
                    );
                    cx.shared.waiters.note_log_news();
                }
                return Ok(());
            }
            b"AMBER-PROVENANCE" => return super::roles::tell_provenance(cx),
            b"LISTENING-PORT" => {
                handshake.listening_port = args::int_in(value, 0..=u16::MAX.into())? as u16;
            }
            b"IP-ADDRESS" => {
                let host = Address::parse_host(value);
                let host = host.map_err(|cause| Error::new(format!("ERR {cause}")))?;
                cx.session.announced_host = Some(host);
            }
            b"CAPA" => {
                handshake.reads_mark |= value.eq_ignore_ascii_case(b"eof");
                handshake.is_redis_8 |= value.eq_ignore_ascii_case(b"rdb-channel-repl");
                handshake.is_amberkv |= value.eq_ignore_ascii_case(b"amberkv");
                handshake.is_member |= *value == MEMBER_PROTOCOL.as_bytes();
                handshake.takes_identity |= value.eq_ignore_ascii_case(IDENTITY_CAPABILITY);
            }
            b"VERSION" => {
                let major = value.split_str(".").next().and_then(parse_i64);
                handshake.tells_version = true;
                handshake.knows_valkey_9 = major.is_some_and(|major| major >= 9);
            }
            b"RDB-FILTER-ONLY" => handshake.filter = Some(parse_filter(value)?),
            b"RDB-ONLY" => handshake.wants_only_snapshot = args::int_in(value, 0..=1)? == 1,
            _ => {
                let name = name.as_bstr();
                return Err(Error::new(format!("ERR Unrecognized REPLCONF option: {name}")));
            }
        }
        if cx.session.is_replica {
            let (peer, address) = (cx.session.id.into(), cx.session.replica_address());
            cx.shared.replication.replicas_mut().amend_handshake(
                peer,
                address,
                cx.session.handshake,
            );
        }
    }
    cx.reply.ok();
    Ok(())
}

/// The parts that a snapshot is to have, with spaces between them.
fn parse_filter(parts: &[u8]) -> Result<SnapshotFilter, Error> {
    let mut filter = SnapshotFilter::Nothing;
    for part in parts.fields_with(char::is_whitespace) {
        if !part.eq_ignore_ascii_case(b"functions") {
            let part = part.as_bstr();
            return Err(Error::new(format!("ERR Unsupported rdb-filter-only option: {part}")));
        }
        filter = SnapshotFilter::Functions;
    }
    Ok(filter)
}

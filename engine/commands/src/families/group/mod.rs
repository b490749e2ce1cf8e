//! `GROUP`, and what other commands do on a server with `group-name`. The host has the group.

mod roles;
mod sentinel;

use amber_replication::Address;
use amber_replication::group::{GroupRequest, GroupView, MemberView, Standing};

use super::prelude::*;
use crate::blocking::Wait;
use crate::origin::Origin;
use crate::{Info, InfoValue};
pub(super) use roles::{describe_replication, describe_role};

const NO_GROUP_NAME: Error = Error::fixed("ERR This server has no group-name. See docs/group.md");

pub(super) fn family() -> Family {
    let change = ADMIN | NOSCRIPT | STALE | Flags::NO_MULTI;
    let mut commands = vec![
        Row::new("group|create", AtLeast(3), change, create)
            .help("<host:port> ...", "Form a group of three or five from this server's data."),
        Row::new("group|add", Exactly(3), change, |cx, args| {
            ask(cx, args, GroupRequest::Add(address(args[2])?))
        })
        .help("<host:port>", "Add a member, and wait until it has caught up."),
        Row::new("group|remove", Exactly(3), change, |cx, args| {
            ask(cx, args, GroupRequest::Remove(address(args[2])?))
        })
        .help("<host:port>", "Remove a member."),
        Row::new("group|takeover", AtLeast(2), change, take_over)
            .help("[FORCE]", "Go on with this member alone, as the majority is lost for good."),
        Row::new("group|info", Exactly(2), ANY_TIME | Flags::ALLOW_BUSY, info)
            .tips(Tips::VARIES)
            .acl(Categories::DANGEROUS)
            .help("", "Describe the group and its members, as this server sees them."),
    ];
    commands.extend(sentinel::rows());
    Family { group: "server", category: Categories::empty(), commands }
}

fn address(text: &[u8]) -> Result<Address, Error> {
    Address::parse_joined(text).map_err(|cause| Error::new(format!("ERR {cause}")))
}

fn create(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let addresses = args[2..].iter().map(|text| address(text)).collect::<Result<_, _>>()?;
    let own = address(cx.session.endpoints.local.as_bytes()).into_iter().collect();
    ask(cx, args, GroupRequest::Create { addresses, own })
}

fn take_over(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_forced = match args[2..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"FORCE") => true,
        _ => return Err(Error::SYNTAX),
    };
    ask(cx, args, GroupRequest::TakeOver { is_forced })
}

/// Blocks until the group has answered.
pub(super) fn ask(cx: &mut Context<'_>, args: Args<'_>, request: GroupRequest) -> Outcome {
    standing(cx)?;
    let answer = if matches!(cx.origin, Origin::Retry | Origin::Timeout) {
        cx.host.take_group_answer(cx.session.id)
    } else {
        cx.audit_command(args);
        cx.host.ask_group(cx.session.id, request)
    };
    match answer {
        Some(answer) => answer.map(|()| cx.reply.ok()).map_err(Error::new),
        None if cx.block(args, Wait::Log, None) => Ok(()),
        None => Err(Error::fixed("ERR The change goes on without this client. See GROUP INFO")),
    }
}

fn standing(cx: &Context<'_>) -> Result<Standing, Error> {
    cx.shared.group.as_ref().map(|group| group.standing).ok_or(NO_GROUP_NAME)
}

fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    standing(cx)?;
    let mut info = Info::default();
    describe(cx, &mut info);
    cx.reply.verbatim(*b"txt", info.text());
    Ok(())
}

/// `INFO group`
pub(super) fn describe(cx: &mut Context<'_>, info: &mut Info) {
    info.field("group_enabled", u8::from(cx.shared.group.is_some()));
    let Some(group) = &cx.shared.group else { return };
    let view = cx.host.group();
    let role = match view.myself() {
        None => "none",
        Some(_) if group.standing.leads() => "leader",
        Some(myself) => role_of(&MemberView { is_leader: false, ..myself.clone() }),
    };
    info.field("group_name", &group.name);
    info.field("group_role", role);
    info.field("group_state", group.standing.name());
    info.field("group_is_leader", u8::from(group.standing.leads()));
    info.field("group_quorum", InfoValue::IsOk(view.has_quorum));
    info.field(
        "group_leader",
        view.leader().map(|leader| leader.address.to_string()).unwrap_or_default(),
    );
    info.field("group_term", view.term);
    info.field("group_last_index", view.last_index);
    info.field("group_commit_index", view.commit_index);
    info.field("group_applied_index", view.applied_index);
    info.field("group_lag", view.lag);
    info.field("group_sync_in_progress", u8::from(view.is_fetching));
    if let Some(trouble) = &view.trouble {
        info.cause("group_error", trouble);
    }
    info.field("group_id", view.id.map(hex).unwrap_or_default());
    info.field("group_member_id", hex(view.own_id));
    describe_members(&view, info);
}

fn describe_members(view: &GroupView, info: &mut Info) {
    let is_up = |member: &&MemberView| member.is_reachable && member.trouble.is_none();
    info.field("group_members", view.members.len());
    info.field("group_voters", view.voters().count());
    info.field("group_voters_up", view.voters().filter(is_up).count());
    for (number, member) in view.members.iter().enumerate() {
        let parts = vec![
            ("id", hex(member.id).into()),
            ("addr", member.address.to_string().into()),
            ("role", role_of(member).into()),
            ("link", InfoValue::IsUp(member.is_reachable)),
            ("lag", view.commit_index.saturating_sub(member.synced_index).into()),
        ];
        info.field(format_args!("member{number}"), InfoValue::Parts(parts));
        if let Some(trouble) = &member.trouble {
            info.cause(&format!("group_member{number}_error"), trouble);
        }
    }
}

fn role_of(member: &MemberView) -> &'static str {
    match member {
        MemberView { is_leader: true, .. } => "leader",
        MemberView { is_voter: true, .. } => "follower",
        _ => "learner",
    }
}

fn hex(id: u64) -> String {
    format!("{id:016x}")
}

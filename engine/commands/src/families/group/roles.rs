//! A member in the words of `ROLE` and `INFO replication`. Its offsets are indexes of entries.

use amber_replication::Address;
use amber_replication::group::{GroupView, MemberView, Standing};
use amber_resp::Reply;

use crate::{Info, InfoValue};

/// Its fields up to `connected_slaves`, which the caller adds with the followers returned.
pub(crate) fn describe_replication(
    standing: Standing,
    view: &GroupView,
    info: &mut Info,
) -> Vec<MemberView> {
    if standing.leads() {
        info.field("role", "master");
        return followers_in_touch(view).cloned().collect();
    }
    let Address { host, port } = leader_of(view);
    info.field("role", "slave");
    info.field("master_host", host);
    info.field("master_port", port);
    info.field("master_link_status", InfoValue::IsUp(is_connected(standing, view)));
    info.field("master_sync_in_progress", u8::from(view.is_fetching));
    info.field("slave_repl_offset", view.applied_index);
    // No Sentinel is to promote it.
    info.field("slave_priority", 0);
    info.field("slave_read_only", 1);
    Vec::new()
}

pub(crate) fn describe_role(standing: Standing, view: &GroupView, reply: &mut Reply) {
    if standing.leads() {
        reply.array(3);
        reply.bulk("master");
        reply.int(view.commit_index.cast_signed());
        reply.array(followers_in_touch(view).count());
        for MemberView { address, synced_index, .. } in followers_in_touch(view) {
            reply.bulks([address.host.clone(), address.port.to_string(), synced_index.to_string()]);
        }
        return;
    }
    let Address { host, port } = leader_of(view);
    let (state, offset) = match view.is_fetching {
        true => ("sync", -1),
        false if is_connected(standing, view) => ("connected", view.applied_index.cast_signed()),
        false => ("connect", -1),
    };
    reply.array(5);
    reply.bulk("slave");
    reply.bulk(host);
    reply.int(port.into());
    reply.bulk(state);
    reply.int(offset);
}

fn is_connected(standing: Standing, view: &GroupView) -> bool {
    standing == Standing::Following && view.is_connected()
}

fn followers_in_touch(view: &GroupView) -> impl Iterator<Item = &MemberView> {
    view.followers().filter(|member| member.is_reachable && member.is_voter)
}

fn leader_of(view: &GroupView) -> Address {
    let unknown = Address { host: "?".into(), port: 0 };
    view.leader().map_or(unknown, |leader| leader.address.clone())
}

//! Does what the member needs of the data.

use amber_commands::EngineData;
use amber_group::{Duty, Holdings};

use crate::logging;
use crate::server::{Server, State};

pub(super) async fn keep_attending(server: &'static Server) {
    loop {
        server.shared.group.has_duty.notified().await;
        attend(server);
        // A follower that is catching up has a duty at all times.
        tokio::task::yield_now().await;
    }
}

pub(super) fn attend(server: &Server) {
    server.with_state(|State { engine, host }| {
        while let Some(duty) = host.persistence.loaded().next_duty(engine.data()) {
            match duty {
                Duty::CloseClients { has_lost_writes } => engine.close_clients(has_lost_writes),
                Duty::Stand(standing) => {
                    logging::set_role(!standing.leads());
                    host.persistence.note_news();
                    // One that has left its group may be asked to join another.
                    let holdings = holdings(&engine.data());
                    host.persistence.with_member(|member, _, _| member.note_holdings(holdings));
                    engine.set_standing(standing, host);
                }
                Duty::AnnounceLeader { old, new } => engine.announce_leader(&old, &new, host),
                Duty::WakeWaiters => engine.log_synced(host),
                Duty::CatchUp => host.persistence.loaded().catch_up(engine.data()),
                Duty::Apply(entries) => {
                    let mut applied =
                        entries.iter().map(|entry| amber_replay::apply_entry(engine, entry, host));
                    if let Some(Err(error)) = applied.find(Result::is_err) {
                        logging::exit_with(&format_args!(
                            "A write of the group cannot be applied here, as {error}. Give this \
                             member the leader's release and settings, and start it again."
                        ));
                    }
                    return host.persistence.loaded().note_applied(engine.data());
                }
            }
        }
    });
}

pub(crate) fn holdings(data: &EngineData<'_>) -> Holdings {
    Holdings {
        has_keys: data.store.key_count() > 0,
        data_set: data.identity().map(|identity| identity.data_set),
    }
}

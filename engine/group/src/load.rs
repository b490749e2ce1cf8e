//! Other data for a member: from its own log after it was deposed, or from its leader.

use std::time::Duration;

use amber_persist::{Keeper, LogReload, Policy, Runtime, StagedBase};
use amber_replication::Address;
use amber_time::Uptime;

use crate::{Member, SnapshotPoint};

const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Each fetch that comes to nothing doubles that, up to so many times: it costs the leader a fork.
const MAX_DOUBLINGS: u32 = 7;
/// A failure is told for so long after the next attempt could have begun.
const FAILURE_LASTS: Duration = Duration::from_secs(1);

/// Work that takes long, and needs no lock until it is done.
#[must_use]
pub enum Load {
    /// To end in [`Member::finish_reload`].
    Reload(LogReload),
    /// The snapshot of the server at this address. To end in [`install_snapshot`], or in
    /// [`Member::fail_fetch`].
    Fetch(Address),
}

#[derive(Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Idle,
    FetchDue(Address),
    Fetching,
    Reloading,
}

#[derive(Default)]
pub(crate) struct Loads {
    stage: Stage,
    is_reload_due: bool,
    failures: u32,
    /// Why the last fetch has failed, and when the next may begin.
    failure: Option<(String, Uptime)>,
}

impl Loads {
    pub(crate) fn is_fetching(&self) -> bool {
        matches!(self.stage, Stage::FetchDue(_) | Stage::Fetching)
    }

    pub(crate) fn has_work(&self) -> bool {
        self.is_reload_due || matches!(self.stage, Stage::FetchDue(_))
    }

    pub(crate) fn trouble(&self, now: Uptime) -> Option<&str> {
        let (cause, retry_at) = self.failure.as_ref()?;
        (now < *retry_at + FAILURE_LASTS).then_some(cause)
    }

    pub(crate) fn want_fetch(&mut self, source: Address, now: Uptime) {
        if self.stage == Stage::Idle
            && self.failure.as_ref().is_none_or(|(_, retry_at)| now >= *retry_at)
        {
            self.stage = Stage::FetchDue(source);
        }
    }

    pub(crate) fn set_reload_due(&mut self, is_due: bool) {
        self.is_reload_due = is_due;
    }

    pub(crate) fn is_reload_due(&self) -> bool {
        self.is_reload_due
    }

    pub(crate) fn next(&mut self, keeper: &Keeper) -> Option<Load> {
        match &self.stage {
            Stage::Fetching | Stage::Reloading => None,
            _ if self.is_reload_due => {
                let reload = keeper.reload()?;
                self.is_reload_due = false;
                self.stage = Stage::Reloading;
                Some(Load::Reload(reload))
            }
            Stage::FetchDue(source) => {
                let fetch = Load::Fetch(source.clone());
                self.stage = Stage::Fetching;
                Some(fetch)
            }
            Stage::Idle => None,
        }
    }

    pub(crate) fn finish(&mut self) {
        *self = Self { is_reload_due: self.is_reload_due, ..Self::default() };
    }

    pub(crate) fn fail_fetch(&mut self, cause: &str, now: Uptime) {
        let cause = format!("it cannot take the leader's snapshot: {cause}");
        tracing::warn!("This server cannot catch up with its group, as {cause}");
        self.failure = Some((cause, now + RETRY_AFTER * (1 << self.failures.min(MAX_DOUBLINGS))));
        self.failures = self.failures.saturating_add(1);
        self.stage = Stage::Idle;
    }
}

/// A [`Runtime`] of a server that has `group-name`.
pub trait MemberRuntime: Runtime {
    /// Whatever `change` brings about is started.
    fn with_member<T>(&mut self, change: impl FnOnce(&mut Member, &mut Keeper, Uptime) -> T) -> T;
}

/// Makes `base`, which has been written of a fetched snapshot, the beginning of the member's log.
/// If this returns true, the caller must serve `staged` in the same hold of the lock.
pub fn install_snapshot<R: MemberRuntime>(
    runtime: &mut R,
    policy: &mut Policy,
    staged: &mut R::Staged,
    base: StagedBase,
    point: &SnapshotPoint,
) -> bool {
    let begun = runtime.with_member(|member, keeper, _| member.begin_install(point, keeper));
    let Some(log) = begun else {
        runtime.change(|keeper, _, now| base.hand_in(keeper, now));
        return false;
    };
    if !runtime.when(|keeper| keeper.is_at_rest() || keeper.progress().stuck, Keeper::is_at_rest) {
        runtime.change(|keeper, _, now| base.hand_in(keeper, now));
        runtime.with_member(|member, _, now| member.cancel_install(now));
        return false;
    }
    runtime.change(|keeper, _, _| keeper.resume_member(&log));
    let outcome = policy.adopt_snapshot(runtime, staged, Some(base));
    let outcome = outcome.map(|()| log).map_err(|error| error.to_string());
    runtime.with_member(|member, keeper, now| member.finish_install(outcome, keeper, now))
}

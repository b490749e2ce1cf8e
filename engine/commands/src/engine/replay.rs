//! Runs the commands of a log. Nothing expires or is refused meanwhile: the log alone decides.

use amber_rdb::support::Module;
use amber_resp::Reply;
use amber_store::{Millis, Mode, Prefetch, Store};
use bstr::BString;

use crate::args::Args;
use crate::batch::first_key;
use crate::client::Session;
use crate::context::Context;
use crate::origin::Origin;
use crate::shared::Shared;
use crate::table::{Command, Flags};
use crate::{Engine, Error, OfflineHost, registry};

/// Of an unknown command's name, this much is shown.
const MAX_NAME_SHOWN: usize = 100;
/// So many commands are looked up at a time.
const MAX_STEPS: usize = 256;
/// A key's slot is prefetched this many commands early, and its entry half as many. Memory then
/// answers while other commands run, which a burst of prefetches would have to wait for.
const LOOKAHEAD: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    #[error("the command {0:?} is unknown, or has no place in a log")]
    Unknown(BString),
    #[error("{command} failed: {error}")]
    Failed { command: &'static str, error: Error },
    #[error("the command needs `databases` to be at least {}", u64::from(*.0) + 1)]
    Database(u32),
}

impl ReplayError {
    /// Whether the command is a module's that is not built in.
    pub fn is_for_a_module(&self) -> bool {
        let Self::Unknown(name) = self else { return false };
        Module::of_command(&name.to_ascii_uppercase()).is_some()
    }
}

impl Engine {
    /// Runs logged commands, each in its database. The caller has seen to it that transactions are
    /// whole, and has left out `MULTI`, `EXEC` and `SELECT`.
    ///
    /// `now` is what relative times count from, which only old logs have. An error comes with the
    /// number of commands before the one that ended the replay.
    pub fn replay<'a>(
        &mut self,
        commands: impl IntoIterator<Item = (u32, Args<'a>)>,
        now: Millis,
    ) -> Result<(), (usize, ReplayError)> {
        let mut commands = commands.into_iter().map(|(db, args)| Step::new(db, args)).peekable();
        let (mut steps, mut done) = (Vec::with_capacity(MAX_STEPS), 0);
        while commands.peek().is_some() {
            steps.extend(commands.by_ref().take(MAX_STEPS));
            let outcome = self.replay_steps(&mut steps, &mut Session::for_replay(now), now);
            outcome.map_err(|(place, error)| (done + place, error))?;
            done += steps.len();
            steps.clear();
        }
        Ok(())
    }

    pub(super) fn replay_steps(
        &mut self,
        steps: &mut [Step<'_>],
        session: &mut Session,
        now: Millis,
    ) -> Result<(), (usize, ReplayError)> {
        self.store.mode = Mode::Replay;
        let mut whole = UnitEnd::of(&self.shared);
        let outcome = self.run_steps(steps, session, now, &mut whole);
        self.store.mode = Mode::Live;
        if outcome.is_err() && session.is_primary {
            whole.hide_what_followed(&mut self.shared);
        }
        self.shared.end_unit();
        outcome
    }

    fn run_steps(
        &mut self,
        steps: &mut [Step<'_>],
        session: &mut Session,
        now: Millis,
        whole: &mut UnitEnd,
    ) -> Result<(), (usize, ReplayError)> {
        let Self { store, shared, log, handlers, .. } = self;
        let mut reply = Reply::default();
        let mut host = OfflineHost(shared.now);
        steps.iter_mut().take(LOOKAHEAD).for_each(|step| step.prefetch_slot(store));
        for place in 0..steps.len() {
            if let Some(far) = steps.get_mut(place + LOOKAHEAD) {
                far.prefetch_slot(store);
            }
            if let Some(slot) = steps.get(place + LOOKAHEAD / 2).and_then(|near| near.slot) {
                store.prefetch_entry(slot);
            }
            let Step { db, command, args, ends_unit, .. } = steps[place];
            if db as usize >= store.databases() {
                return Err((place, ReplayError::Database(db)));
            }
            let (command, words) = shared.settings.renames.resolve_logged(command, args);
            let args = &*words;
            let command = admit(command, args).map_err(|error| (place, error))?;
            session.db = db as usize;
            let mut cx = Context {
                db: store.db(session.db, now),
                reply: &mut reply,
                log,
                session,
                shared,
                host: &mut host,
                origin: Origin::Client,
                command,
                handlers,
            };
            let outcome = cx.call(command, args);
            reply.bytes_mut().clear();
            outcome
                .map_err(|error| (place, ReplayError::Failed { command: command.name, error }))?;
            if ends_unit {
                shared.end_unit();
                *whole = UnitEnd::of(shared);
            }
        }
        Ok(())
    }
}

/// How far things had come when the last whole command or transaction ended.
struct UnitEnd {
    changes: u64,
    messages: usize,
}

impl UnitEnd {
    #[inline]
    fn of(shared: &Shared) -> Self {
        Self { changes: shared.changes, messages: shared.channels.count_undelivered() }
    }

    /// Keeps the part of a primary's transaction that has run from the log and from all clients.
    fn hide_what_followed(&self, shared: &mut Shared) {
        let had_effects = shared.effects.abandon_unit();
        shared.channels.withdraw_after(self.messages);
        shared.replication.set_torn(had_effects || shared.changes != self.changes);
    }
}

/// A logged command that waits its turn.
pub(crate) struct Step<'a> {
    pub(crate) db: u32,
    pub(crate) command: Option<&'static Command>,
    pub(crate) args: Args<'a>,
    /// Otherwise its effects and the next one's are in one transaction.
    pub(crate) ends_unit: bool,
    /// Where its first key belongs, once that has been prefetched.
    pub(crate) slot: Option<Prefetch>,
}

impl<'a> Step<'a> {
    #[inline]
    pub(crate) fn new(db: u32, args: Args<'a>) -> Self {
        Self { db, command: registry::table().find(args), args, ends_unit: true, slot: None }
    }

    #[inline]
    fn prefetch_slot(&mut self, store: &Store) {
        let db = self.db as usize;
        let key = first_key(self.command, self.args).filter(|_| db < store.databases());
        self.slot = key.map(|key| store.prefetch_slot(db, key));
    }
}

/// The row that runs a logged command.
#[inline]
pub(crate) fn admit(
    found: Option<&'static Command>,
    args: Args<'_>,
) -> Result<&'static Command, ReplayError> {
    match found.filter(|command| has_place_in_log(command)) {
        Some(command) if command.arity.allows(args.len()) => Ok(command),
        Some(Command { name, .. }) => {
            Err(ReplayError::Failed { command: name, error: Error::arity(name) })
        }
        None => Err(ReplayError::Unknown(args[0][..args[0].len().min(MAX_NAME_SHOWN)].into())),
    }
}

#[inline]
fn has_place_in_log(command: &Command) -> bool {
    command.is(Flags::WRITE) || !command.is(Flags::ADMIN | Flags::NOT_QUEUED)
}

//! One run of a script: what it may call, and for how long.

use std::time::Duration;

use amber_lua::{
    InvalidCommand, Invocation, MAX_INPUTS, Random, ScriptFlags, ScriptHost, ScriptKind,
};
use amber_resp::Reply;
use amber_time::Uptime;

use super::interpreter::with_interpreter;
use super::old_logs;
use crate::args::Args;
use crate::context::Context;
use crate::error::Outcome;
use crate::origin::Origin;
use crate::scripts::BusyScript;
use crate::shared::Shared;
use crate::table::{Categories, Command, Flags};
use crate::{Busy, Error};

/// What is being run, and under which rules.
#[derive(Clone, Copy)]
pub(super) struct RunPlan<'a> {
    pub(super) kind: ScriptKind,
    /// A script's SHA-1, or a function's name.
    pub(super) name: &'a [u8],
    pub(super) flags: ScriptFlags,
    /// The command that asked for it.
    pub(super) request: Args<'a>,
    pub(super) limit: TimeLimit,
}

/// What happens when a run takes long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeLimit {
    None,
    /// Other clients are answered `BUSY`, and may kill it.
    BusyAfter(Duration),
    /// For the loading of a library, which has changed nothing yet.
    FailsAfter(Duration),
}

/// The engine as a running script sees it.
pub(super) struct RunningScript<'a> {
    /// Its own: a `SELECT` ends with the script, and replies go to the script.
    cx: Context<'a>,
    plan: RunPlan<'a>,
    started: Uptime,
    has_written: bool,
    /// Whether it has tried a command that this server lacks.
    met_unknown_command: bool,
}

/// Runs a script or function, and replies.
#[inline]
pub(super) fn run(
    cx: &mut Context<'_>,
    invocation: Invocation<'_>,
    flags: ScriptFlags,
    request: Args<'_>,
) -> Outcome {
    let Invocation { kind, name, inputs, .. } = invocation;
    let plan = RunPlan { kind, name, flags, request, limit: busy_limit(cx) };
    plan.admit(cx)?;
    if inputs.iter().any(|input| input.len() > MAX_INPUTS) {
        return Err(Error::new(format!("ERR a script takes at most {MAX_INPUTS} arguments")));
    }
    if cx.is_replay() {
        return replay(cx, plan, invocation);
    }
    let started = cx.shared.now.uptime;
    let has_error = with_interpreter(cx, kind, |cx, lua| {
        plan.start(cx, started, |script, reply| lua.run(script, invocation, reply))
    });
    end_busy(cx.shared);
    // The text of a script's error is bytes, so it has been replied here and not returned.
    if has_error {
        cx.shared.stats.count_failure(cx.command);
    }
    Ok(())
}

/// A script that failed after a write was logged all the same, and is meant to fail again. One
/// that needs a command which we lack has not done what it did there.
fn replay(cx: &mut Context<'_>, plan: RunPlan<'_>, invocation: Invocation<'_>) -> Outcome {
    cx.shared.scripts.random = Random::new(old_logs::RANDOM_SEED);
    let started = cx.shared.now.uptime;
    let outcome = with_interpreter(cx, plan.kind, |cx, lua| {
        plan.start(cx, started, |script, _| match lua.run_without_reply(script, invocation) {
            _ if script.met_unknown_command => {
                Err(Error::fixed("ERR the script calls a command that this server does not have"))
            }
            Err(text) if !script.has_written => Err(Error::new(text)),
            _ => Ok(()),
        })
    });
    cx.shared.scripts.random = Random::default();
    outcome
}

/// To be called when a script has ended.
#[inline]
fn end_busy(shared: &mut Shared) {
    if shared.scripts.busy.take().is_some() {
        // No wait could time out meanwhile.
        let blocked = shared.clients.iter().filter(|client| client.session.blocked.is_some());
        blocked.for_each(|client| (client.wake)());
    }
}

#[inline]
fn busy_limit(cx: &Context<'_>) -> TimeLimit {
    match cx.shared.settings.busy_reply_threshold {
        threshold @ 1.. if !cx.is_replay() => {
            TimeLimit::BusyAfter(Duration::from_millis(threshold.unsigned_abs()))
        }
        _ => TimeLimit::None,
    }
}

impl RunPlan<'_> {
    /// Gives `work` the host for a run that began at `started`, and the client's reply.
    #[inline]
    pub(super) fn start<R>(
        self,
        cx: &mut Context<'_>,
        started: Uptime,
        work: impl FnOnce(&mut RunningScript<'_>, &mut Reply) -> R,
    ) -> R {
        let db = cx.db.index();
        let now = cx.db.now();
        let mut script = RunningScript {
            plan: self,
            started,
            has_written: false,
            met_unknown_command: false,
            cx: Context {
                db: cx.db.store().db(db, now),
                // Each call puts the interpreter's buffer here.
                reply: &mut Reply::default(),
                log: cx.log,
                session: cx.session,
                shared: cx.shared,
                host: cx.host,
                origin: Origin::Script,
                command: cx.command,
                handlers: cx.handlers,
            },
        };
        work(&mut script, cx.reply)
    }

    /// Whether it may start. One that declares its flags is refused now rather than halfway.
    #[inline]
    fn admit(&self, cx: &Context<'_>) -> Outcome {
        if cx.is_replay() {
            return Ok(());
        }
        if self.flags.contains(ScriptFlags::NO_CLUSTER) && cx.shared.cluster.is_some() {
            return Err(Error::fixed(
                "ERR Can not run script on cluster, 'no-cluster' flag is set.",
            ));
        }
        if !self.flags.contains(ScriptFlags::ALLOW_STALE) {
            cx.shared.refuse_if_stale()?;
        }
        if self.flags.intersects(ScriptFlags::UNDECLARED | ScriptFlags::NO_WRITES) {
            return Ok(());
        }
        if cx.command.is(Flags::READONLY) {
            return Err(Error::fixed(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        cx.shared.write_refusal(cx.host).map_or(Ok(()), Err)?;
        if cx.shared.memory.is_exhausted() && !self.flags.contains(ScriptFlags::ALLOW_OOM) {
            return Err(Error::fixed(
                "OOM allow-oom flag is not set on the script, can not run it when used memory > \
                 'maxmemory'",
            ));
        }
        Ok(())
    }
}

impl ScriptHost for RunningScript<'_> {
    fn call(&mut self, args: Args<'_>, reply: &mut Reply) -> Result<(), String> {
        std::mem::swap(self.cx.reply, reply);
        let outcome = self.find_and_call(args);
        std::mem::swap(self.cx.reply, reply);
        outcome.map_err(|error| {
            self.count_error(error.text().as_bytes());
            error.text().to_owned()
        })
    }

    fn is_permitted(&mut self, args: Args<'_>) -> Result<bool, InvalidCommand> {
        let command = self.cx.shared.settings.renames.find(args);
        let command = command.ok_or(InvalidCommand::UnknownName)?;
        if !command.arity.allows(args.len()) {
            return Err(InvalidCommand::WrongArity);
        }
        Ok(self.cx.check_access(command, args).is_ok())
    }

    fn count_error(&mut self, text: &[u8]) {
        self.cx.shared.stats.count_error(text);
    }

    fn read_clock(&mut self) {
        self.cx.shared.advance_clocks(self.cx.host);
    }

    /// Goes by the last reading of the clock, which each command takes.
    fn reason_to_stop(&mut self) -> Option<&'static str> {
        let elapsed = self.cx.shared.now.uptime - self.started;
        match self.plan.limit {
            TimeLimit::FailsAfter(limit) if elapsed > limit => Some("FUNCTION LOAD timeout"),
            TimeLimit::BusyAfter(limit) if elapsed >= limit || self.cx.shared.scripts.is_busy() => {
                self.serve_others(elapsed).then_some("Script killed by user with SCRIPT KILL...")
            }
            _ => None,
        }
    }

    fn random(&mut self) -> &mut Random {
        &mut self.cx.shared.scripts.random
    }
}

impl RunningScript<'_> {
    #[inline]
    fn find_and_call(&mut self, args: Args<'_>) -> Outcome {
        let (renames, found) =
            (&self.cx.shared.settings.renames, self.cx.shared.table().find(args));
        let (command, words) = match self.cx.is_replay() {
            true => renames.resolve_logged(found, args),
            false => renames.resolve(found, args),
        };
        let args = &*words;
        let Some(command) = command else {
            self.met_unknown_command = true;
            return Err(Error::fixed("ERR Unknown Redis command called from script"));
        };
        self.admit(command, args).inspect_err(|_| self.cx.shared.stats.count_rejection(command))?;
        self.has_written |= command.is(Flags::WRITE);
        self.cx.call(command, args)?;
        if self.cx.is_replay() {
            old_logs::order_reply(command, self.cx.reply);
        }
        Ok(())
    }

    /// The one place that decides whether a script may call a command.
    #[inline]
    fn admit(&mut self, command: &Command, args: Args<'_>) -> Outcome {
        if !command.arity.allows(args.len()) {
            return Err(Error::fixed("ERR Wrong number of args calling Redis command from script"));
        }
        if command.is(Flags::NOSCRIPT) && !self.is_allowed_for_tests(command) {
            return Err(Error::fixed("ERR This Redis command is not allowed from script"));
        }
        self.cx.authorize(command, args)?;
        let is_live = !self.cx.is_replay();
        if is_live && self.cx.shared.cluster.is_some() {
            let free = ScriptFlags::UNDECLARED | ScriptFlags::ALLOW_CROSS_SLOT_KEYS;
            let may_cross_slots = self.plan.flags.intersects(free);
            self.cx.route_for_script(command, args, self.plan.request, may_cross_slots)?;
        }
        if is_live && !command.is(Flags::STALE) && self.cx.shared.refuse_if_stale().is_err() {
            return Err(Error::fixed("ERR Can not execute the command on a stale replica"));
        }
        let is_read_only =
            self.plan.flags.contains(ScriptFlags::NO_WRITES) || self.cx.command.is(Flags::READONLY);
        if is_read_only && command.is(Flags::WRITE | Flags::MAY_REPLICATE) {
            return Err(Error::fixed("ERR Write commands are not allowed from read-only scripts."));
        }
        // After its first write a script must be able to finish, or it would be half applied.
        if is_live && command.is(Flags::WRITE) && !self.has_written {
            self.cx.shared.write_refusal(self.cx.host).map_or(Ok(()), Err)?;
            let grows =
                command.is(Flags::DENYOOM) && !self.plan.flags.contains(ScriptFlags::ALLOW_OOM);
            if grows && self.cx.shared.memory.is_exhausted() {
                return Err(Error::OUT_OF_MEMORY);
            }
        }
        Ok(())
    }

    /// Even `DEBUG SET-DISABLE-DENY-SCRIPTS` lets no script start another, or change the mode of
    /// its client's connection.
    fn is_allowed_for_tests(&self, command: &Command) -> bool {
        let never = Categories::SCRIPTING | Categories::TRANSACTION | Categories::PUBSUB;
        self.cx.shared.scripts.may_call_anything && !command.categories.intersects(never)
    }

    /// Lets the host answer other clients, and tells whether one of them has killed the script.
    #[cold]
    fn serve_others(&mut self, elapsed: Duration) -> bool {
        let Context { db, shared, host, .. } = &mut self.cx;
        let RunPlan { kind, name, request, .. } = self.plan;
        let begin = || BusyScript::new(kind, name, request, elapsed);
        if shared.scripts.busy.get_or_insert_with(begin).advance(elapsed, self.has_written) {
            host.serve_while_busy(Busy { store: db.store(), shared });
        }
        shared.scripts.busy.as_ref().is_some_and(BusyScript::is_killed)
    }
}

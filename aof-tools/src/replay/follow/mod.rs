//! `replay --follow`: keeps a server in step with a log, from a checkpoint that the server has.

mod checkpoint;
mod doubts;
mod mend;
mod session;
mod target;

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use amber_cli::{Failure, warn};
use amber_drafts::interrupt::Stop;
use amber_text::{Escaped, Time};

use super::{Args, Replayed};
use crate::timeline::{open_with, out_of_reach};
use crate::{Entry, Input, Player, Timeline, shown};
use checkpoint::{Checkpoint, Place, State};
pub(super) use doubts::databases_of;
use session::Session;
use target::Target;

const START_OVER: &str = "To start over, make sure that the target is the right server and has no \
    data that the log lacks and you need. Then empty it with FLUSHALL and FUNCTION FLUSH";
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What lasts from one connection to the next.
struct Run<'a> {
    args: &'a Args,
    /// The database that the URL names.
    url_db: Option<u32>,
    /// This follower's, in the checkpoint and as a client.
    name: String,
    /// That of the last checkpoint which this follower has made its own.
    number: Option<u64>,
    /// The state that a failed command calls for, until a later session has stored it.
    unrecorded_failure: Option<State>,
    target_time: Time,
    stop: Stop,
    /// So that a trouble which lasts is told once.
    last_trouble: Option<String>,
    report: Replayed,
}

/// Returns when a signal asks for that, once the server has every write before the signal.
pub(super) fn follow(args: &Args) -> Result<Replayed, Failure> {
    if Input::open(&args.path)?.is_packed() {
        return Err(Failure::Unable("--follow needs the files that a server writes".into()));
    }
    // A server that was never reached is more likely mistyped than restarting.
    let (server, url_db) = args.server.connect_with_database()?;
    if let Some(db @ 1..) = url_db {
        return Err(Failure::Unable(format!(
            "with --follow each key keeps its database, so leave /{db} out of the URL"
        )));
    }
    let mut target = Target::new(server, args.checkpoint_key())?;
    let mut run = Run {
        args,
        url_db,
        name: format!("aof-tools-replay-{:016x}", RandomState::new().hash_one(())),
        number: None,
        unrecorded_failure: None,
        target_time: Time(0),
        stop: Stop::new(),
        last_trouble: None,
        report: Replayed { server: target.name(), ..Replayed::default() },
    };
    loop {
        let trouble = match run.follow_into(&mut target) {
            Ok(None) => return Ok(run.report),
            Ok(Some(reason_to_wait)) => reason_to_wait,
            Err(failure) if target.is_worth_another_try() => failure.into_message(),
            Err(failure) => return Err(failure),
        };
        drop(target);
        target = run.connect_again(trouble)?;
    }
}

impl Run<'_> {
    /// One session, or the reason why none can begin yet.
    fn follow_into(&mut self, target: &mut Target) -> Result<Option<String>, Failure> {
        let path = &self.args.path;
        let source = source_name(&Input::open(path)?)?;
        target.require_separate_from(&source)?;
        let found = target.watch()?;
        found.iter().try_for_each(|found| self.require_usable(found, &source, target))?;
        if let Some(Checkpoint { state: State::Loading, owner, .. }) = &found
            && target.has_client(owner)?
        {
            // A base is sent outside transactions, so nothing would stop that follower.
            return Ok(Some(format!("{owner} is still sending a base to {}", target.name())));
        }
        target.set_client_name(&self.name)?;

        let last_number = found.as_ref().map(|found| found.run).max(self.number);
        let (owner, run) = (self.name.clone(), last_number.unwrap_or(0).saturating_add(1));
        let (input, checkpoint) = match found {
            Some(found) if found.state != State::Loading => {
                let input = open_with(path, found.verified.file, true)?.ok_or_else(|| {
                    Failure::Unable(format!("{}. {START_OVER}", out_of_reach(path, found.verified)))
                })?;
                let mut checkpoint = found;
                checkpoint.owner = owner;
                checkpoint.run = run;
                checkpoint.state = self.unrecorded_failure.unwrap_or(checkpoint.state);
                self.note_target_time(target.begin(0)?.commit(&checkpoint)?.time);
                self.require_usable(&checkpoint, &source, target)?;
                warn(format_args!("aof-tools: resuming at {}", checkpoint.applied.next));
                (input, checkpoint)
            }
            _ => {
                let input = Input::open(path)?;
                let start = Place::start_of(Timeline::new(&input)?.first_live_file()?);
                let checkpoint = Checkpoint::new(source, owner, run, start);
                begin_loading(target, &checkpoint, found.is_some())?;
                (input, checkpoint)
            }
        };
        self.number = Some(run);
        self.unrecorded_failure = None;
        self.last_trouble = None;
        Session::new(self, target, checkpoint).follow(input).map(|()| None)
    }

    fn require_usable(
        &self,
        found: &Checkpoint,
        source: &str,
        target: &Target,
    ) -> Result<(), Failure> {
        // An earlier run's checkpoint comes back when the target loses its last writes.
        let is_later = self.number.is_some_and(|own| found.run >= own);
        let problem = if found.source != source {
            format!(
                "is a copy of another data set ({}) than this log ({source}). {START_OVER}",
                Escaped(&found.source)
            )
        } else if is_later && found.owner != self.name {
            format!("has been taken over by another follower, {}", Escaped(&found.owner))
        } else if found.state == State::Diverged {
            format!("differs from the log, since it refused a command. {START_OVER}")
        } else {
            return Ok(());
        };
        Err(Failure::Unable(format!("{} {problem}", target.name())))
    }

    fn connect_again(&mut self, mut trouble: String) -> Result<Target, Failure> {
        loop {
            if self.last_trouble.as_ref() != Some(&trouble) {
                warn(format_args!("aof-tools: {trouble}. Trying again"));
            }
            self.last_trouble = Some(trouble);
            if self.stop.sleep(RETRY_PAUSE) {
                let server = &self.report.server;
                return Err(Failure::Unable(format!("stopped while {server} may lack writes")));
            }
            match self.args.server.connect_with_database() {
                Ok((server, _)) => return Target::new(server, self.args.checkpoint_key()),
                Err(error) => trouble = error.to_string(),
            }
        }
    }

    fn note_target_time(&mut self, time: Time) {
        self.target_time = self.target_time.max(time);
    }

    /// No key with a later expiry has expired on its way. A base is sent by this machine's clock.
    fn latest_time(&self) -> Time {
        self.target_time.max(Time::now())
    }

    fn require_not_checkpoint(&self, key: &[u8]) -> Result<(), Failure> {
        if key != self.args.checkpoint_key() {
            return Ok(());
        }
        Err(Failure::Unable(format!(
            "the log itself has the key \"{}\", as its server is or was the target of a follower. \
             Give --checkpoint another name. {START_OVER}",
            Escaped(key)
        )))
    }

    fn require_url_database(&self, entry: &Entry<'_>) -> Result<(), Failure> {
        databases_of(entry).try_for_each(|db| self.require_in_url_database(db, || entry.brief()))
    }

    fn require_in_url_database(&self, db: u32, what: impl Fn() -> String) -> Result<(), Failure> {
        match self.url_db {
            Some(named) if named != db => Err(Failure::Unable(format!(
                "{} is in database {db}, and keeps that. Leave /{named} out of the URL",
                what()
            ))),
            _ => Ok(()),
        }
    }
}

/// Stores the first checkpoint. The target must be empty, but for an unfinished base of this log.
fn begin_loading(
    target: &mut Target,
    checkpoint: &Checkpoint,
    has_unfinished_base: bool,
) -> Result<(), Failure> {
    let has_libraries = target.has_libraries()?;
    if !has_unfinished_base && (has_libraries || target.has_keys()?) {
        // Another follower may have begun just now.
        target.require_unchanged()?;
        return Err(Failure::Unable(format!(
            "{} has data but no checkpoint, so it is unknown which writes it lacks. {START_OVER}",
            target.name()
        )));
    }
    warn(format_args!("aof-tools: sending all data to {}", target.name()));
    let mut transaction = target.begin(0)?;
    if has_unfinished_base {
        transaction.add(0, &[b"FLUSHALL"])?;
    }
    if has_libraries {
        transaction.add(0, &[b"FUNCTION", b"FLUSH"])?;
    }
    transaction.commit(checkpoint).map(drop)
}

fn source_name(input: &Input) -> Result<String, Failure> {
    struct Nobody;

    impl Player for Nobody {
        const SHOWS_PROGRESS: bool = false;

        fn commands(&mut self, _: &[Entry<'_>]) -> Result<(), Failure> {
            Ok(())
        }
    }

    let report = Timeline::new(input)?.live().walk_whole(&mut Nobody)?;
    if let amber_aof::Verdict::Damaged(damage) = &report.verdict {
        return Err(Failure::No(damage.to_string()));
    }
    Ok(match report.identity() {
        Some(identity) => format!("{:032x}", identity.data_set),
        None => shown(&input.source().path().canonicalize()?),
    })
}

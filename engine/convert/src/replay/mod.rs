//! Sends a dump to a live server, as commands.
//!
//! The dump is first converted for that server, and then all its names are looked up there, so
//! that whatever can be foreseen fails before anything is written.

mod clashes;
mod draft_name;
mod sender;

use std::fmt;
use std::num::NonZeroU32;

use amber_client::Recipient;
use amber_disk::Mapping;
use amber_drafts::scratch_error;
use amber_text::Counted;
use serde::Serialize;

use crate::convert::{self, Converter, Ttl};
use crate::{Dump, Error, Filter, KeyMap, Loss, NameFilter, Target, TargetArgs, require_sound};

/// What to do where a dump does not simply fit the server.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReplayRules {
    /// Replace the server's key or library where both have one
    #[arg(long)]
    pub replace: bool,
    /// Accept the loss of these, where the server cannot hold them
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    drop: Vec<Loss>,
    /// Send module data too, for a server that has those modules
    #[arg(long)]
    keep_modules: bool,
    /// Take the server for this one, instead of asking it with INFO
    #[arg(long = "as", value_name = "TARGET")]
    target: Option<Target>,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Replayed {
    pub server: String,
    pub dry_run: bool,
    /// Those that were written, replaced ones included.
    pub keys: u64,
    pub libraries: u64,
    /// Keys and libraries that the server had.
    pub replaced: u64,
    pub skipped: u64,
    pub expired: u64,
}

/// What is to be sent of a dump, and how.
#[derive(Default)]
pub struct Replay {
    pub rules: ReplayRules,
    pub skip_existing: bool,
    pub rate: Option<NonZeroU32>,
    pub ttl: Ttl,
    pub dry_run: bool,
    pub filter: Filter,
    pub map: KeyMap,
}

/// Puts off the expiries of those keys of a base that the commands after it need.
pub trait ExpiryHolder {
    fn holds(&self, key: &[u8]) -> bool;

    /// The time to send in place of an expiry of such a key, or of one of its fields.
    fn hold(&mut self, db: u32, key: &[u8], field: Option<&[u8]>, expiry: i64) -> i64;

    /// Whether it is time for [`Self::take_turn`].
    fn needs_turn(&self) -> bool;

    /// Comes once all keys so far have their names, and nothing is queued. An error ends the replay.
    fn take_turn(&mut self, server: &mut Recipient) -> Result<(), Error>;
}

/// Sends the keys of a log's base that pass `names`. The holder sees them as `map` has made them.
pub fn replay_base(
    base: &Dump,
    server: &mut Recipient,
    rules: &ReplayRules,
    names: &NameFilter,
    map: &KeyMap,
    holder: &mut dyn ExpiryHolder,
) -> Result<Replayed, Error> {
    let filter = names.clone().into();
    let replay = Replay { rules: rules.clone(), filter, map: map.clone(), ..Replay::default() };
    replay.send(base, server, Some(holder))
}

impl Replay {
    pub fn run(&self, dump: &Dump, server: &mut Recipient) -> Result<Replayed, Error> {
        self.send(dump, server, None)
    }

    fn send<'a>(
        &'a self,
        dump: &Dump,
        server: &'a mut Recipient,
        holder: Option<&'a mut dyn ExpiryHolder>,
    ) -> Result<Replayed, Error> {
        let dump = self.convert_for(server, dump, holder.is_some())?;
        let is_held = |key: &[u8]| holder.as_ref().is_some_and(|holder| holder.holds(key));
        let existing = clashes::find(&dump, server, self, is_held)?;
        sender::send(&dump, server, self, &existing, holder)
    }

    /// A filter asks for keys, and for nothing else.
    fn sends_libraries(&self) -> bool {
        !self.filter.is_active()
    }

    fn convert_for(
        &self,
        server: &mut Recipient,
        dump: &Dump,
        is_base: bool,
    ) -> Result<Dump, Error> {
        let mut target = match self.rules.target {
            Some(target) => TargetArgs { to: Some(target), ..TargetArgs::default() },
            None => identify(server)?,
        };
        target.drop = self.rules.drop.clone();
        target.keep_modules = self.rules.keep_modules;
        target.drop.extend((!self.sends_libraries()).then_some(Loss::Functions));
        let options = convert::Options { ttl: self.ttl, target, filter: self.filter.clone() };
        let mut copy = tempfile::tempfile().map_err(scratch_error)?;
        let converter =
            Converter::new(&options, require_sound(dump)?).mapping(&self.map).for_replay();
        let converter = if is_base { converter.for_base() } else { converter };
        converter.write(dump, &mut copy)?;
        Ok(Dump::from_mapping(
            dump.path(),
            Mapping::of(&copy).map_err(scratch_error)?,
            dump.observer(),
        ))
    }
}

fn identify(server: &mut Recipient) -> Result<TargetArgs, Error> {
    let info = server.call(&[b"INFO", b"server"])?;
    let info = String::from_utf8_lossy(info.as_bytes().unwrap_or_default());
    let version = |field: &str| {
        let mut numbers = info.lines().find_map(|line| line.strip_prefix(field))?.split('.');
        Some((numbers.next()?.parse::<u32>().ok()?, numbers.next()?.parse::<u32>().ok()?))
    };
    let to = match (version("valkey_version:"), version("redis_version:")) {
        _ if version("amberkv_version:").is_some() => Target::Amberkv,
        (Some(release), _) => Target::Valkey(release),
        (_, Some(release)) => Target::Redis(release),
        (_, None) => {
            return Err(Error::Unable(format!(
                "{} does not tell its version with INFO. Name it, as in --as redis-7.2",
                server.name()
            )));
        }
    };
    Ok(TargetArgs { to: Some(to.nearest_release()), ..TargetArgs::default() })
}

impl fmt::Display for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.dry_run { "Would send" } else { "Sent" };
        writeln!(f, "{verb} {} to {}.", Counted(self.keys, "key"), self.server)?;
        let details = [
            ("Function libraries", self.libraries),
            ("In place of the server's own", self.replaced),
            ("Skipped, as the server has them", self.skipped),
            ("Left out, as they have expired", self.expired),
        ];
        let mut details = details.iter().filter(|(_, count)| *count > 0);
        details.try_for_each(|(what, count)| writeln!(f, "{what}: {count}"))
    }
}

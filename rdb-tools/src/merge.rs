//! `rdb-tools merge`: several dumps into one.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use amber_cli::{Answer, Failure, OutputArgs, Terminal, no_scratch, warn};
use amber_client::ConnectArgs;
use amber_convert::{
    Clock, Converter, Dump, Fingerprints, Options, Router, library_name, require_sound,
};
use amber_drafts::scratch_error;
use amber_rdb::{Key, Reader, Record, Version};
use amber_text::{Counted, Escaped};

use crate::input::{InputOptions, SOURCE_HELP, Tolerance};

const MAX_NAMED: usize = 10;

/// Join dumps, such as those of a cluster's nodes, into one
#[derive(clap::Args)]
pub struct Command {
    #[arg(required = true, num_args = 2.., value_name = "SOURCE", help = SOURCE_HELP)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    connection: ConnectArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// Which to keep, of keys or function libraries that have the same name
    #[arg(long, value_name = "RULE", ignore_case = true)]
    on_clash: Option<Rule>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Rule {
    /// The one in the file that is named first
    First,
    /// The one in the file that is named last
    Last,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let sources = Vec::from_iter(self.files.iter().map(PathBuf::as_path));
        let dumps = self.input.open_each(&sources, &self.connection, Tolerance::None)?;
        let output = self.output.create(&Vec::from_iter(dumps.iter().map(Dump::path)))?;
        let versions: Vec<_> = dumps.iter().map(require_sound).collect::<Result<_, _>>()?;
        let mut converter = Converter::new(&self.options, self.common_version(&versions)?);
        let clocks = dumps.iter().map(|dump| converter.clock(dump)).collect::<Result<_, _>>()?;

        let mut search =
            Search { command: &self, dumps: &dumps, clocks, clashes: 0, named: vec![] };
        let (owners, keyless) = (search.key_owners()?, search.keyless()?);
        search.settle()?;

        let saved_at = dumps.iter().filter_map(Dump::saved_at).max_by_key(|time| time.0);
        let mut sinks = [converter.sink(output, saved_at)?];
        let mut keyless = keyless.into_iter();
        for (index, (dump, &clock)) in dumps.iter().zip(&search.clocks).enumerate() {
            let mut router = Winners { index, clock, owners: &owners, keyless: &mut keyless };
            converter.copy(dump, &mut sinks, &mut router)?;
        }
        let [sink] = sinks;
        converter.finish(sink.keys, &Terminal)?;
        sink.finish()?.commit()?;
        Ok(Answer::Yes)
    }

    fn common_version(&self, versions: &[Version]) -> Result<Version, Failure> {
        let newest = versions.iter().copied().max_by_key(|version| version.number());
        let newest = newest.expect("there are files");
        let is_redis_only = |version: &Version| !version.is_valkey() && version.has_field_ttls();
        if newest.is_valkey()
            && versions.iter().any(is_redis_only)
            && self.options.target.version().is_none()
        {
            let message =
                "no server loads all of these formats. Name the one to write for with --to";
            return Err(Failure::Unable(message.into()));
        }
        Ok(newest)
    }
}

/// For each database, the names that may be in several dumps, and the dump whose key is kept.
type Owners = BTreeMap<u32, HashMap<Vec<u8>, usize>>;

/// Looks for clashes.
struct Search<'a> {
    command: &'a Command,
    dumps: &'a [Dump],
    clocks: Vec<Clock>,
    clashes: u64,
    named: Vec<String>,
}

impl Search<'_> {
    /// Only the names whose fingerprints repeat are held in memory.
    fn key_owners(&mut self) -> Result<Owners, Failure> {
        let (hasher, filter) = (ahash::RandomState::new(), &self.command.options.filter);
        let fingerprint = |key: &Key<'_>| hasher.hash_one((key.db, key.header.name));
        let mut all = Fingerprints::default();
        for dump in self.dumps {
            dump.for_each_key(filter, |key, _| {
                Ok(all.push(fingerprint(key)).map_err(scratch_error)?)
            })?;
        }
        let suspects = all.take_repeats().map_err(no_scratch)?;
        let mut owners = Owners::new();
        for (index, dump) in self.dumps.iter().enumerate().filter(|_| !suspects.is_empty()) {
            dump.for_each_key(filter, |key, _| {
                if suspects.contains(&fingerprint(key)) && is_live(key, self.clocks[index]) {
                    let (name, db) = (key.header.name, key.db);
                    let owner = owners.entry(db).or_default().entry(name.to_vec()).or_insert(index);
                    let what = || format!("\"{:.60}\" in db {db}", Escaped(name));
                    if *owner != index && self.later_wins(*owner, index, what) {
                        *owner = index;
                    }
                }
                Ok(())
            })?;
        }
        Ok(owners)
    }

    /// Whether each function library and record of module data is kept, in the dumps' order. Every
    /// node of a cluster has the same libraries, so equal ones do not clash.
    fn keyless(&mut self) -> Result<Vec<bool>, Failure> {
        let mut kept = Vec::new();
        let mut winners = HashMap::new();
        for (index, dump) in self.dumps.iter().enumerate() {
            let records = keyless_records(dump).map_err(|error| dump.failure(&error))?;
            // A module may have one record before the keys, and one after.
            let mut repeats = HashMap::new();
            for (name, content) in records {
                let repeat = *repeats.entry(name.clone()).and_modify(|n| *n += 1).or_insert(0);
                let identity = (name, repeat);
                let wins = match winners.get(&identity) {
                    None => true,
                    Some((_, _, earlier)) if *earlier == content => false,
                    Some(&(owner, place, _)) => {
                        let wins = self.later_wins(owner, index, || identity.0.clone());
                        kept[place] = !wins;
                        wins
                    }
                };
                if wins {
                    winners.insert(identity, (index, kept.len(), content));
                }
                kept.push(wins);
            }
        }
        Ok(kept)
    }

    /// Notes a clash between two dumps.
    fn later_wins(&mut self, earlier: usize, later: usize, what: impl Fn() -> String) -> bool {
        self.clashes += 1;
        if self.named.len() < MAX_NAMED {
            let [earlier, later] = [earlier, later].map(|index| self.dumps[index].path().display());
            self.named.push(format!("  {}: {earlier} and {later}\n", what()));
        }
        self.command.on_clash == Some(Rule::Last)
    }

    fn settle(&self) -> Result<(), Failure> {
        let names = Counted(self.clashes, "repeated name");
        match self.command.on_clash {
            _ if self.clashes == 0 => {}
            Some(Rule::First) => warn(format_args!("note: for {names}, the first file won")),
            Some(Rule::Last) => warn(format_args!("note: for {names}, the last file won")),
            None => {
                return Err(Failure::Unable(format!(
                    "nothing was written, as the dumps clash in {names}, such as:\n{}\
                     Pass --on-clash first or --on-clash last to say which to keep.",
                    self.named.concat()
                )));
            }
        }
        Ok(())
    }
}

/// The name and content of each.
fn keyless_records(dump: &Dump) -> Result<Vec<(String, Vec<u8>)>, amber_rdb::Error> {
    let (mut reader, mut found) = (Reader::new(dump.bytes())?, Vec::new());
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Function(source) => {
                let name = format!("the library \"{}\"", library_name(&source.text()));
                found.push((name, source.text().to_vec()));
            }
            Record::ModuleAux(module) => {
                found
                    .push((format!("data of {module} outside keys"), reader.module_aux().to_vec()));
            }
            _ => {}
        }
    }
    Ok(found)
}

/// A key that has expired clashes with none, and is left out.
fn is_live(key: &Key<'_>, clock: Clock) -> bool {
    !clock.has_passed(clock.adjust(key.header.expires_at))
}

/// Passes what one dump contributes.
struct Winners<'a> {
    index: usize,
    clock: Clock,
    owners: &'a Owners,
    keyless: &'a mut dyn Iterator<Item = bool>,
}

impl Router for Winners<'_> {
    fn route(&mut self, key: &Key<'_>) -> Result<Option<usize>, amber_convert::Error> {
        let owner = self.owners.get(&key.db).and_then(|names| names.get(key.header.name));
        let wins = is_live(key, self.clock) && owner.is_none_or(|&owner| owner == self.index);
        Ok(wins.then_some(0))
    }

    fn keeps_keyless(&mut self) -> bool {
        self.keyless.next() == Some(true)
    }
}

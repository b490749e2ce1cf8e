//! `rdb-tools split`: one dump into several, by database or by cluster slot.

use std::collections::BTreeSet;
use std::path::PathBuf;

use amber_cli::{Answer, Failure, Output, Terminal, warn};
use amber_convert::{Converter, Dump, Options, Router, require_sound};
use amber_disk::{RealDisk, mode};
use amber_drafts::MadeFolders;
use amber_drafts::interrupt::uninterrupted;
use amber_rdb::Key;
use amber_resp::{SLOTS, key_slot};
use amber_text::{Counted, Escaped, Slots};

use crate::Input;

/// Each is an open file with its buffers.
const MAX_PARTS: u16 = 512;

/// Divide a dump by database, or among the nodes of a cluster
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    /// The folder for the parts, which is made if it is missing
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace parts that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    way: Way,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Way {
    /// One part for each database
    #[arg(long)]
    by_db: bool,
    /// So many equal ranges of slots, as `redis-cli --cluster create` assigns them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_PARTS)))]
    shards: Option<u16>,
    /// The slots of one part, such as 0-5460,9000; repeat it for each part
    #[arg(long = "part", value_name = "RANGES")]
    parts: Vec<Slots>,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open()?;
        let version = require_sound(&dump)?;
        let (names, mut router) = self.plan(&dump)?;
        if names.len() > MAX_PARTS.into() {
            let parts = names.len();
            return Err(Failure::Unable(format!(
                "that makes {parts} parts, and the limit is {MAX_PARTS}. Use --db or --slots to do some at a time"
            )));
        }
        let _made =
            MadeFolders::create(&RealDisk, &self.output, mode::OPEN_FOLDER).map_err(|error| {
                Failure::Unable(format!(
                    "cannot make the folder {}: {}",
                    self.output.display(),
                    error.cause
                ))
            })?;
        self.write(&dump, Converter::new(&self.options, version), &names, &mut router)?;
        Ok(Answer::Yes)
    }

    fn plan(&self, dump: &Dump) -> Result<(Vec<String>, Parts), Failure> {
        if self.way.by_db {
            let mut found = BTreeSet::new();
            dump.for_each_key(&self.options.filter, |key, _| {
                found.insert(key.db);
                Ok(())
            })?;
            let names = found.iter().map(|db| format!("db-{db}.rdb")).collect();
            return Ok((names, Parts::Databases(Vec::from_iter(found))));
        }
        let parts = self.way.shards.map_or_else(|| self.way.parts.clone(), shards);
        let mut owners = vec![None; SLOTS.into()];
        for (index, Slots(ranges)) in parts.iter().enumerate() {
            for slot in ranges.iter().cloned().flatten() {
                if owners[usize::from(slot)].replace(index).is_some_and(|other| other != index) {
                    return Err(Failure::Unable(format!("slot {slot} is in two parts")));
                }
            }
        }
        Ok((parts.iter().map(file_name).collect(), Parts::Slots(owners)))
    }

    fn write(
        &self,
        dump: &Dump,
        mut converter: Converter<'_>,
        names: &[String],
        router: &mut Parts,
    ) -> Result<(), Failure> {
        let (mut sinks, saved_at) = (Vec::new(), dump.saved_at());
        for name in names {
            let output = Output::create(&self.output.join(name), self.force, &[dump.path()])?;
            sinks.push(converter.sink(output, saved_at)?);
        }
        converter.copy(dump, &mut sinks, router)?;
        converter.finish(sinks.iter().map(|sink| sink.keys).sum(), &Terminal)?;
        if sinks.is_empty() {
            return Err(Failure::No("the dump has no keys, so nothing was written".into()));
        }
        // All are written before any is named, so that a full disk leaves none.
        let finished = sinks.into_iter().map(|sink| Ok((sink.keys, sink.finish()?)));
        let finished = finished.collect::<Result<Vec<_>, Failure>>()?;
        uninterrupted(|| {
            for (keys, output) in finished {
                let line = format!("{}: {}", output.path().display(), Counted(keys, "key"));
                output.commit()?;
                warn(line);
            }
            Ok(())
        })
    }
}

enum Parts {
    /// In ascending order.
    Databases(Vec<u32>),
    /// The part of each slot.
    Slots(Vec<Option<usize>>),
}

impl Router for Parts {
    fn route(&mut self, key: &Key<'_>) -> Result<Option<usize>, amber_convert::Error> {
        match self {
            Self::Databases(all) => Ok(all.binary_search(&key.db).ok()),
            Self::Slots(owners) => {
                let (slot, name) = (key_slot(key.header.name), Escaped(key.header.name));
                owners[usize::from(slot)].map(Some).ok_or_else(|| {
                    amber_convert::Error::Unable(format!(
                        "nothing was written, as no part has slot {slot}, that of \"{name:.60}\". \
                         Add it to a --part, or choose keys with --slots"
                    ))
                })
            }
        }
    }
}

fn shards(count: u16) -> Vec<Slots> {
    let start =
        |index: u16| (f64::from(index) * f64::from(SLOTS) / f64::from(count)).round() as u16;
    (0..count).map(|index| Slots(vec![start(index)..=start(index + 1) - 1])).collect()
}

/// Parts do not overlap, so the first range tells them apart.
fn file_name(Slots(ranges): &Slots) -> String {
    let more = if ranges.len() > 1 { "-etc" } else { "" };
    format!("slots-{}-{}{more}.rdb", ranges[0].start(), ranges[0].end())
}

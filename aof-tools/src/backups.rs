//! `aof-tools backups`: the generations of a log in a destination.

use std::fmt;
use std::path::Path;

use amber_aof::Verdict;
use amber_backup::log::Generation;
use amber_backup::{Destination, Kind, ListArgs};
use amber_cli::{Answer, Failure};
use serde::Serialize;

use crate::Input;

/// List the times that can be restored, verify the backups, or watch their age
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Serialize)]
struct Row {
    /// The writes between the backup before it and its base are not stored.
    after_gap: bool,
    #[serde(flatten)]
    generation: Generation,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let mut earlier = None;
        self.list.run(Kind::Log, json, |catalog, listed| {
            let Some(generation) = Generation::read(catalog, listed)? else { return Ok(None) };
            let after_gap =
                earlier.replace(generation.id).is_some_and(|id| generation.continues != Some(id));
            if self.list.verify {
                verify(catalog.destination(), &generation)?;
            } else if catalog.backups.last() == Some(listed) {
                let pieces = generation.pieces(catalog.destination())?;
                generation.files.iter().try_for_each(|file| pieces.require(file))?;
            }
            Ok(Some(Row { after_gap, generation }))
        })
    }
}

fn verify(destination: &Destination, generation: &Generation) -> Result<(), Failure> {
    let (name, alone) = (destination.to_string(), vec![generation.clone()]);
    let input = Input::of_generations(Path::new(&name), destination, alone, false)?;
    match amber_aof::check(input.disk(), input.source())?.verdict {
        Verdict::Clean => Ok(()),
        Verdict::Torn(torn) => Err(Failure::No(format!("{} is cut short", torn.path.display()))),
        Verdict::Damaged(damage) => Err(Failure::No(damage.to_string())),
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.after_gap { "after a gap, " } else { "" }, self.generation)
    }
}

//! What both `backups` commands do.

use std::fmt::{self, Display};
use std::path::PathBuf;

use amber_cli::{Align, Answer, Failure, Millis, Table, Time, print_report};
use serde::Serialize;

use crate::{Catalog, Destination, Kind, Listed};

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ListArgs {
    /// Where backups are kept: a folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "DEST")]
    place: PathBuf,
    /// Read every backup again, and exit with 1 if any is damaged
    #[arg(long)]
    pub verify: bool,
    /// Exit with 1 if the newest backup is older than this, such as 26h
    #[arg(long, value_name = "DURATION")]
    max_age: Option<Millis>,
}

#[derive(Serialize)]
struct Report<T> {
    destination: String,
    verified: bool,
    /// Oldest first.
    backups: Vec<Row<T>>,
}

#[derive(Serialize)]
struct Row<T> {
    name: String,
    time: Time,
    problem: Option<String>,
    #[serde(flatten)]
    details: Option<T>,
}

impl ListArgs {
    /// `inspect` gives a backup's details, or `None` if it is gone. Its no is that backup's problem.
    pub fn run<T: Display + Serialize>(
        &self,
        kind: Kind,
        json: bool,
        mut inspect: impl FnMut(&Catalog<'_>, &Listed) -> Result<Option<T>, Failure>,
    ) -> Result<Answer, Failure> {
        let destination = Destination::new(&self.place)?;
        let (catalog, mut backups) = (Catalog::read(&destination, kind)?, Vec::new());
        for listed in &catalog.backups {
            let (details, problem) = match inspect(&catalog, listed) {
                Ok(None) => continue,
                Ok(details) => (details, None),
                Err(Failure::No(_)) if is_pruned(&destination, kind, listed)? => continue,
                Err(Failure::No(problem)) => (None, Some(problem)),
                Err(failure) => return Err(failure),
            };
            backups.push(Row { name: listed.name.clone(), time: listed.time, problem, details });
        }
        let report =
            Report { destination: destination.to_string(), verified: self.verify, backups };
        if json || !report.backups.is_empty() {
            print_report(&report, json)?;
        }
        let Time(newest) = catalog.newest()?.time;
        if let Some(problem) = report.backups.into_iter().rev().find_map(|row| row.problem) {
            return Err(Failure::No(problem));
        } else if self.max_age.is_some_and(|Millis(age)| Time::now().0 - newest > age) {
            let newest = Time(newest);
            return Err(Failure::No(format!(
                "the newest backup in {destination} is of {newest}, which is older than --max-age"
            )));
        }
        Ok(Answer::Yes)
    }
}

fn is_pruned(destination: &Destination, kind: Kind, listed: &Listed) -> Result<bool, Failure> {
    Ok(Catalog::read(destination, kind)?.backups.iter().all(|left| left.name != listed.name))
}

impl<T: Display> Display for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["as of", "backup", "holds"].map(|title| (title, Align::Left)));
        for Row { name, time, problem, details } in &self.backups {
            let holds = details.as_ref().map(T::to_string).or(problem.clone());
            table.row([time, name, &holds.unwrap_or_default()]);
        }
        write!(f, "{table}")?;
        if self.verified && self.backups.iter().all(|row| row.problem.is_none()) {
            writeln!(f, "All were read again, and are intact.")?;
        }
        Ok(())
    }
}

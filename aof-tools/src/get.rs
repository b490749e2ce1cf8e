//! `aof-tools get`: one key's value, as it is or as it was.

use std::ffi::OsString;
use std::path::PathBuf;

use amber_cli::{Answer, Failure, Terminal};
use amber_commands::REDIS_VERSION;
use amber_convert::Dump;
use amber_rdb::{Reader, Record};
use amber_store::snapshot::{self, Format, Label};
use amber_text::Escaped;
use amber_values::print_value;

use crate::partial::Scope;
use crate::past::keys_as_of;
use crate::{CommandId, Databases, Input, Moment, PATH_HELP, Selectors, Timeline};

/// Print one key's value, as it is or as it was
///
/// A string goes to a file or pipe as it is, and a JSON document as JSON. Anything else is a line
/// for each item, with tabs between its parts. Exits 1 if there was no such key.
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// The key's exact name
    key: OsString,
    /// After the writes of this time, such as 14:02 or `10m ago`
    #[arg(long, value_name = "TIME", conflicts_with = "before")]
    at: Option<Moment>,
    /// Just before this command, or before the transaction that it is in
    #[arg(long, value_name = "ID")]
    before: Option<CommandId>,
    /// The key's database, if several have the name
    #[arg(long, value_name = "N")]
    db: Option<u32>,
    #[command(flatten)]
    databases: Databases,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let selectors = Selectors { until: self.at, before: self.before, ..Selectors::default() };
        let input = Input::open_for(&self.path, &selectors)?;
        let playback = Timeline::new(&input)?.select(&selectors)?;
        let name = self.key.as_encoded_bytes();
        let mut data = keys_as_of(&playback, self.databases, &Scope::of_names([name.into()]))?;
        data.retain(|db, _| self.db.is_none_or(|wanted| wanted == db));

        let holders = self.databases.all().filter(|&db| data.peek(db, name).is_some());
        let holders = Vec::from_iter(holders.map(|db| db.to_string()));
        let (name, moment) = (Escaped(name), playback.moment());
        if holders.is_empty() {
            let place = self.db.map(|db| format!(" in database {db}")).unwrap_or_default();
            return Err(Failure::No(format!("there was no key \"{name}\"{place} at {moment}")));
        } else if holders.len() > 1 {
            let numbers = holders.join(", ");
            let advice = format!("\"{name}\" was in the databases {numbers}. Choose with --db");
            return Err(Failure::Unable(advice));
        }

        let label = Label { redis_version: REDIS_VERSION, now: moment.0, aux: &[] };
        let mut bytes = Vec::new();
        snapshot::write(data.store(), Format::default(), label, &mut bytes)?;
        let dump = Dump::from_mapping(&self.path, bytes.into(), &Terminal);
        let mut reader = Reader::new(dump.bytes())?;
        while let Some(record) = reader.next_record()? {
            if let Record::Key(key, value) = record {
                print_value(&key, value, json).map_err(|error| dump.copy_failure(error))?;
            }
        }
        Ok(Answer::Yes)
    }
}

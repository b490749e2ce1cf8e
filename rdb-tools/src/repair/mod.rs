//! `rdb-tools repair`: writes the whole keys of a damaged dump to a new one.

mod report;

use amber_cli::{Answer, Failure, OutputArgs, print_report};
use amber_convert::Dump;
use amber_rdb::salvage::{GapKind, Salvage, Suspects};
use amber_rdb::{Reader, Record};
use amber_store::snapshot::{Libraries, inspect};
use clap::Args;

use self::report::Report;
use crate::Input;
use crate::input::Tolerance;

/// Save every whole key of a damaged dump, and tell what is lost
#[derive(Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: OutputArgs,
    /// Also keep keys that can be read, although their values may be the damaged ones
    #[arg(long)]
    keep_suspect: bool,
    /// Print the report as JSON, with every lost key that has a name
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open_with(Tolerance::Anything)?;
        let mut output = self.output.create(&[dump.path()])?;
        let suspects = if self.keep_suspect { Suspects::Keep } else { Suspects::LeaveOut };
        let mut salvage =
            Salvage::new(dump.bytes(), suspects).map_err(|error| dump.failure(&error))?;
        let mut libraries = Libraries::default();
        salvage.try_records(|record| verify(record, &mut libraries).is_ok());
        if let Some(why) = why_not(&dump, &salvage) {
            return Err(Failure::No(format!("{}: {why}", dump.path().display())));
        }
        let copied = salvage.write(&mut output, &[])?;
        output.commit()?;
        print_report(&Report::new(&dump, &self.output.output, &salvage, &copied), self.json)?;
        Ok(Answer::Yes)
    }
}

/// Judges a dump of one record as a server would, after the `libraries` that were kept so far.
fn verify(record: &[u8], libraries: &mut Libraries) -> Result<(), amber_rdb::Error> {
    inspect(record)?;
    let mut reader = Reader::new(record)?;
    while let Some(record) = reader.next_record()? {
        if let Record::Function(source) = record {
            libraries.add(&source.text(), 0)?;
        }
    }
    Ok(())
}

/// An empty result would pass for a repair.
fn why_not(dump: &Dump, salvage: &Salvage<'_>) -> Option<String> {
    let gaps = &salvage.findings().gaps;
    if salvage.keys() > 0 || gaps.is_empty() {
        return None;
    }
    let why = match gaps[0].kind {
        GapKind::Unlocated => {
            "all of it can be read, but it does not match its checksum. One checksum covers the \
             whole file, so the damage cannot be located, and any key may be the changed one. \
             Pass --keep-suspect to keep them all, or use"
        }
        GapKind::BlockSum => {
            "all its keys are in blocks that do not match their checksums. Pass --keep-suspect to \
             keep them, or use"
        }
        _ if dump.size() == 0 => "the file is empty. Use",
        _ => "no whole key was found. Use",
    };
    Some(format!("nothing was written, as {why} another copy or a backup."))
}

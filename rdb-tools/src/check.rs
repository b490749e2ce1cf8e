//! `rdb-tools check`: reads everything, as a server's start-up would.

use amber_cli::{Answer, Failure, print_report};
use amber_convert::{Verdict, check};

use crate::input::{Input, Tolerance};

/// Verify a dump's checksums and every value, and say whether amberkv can load it
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open_with(Tolerance::BrokenCompression)?;
        let report = check(&dump)?;
        print_report(&report, self.json)?;
        match report.verdict() {
            Verdict::Sound => Ok(Answer::Yes),
            Verdict::Damaged => Ok(Answer::No),
            Verdict::Unreadable | Verdict::Unsupported => {
                Err(Failure::Unable(format!("{} was not checked", dump.path().display())))
            }
        }
    }
}

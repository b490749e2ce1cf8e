//! `rdb-tools convert`: a dump for another server.

use amber_cli::{Answer, Failure, OutputArgs};
use amber_convert::{KeyMap, Options, convert_with};

use crate::Input;

/// Write a dump for another server or version, with some of its keys, or with other names
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    map: KeyMap,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open()?;
        let mut output = self.output.create(&[dump.path()])?;
        convert_with(&dump, &self.options, &self.map, &mut output)?;
        output.commit()?;
        Ok(Answer::Yes)
    }
}

//! `rdb-tools import`: lines of JSON into a dump.
//!
//! The lines first become a scratch dump in the newest format. That is checked and converted like
//! any other, so nothing is written that would not load.

mod line;
mod numbers;
mod value;

use std::fmt::Display;
use std::fs::File;
use std::path::PathBuf;

use amber_cli::{Answer, Contents, Failure, OutputArgs, Progress, Terminal, no_scratch, warn};
use amber_convert::{Converter, Dump, Options, Ttl, check};
use amber_disk::Mapping;
use amber_rdb::{Version, WriteError, WriteOptions, Writer};
use serde_json::value::RawValue;

use self::line::{Draft, Refusal};

/// Make a dump from the JSON that `export` writes
#[derive(clap::Args)]
pub struct Command {
    /// Lines of JSON (plain, gzip or zstd), or - for standard input
    file: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    options: Options,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        if self.options.ttl == Ttl::Shift {
            let message = "JSON does not say when it was saved. Use --ttl shift on the dump itself";
            return Err(Failure::Unable(message.into()));
        }
        let mut output = self.output.create(&[&self.file])?;
        let contents = Contents::open(&self.file, |start| diagnose(without_bom(start)).is_none())?;
        let text = without_bom(&contents.bytes);
        let mut json = Json { command: &self, text, version: Version::REDIS_8_12 };
        if let Some(problem) = contents.damage.as_deref().or_else(|| diagnose(json.text)) {
            return Err(Failure::No(format!("{}: {problem}", self.file.display())));
        }
        let (scratch, version) = json.draft()?;
        let dump =
            Dump::from_mapping(&self.file, Mapping::of(&scratch).map_err(no_scratch)?, &Terminal);
        if let Some(problem) = check(&dump)?.into_problem() {
            let place = format!("at byte {}: ", problem.offset);
            return Err(json
                .refusal(json.place_of(problem.offset), problem.message.replacen(&place, "", 1)));
        }
        Converter::new(&self.options, version).write(&dump, &mut output)?;
        output.commit()?;
        // An export that failed leaves nothing too.
        if text.trim_ascii().is_empty() {
            warn("note: the input is empty, so the dump has no keys");
        }
        Ok(Answer::Yes)
    }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text)
}

/// What is wrong with a file that does not begin with an object.
fn diagnose(text: &[u8]) -> Option<&'static str> {
    Some(match text.trim_ascii_start() {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            "this is UTF-16. Save it as UTF-8"
        }
        [b'{', ..] | [] => return None,
        [b'[', ..] => "this is an array, not one key per line. Unwrap it with `jq -c '.[]'`",
        _ => "this is not the JSON that `rdb-tools export` writes",
    })
}

struct Json<'a> {
    command: &'a Command,
    text: &'a [u8],
    /// Of the scratch dump.
    version: Version,
}

impl Json<'_> {
    /// The scratch dump, and the oldest usual version that holds all of it.
    fn draft(&mut self) -> Result<(File, Version), Failure> {
        let mut draft =
            Draft::new(writer(tempfile::tempfile().map_err(no_scratch)?, self.version)?);
        if self.write_lines(&mut draft, u64::MAX)?.is_none() {
            self.version = Version::VALKEY_9_2;
            return self.draft();
        }
        let version = draft.needs;
        Ok((draft.writer.finish().map_err(scratch_failure)?, version))
    }

    /// Where the line begins that became the scratch dump's byte `offset`.
    fn place_of(&self, offset: u64) -> usize {
        let again = writer(std::io::sink(), self.version).map(Draft::new);
        again.and_then(|mut draft| self.write_lines(&mut draft, offset)).ok().flatten().unwrap_or(0)
    }

    /// Stops once the draft is longer than `until`, and returns where the last line began. `None`
    /// if a line needs a draft in Valkey's dialect.
    fn write_lines(
        &self,
        draft: &mut Draft<impl std::io::Write>,
        until: u64,
    ) -> Result<Option<usize>, Failure> {
        let progress = Progress::new(self.text.len() as u64);
        let mut lines = serde_json::Deserializer::from_slice(self.text).into_iter::<&RawValue>();
        let mut start = 0;
        while draft.writer.offset() <= until {
            let next = self.text.len() - self.text[lines.byte_offset()..].trim_ascii_start().len();
            let Some(line) = lines.next() else { break };
            start = next;
            progress.reach(start as u64);
            match line.map_err(Refusal::from).and_then(|line| draft.add(line)) {
                Ok(()) => {}
                Err(Refusal::Invalid(why)) => return Err(self.refusal(start, why)),
                Err(Refusal::NeedsValkey) => return Ok(None),
                Err(Refusal::Unwritten(error)) => return Err(no_scratch(error)),
            }
        }
        Ok(Some(start))
    }

    fn refusal(&self, place: usize, why: impl Display) -> Failure {
        let line = 1 + self.text[..place].iter().filter(|&&byte| byte == b'\n').count();
        let file = self.command.file.display();
        Failure::No(format!("{file}, line {line}: {why}. Nothing was written"))
    }
}

fn writer<W: std::io::Write>(sink: W, version: Version) -> Result<Writer<W>, Failure> {
    let options = WriteOptions { version, ..WriteOptions::default() };
    Writer::new(sink, options).map_err(scratch_failure)
}

fn scratch_failure(error: WriteError) -> Failure {
    match error {
        WriteError::Io(error) => no_scratch(error),
        other => other.into(),
    }
}

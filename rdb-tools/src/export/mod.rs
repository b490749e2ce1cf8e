//! `rdb-tools export`: a dump as JSON, CSV or commands.

mod csv;
mod parallel;

use std::fmt::Arguments;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use amber_cli::{Answer, Failure, Output, Progress, Terminal};
use amber_convert::{Dump, Filter, KeyMap, Loss, library_name, require_sound};
use amber_rdb::commands::{Rebuilder, RespSink};
use amber_rdb::{
    Command as StoredCommand, CopyError, Key, KeyMetadata, Kind, ModuleId, Reader, Record,
    ValueReader, crc64,
};
use amber_text::{Counted, Escaped};

use self::csv::CsvRows;
use crate::Input;
use crate::json::JsonLines;

/// Past this many, what is left out is counted rather than named.
const MAX_NAMED: u64 = 100;
const SLOT_IMPORT: &str = "an unfinished slot import";

/// Write a dump's data as JSON, CSV or commands
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    #[arg(long, default_value = "json", ignore_case = true)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// With --format resp, accept the loss of what no command rebuilds: modules, slot-imports
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    drop: Vec<Loss>,
    /// With --format json, write arrays and all values of modules as DUMP payloads, byte for byte
    #[arg(long)]
    payloads: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    map: KeyMap,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One key per line, which `import` reads back
    Json,
    /// One row per value, element or field
    Csv,
    /// Commands that rebuild the data, for `redis-cli --pipe`
    Resp,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let path = self.output.as_deref().filter(|path| path.as_os_str() != "-");
        if self.format == Format::Resp && path.is_none() && io::stdout().is_terminal() {
            let hint = "the output is binary: send it to a file, or to `redis-cli --pipe`";
            return Err(Failure::Unable(hint.into()));
        }
        if self.format != Format::Resp && !self.drop.is_empty() {
            return Err(Failure::Unable("--drop is only for --format resp".into()));
        }
        if self.format != Format::Json && self.payloads {
            return Err(Failure::Unable("--payloads is only for --format json".into()));
        }
        let dump = self.input.open()?;
        if let Some(path) = path {
            let mut output = Output::create(path, self.force, &[dump.path()])?;
            self.export(&dump, &mut output)?;
            output.commit()?;
        } else {
            self.export(&dump, &mut io::stdout())?;
        }
        Ok(Answer::Yes)
    }

    fn export(&self, dump: &Dump, out: &mut (dyn Write + Send)) -> Result<(), Failure> {
        // Whoever reads the output would act on damaged data long before a checksum showed it.
        if self.format == Format::Resp || !ends_with_its_checksum(dump.bytes()) {
            require_sound(dump)?;
        }
        if self.format == Format::Resp {
            self.require_commands_for_all(dump)?;
        }
        if self.map.is_active() && !self.filter.is_active() {
            require_no_commands(dump)?;
        }
        self.map.require_fit(dump, &self.filter)?.note(&Terminal);
        let exporter = Exporter {
            filter: &self.filter,
            map: &self.map,
            keeps_payloads: self.payloads,
            left_out: 0.into(),
            progress: Progress::new(dump.size()),
        };
        exporter.write(self.format, dump.bytes(), out).map_err(|error| dump.copy_failure(error))?;
        if let Some(more @ 1..) = exporter.left_out.load(Relaxed).checked_sub(MAX_NAMED) {
            exporter.progress.warn(format_args!("left out: {}", Counted(more, "more item")));
        }
        drop(exporter);
        self.filter.names.note_missing_keys(&Terminal);
        Ok(())
    }

    /// Whoever runs the commands takes exit 0 to mean that they have all of the data.
    fn require_commands_for_all(&self, dump: &Dump) -> Result<(), Failure> {
        let unread = |error| dump.failure(&error);
        let mut reader = Reader::new(dump.bytes()).map_err(unread)?;
        while let Some(record) = reader.next_record().map_err(unread)? {
            let (loss, what) = match record {
                Record::Key(key, value) if key.metadata != KeyMetadata::None => {
                    if !self.filter.selects(&key, value).map_err(unread)? {
                        continue;
                    }
                    (Loss::Modules, metadata_of(&key))
                }
                _ if self.filter.is_active() => continue,
                Record::ModuleAux(module) => (Loss::Modules, data_of(module)),
                Record::SlotImport => (Loss::SlotImports, SLOT_IMPORT.into()),
                _ => continue,
            };
            if !self.drop.contains(&loss) {
                return Err(Failure::Unable(format!(
                    "nothing was written, as no command rebuilds {what}. Use --format json, or \
                     accept the loss of such records with --drop {loss}"
                )));
            }
        }
        Ok(())
    }
}

/// Valkey's commands among the keys would still go by the old names.
fn require_no_commands(dump: &Dump) -> Result<(), Failure> {
    let unread = |error| dump.failure(&error);
    let mut reader = Reader::new(dump.bytes()).map_err(unread)?;
    if !reader.version().has_valkey_9_2_types() {
        return Ok(());
    }
    while let Some(record) = reader.next_record().map_err(unread)? {
        if let Record::Command(_) = record {
            return Err(Failure::Unable(
                "nothing was written, as the dump has commands among its keys, which cannot be \
                 given new names. `convert --drop commands` can rename the keys without them"
                    .into(),
            ));
        }
    }
    Ok(())
}

fn metadata_of(key: &Key<'_>) -> String {
    format!("a module's metadata on \"{:.200}\" in db {}", Escaped(key.header.name), key.db)
}

fn data_of(module: ModuleId) -> String {
    format!("data of the module type {module}, outside keys")
}

fn ends_with_its_checksum(file: &[u8]) -> bool {
    file.split_last_chunk().is_some_and(|(content, stored)| {
        content.last() == Some(&0xFF) && crc64::checksum(content) == u64::from_le_bytes(*stored)
    })
}

/// One of the formats. A method that gives `false` had no way to write its record.
trait Encoder {
    fn key(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError>;

    /// Whether it writes what modules attached to keys.
    const HOLDS_METADATA: bool = false;

    fn module_key(
        &mut self,
        key: &Key<'_>,
        value: &mut ValueReader<&[u8]>,
    ) -> Result<bool, CopyError> {
        self.key(key, value).map(|()| true)
    }

    fn command(&mut self, _command: &StoredCommand) -> io::Result<bool> {
        Ok(false)
    }

    fn function(&mut self, _source: &[u8]) -> io::Result<bool> {
        Ok(false)
    }

    fn module_aux(&mut self, _stored: &[u8]) -> io::Result<bool> {
        Ok(false)
    }
}

impl<W: Write> Encoder for JsonLines<W> {
    const HOLDS_METADATA: bool = true;

    fn command(&mut self, command: &StoredCommand) -> io::Result<bool> {
        self.command(command).map(|()| true)
    }

    fn key(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        self.key(key, value)
    }

    fn function(&mut self, source: &[u8]) -> io::Result<bool> {
        self.keyless("function", source).map(|()| true)
    }

    fn module_aux(&mut self, stored: &[u8]) -> io::Result<bool> {
        self.keyless("module-data", stored).map(|()| true)
    }
}

impl<W: Write> Encoder for Rebuilder<RespSink<W>> {
    fn command(&mut self, command: &StoredCommand) -> io::Result<bool> {
        self.command(command).map(|()| true)
    }

    fn key(&mut self, key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<(), CopyError> {
        self.key(key, value)
    }

    fn function(&mut self, source: &[u8]) -> io::Result<bool> {
        self.function(source).map(|()| true)
    }
}

struct Exporter<'a> {
    filter: &'a Filter,
    map: &'a KeyMap,
    keeps_payloads: bool,
    left_out: AtomicU64,
    progress: Progress,
}

impl Exporter<'_> {
    fn write(
        &self,
        format: Format,
        file: &[u8],
        out: &mut (dyn Write + Send),
    ) -> Result<(), CopyError> {
        match format {
            Format::Json => parallel::in_order(file, out, |worker| {
                let mut lines = JsonLines::new(worker).keeping_payloads(self.keeps_payloads);
                worker.for_each_section(|reader| {
                    self.encode(reader, &mut lines)?;
                    Ok(lines.flush()?)
                });
            })?,
            Format::Csv => {
                out.write_all(csv::HEADER.as_bytes())?;
                parallel::in_order(file, out, |worker| {
                    let mut rows = CsvRows(BufWriter::with_capacity(4 << 20, worker));
                    worker.for_each_section(|reader| {
                        self.encode(reader, &mut rows)?;
                        Ok(rows.0.flush()?)
                    });
                })?;
            }
            Format::Resp => {
                let mut commands = Rebuilder::new(&mut *out).with_idempotency();
                self.encode(Reader::new(file)?, &mut commands)?;
                commands.finish()?;
            }
        }
        Ok(out.flush()?)
    }

    fn encode(&self, mut reader: Reader<&[u8]>, out: &mut impl Encoder) -> Result<(), CopyError> {
        // A filter asks for keys, and for nothing else.
        let keys_only = self.filter.is_active();
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Key(key, value) => {
                    if !keys_only || self.filter.selects(&key, value)? {
                        let encoded = self
                            .map
                            .apply(key, value, |key, value| self.encode_key(&key, value, out));
                        encoded.map_err(io::Error::other)??;
                    }
                    self.progress.reach(value.offset());
                }
                Record::Function(source) => {
                    let is_written = !keys_only && out.function(&source.text())?;
                    if !is_written {
                        let name = library_name(&source.text());
                        self.leave_out(format_args!("the function library \"{name:.200}\""));
                    }
                }
                Record::ModuleAux(module) => {
                    let is_written = !keys_only && out.module_aux(reader.module_aux())?;
                    if !is_written {
                        self.leave_out(format_args!("{}", data_of(module)));
                    }
                }
                Record::SlotImport => self.leave_out(format_args!("{SLOT_IMPORT}")),
                Record::Command(command) => {
                    let is_written = !keys_only && out.command(command)?;
                    if !is_written {
                        let name = Escaped(&command.words[0]);
                        self.leave_out(format_args!("the command {name:.200} among the keys"));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn encode_key<E: Encoder>(
        &self,
        key: &Key<'_>,
        value: &mut ValueReader<&[u8]>,
        out: &mut E,
    ) -> Result<(), CopyError> {
        let (name, db) = (Escaped(key.header.name), key.db);
        match key.kind {
            Kind::Module(module) if !module.is_vector_set() => {
                if !out.module_key(key, value)? {
                    self.leave_out(format_args!(
                        "\"{name:.200}\" in db {db}, of the module type {module}"
                    ));
                    return Ok(());
                }
            }
            _ => out.key(key, value)?,
        }
        if !E::HOLDS_METADATA && key.metadata != KeyMetadata::None {
            self.leave_out(format_args!("{}", metadata_of(key)));
        }
        Ok(())
    }

    fn leave_out(&self, what: Arguments<'_>) {
        if self.left_out.fetch_add(1, Relaxed) < MAX_NAMED {
            self.progress.warn(format_args!("left out: {what}"));
        }
    }
}

//! The dump that a restore puts in place: the same data, as the start of a new history.

use std::io::Write;

use amber_rdb::{Reader, Record, Undecoded, Version, relabel, relabel_undecoded};
use amber_resp::Identity;
use amber_text::Time;

use crate::convert::{Converter, Options, Ttl};
use crate::{Dump, Error, KeyMap, TargetArgs};

/// The aux fields that tie a dump to a stream of replication or to a log. With them a replica could
/// go on across the restore, and keep writes that its primary no longer has.
const POSITION_FIELDS: [&str; 4] =
    ["repl-id", "repl-offset", "repl-stream-db", "amber-next-segment"];

/// How restored data is to differ from its backup.
#[derive(Debug, Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Changes {
    /// What becomes of the TTLs of keys and fields. What had expired by the backup stays expired
    #[arg(long, default_value = "keep", ignore_case = true)]
    pub ttl: Ttl,
    #[command(flatten)]
    pub target: TargetArgs,
}

impl Changes {
    pub fn are_none(&self) -> bool {
        self.ttl == Ttl::Keep && self.target.version().is_none() && self.target.drop.is_empty()
    }

    /// Writes a sound dump with these changes. Its TTLs count from `moment`, if that is known.
    pub fn convert(
        &self,
        dump: &Dump,
        moment: Option<Time>,
        identity: Option<Identity>,
        out: impl Write,
    ) -> Result<(), Error> {
        self.convert_mapped(dump, &KeyMap::default(), moment, identity, out)
    }

    /// The same, with the names and the database that `map` gives the keys.
    pub fn convert_mapped(
        &self,
        dump: &Dump,
        map: &KeyMap,
        moment: Option<Time>,
        identity: Option<Identity>,
        out: impl Write,
    ) -> Result<(), Error> {
        let options = Options { ttl: self.ttl, target: self.target.clone(), ..Options::default() };
        let converter = Converter::new(&options, version_of(dump)?).mapping(map);
        converter.restoring(moment, identity).write(dump, out)
    }

    /// `len` is where the sound dump ends. A server would take what follows for commands in a base.
    pub fn write(
        &self,
        dump: &Dump,
        len: u64,
        moment: Option<Time>,
        mut out: impl Write,
    ) -> Result<(), Error> {
        let fields = aux_fields(dump)?;
        let field = |name: &str| {
            fields.iter().find(|(found, _)| found == name.as_bytes()).map(|(_, value)| &value[..])
        };
        let identity = Identity::from_aux(field).map(new_history).transpose()?;
        let added = Vec::from_iter(identity.map(Identity::aux_field));
        let outdated = Vec::from_iter(added.iter().map(|(name, _)| *name).chain(POSITION_FIELDS));

        let bytes = &dump.bytes()[..len as usize];
        if self.are_none() && outdated.iter().all(|name| field(name).is_none()) {
            Ok(out.write_all(bytes)?)
        } else if self.are_none() && version_of(dump)?.is_writable() {
            let keeps = |name: &[u8]| outdated.iter().all(|field| field.as_bytes() != name);
            relabel(bytes, &added, keeps, out).map_err(|error| dump.copy_failure(error))
        } else {
            self.convert(dump, moment, identity, out)
        }
    }

    /// The same for a dump that cannot be decoded, which takes no changes.
    pub fn write_undecoded(
        &self,
        dump: &Dump,
        undecoded: &Undecoded,
        out: impl Write,
    ) -> Result<(), Error> {
        if !self.are_none() {
            return Err(Error::Unable(format!(
                "{} can only be restored as it is, without --ttl, --to or --drop, as it cannot be \
                 decoded ({undecoded})",
                dump.path().display()
            )));
        }
        let keeps = |name: &[u8]| POSITION_FIELDS.iter().all(|field| field.as_bytes() != name);
        relabel_undecoded(dump.bytes(), undecoded.ending, keeps, out)
            .map_err(|error| dump.copy_failure(error))
    }
}

/// The same data set, which may now go on differently than it once did.
pub fn new_history(identity: Identity) -> Result<Identity, Error> {
    let history = getrandom::u64()
        .map_err(|error| Error::Unable(format!("cannot make an id for the history: {error}")))?;
    Ok(Identity { history, ..identity })
}

pub fn version_of(dump: &Dump) -> Result<Version, Error> {
    Ok(Reader::new(dump.bytes())?.version())
}

type AuxField = (Vec<u8>, Vec<u8>);

fn aux_fields(dump: &Dump) -> Result<Vec<AuxField>, Error> {
    let mut reader = Reader::new(dump.bytes())?;
    let mut fields = Vec::new();
    while let Some(Record::Aux { name, value }) = reader.next_record()? {
        fields.push((name.text().to_vec(), value.text().to_vec()));
    }
    Ok(fields)
}

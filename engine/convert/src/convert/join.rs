//! The snapshots of a cluster's shards, or one database of a server, as one dump to read.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use amber_disk::Mapping;
use amber_drafts::scratch_error;
use amber_rdb::{Element, Key, Reader, Record};

use super::{Converter, Options, Router, Sink};
use crate::{Dump, Error, Origin, library_name, require_sound};

/// Makes a dump in `TMPDIR`, called `name`, of `shards` that have no key in common. With `only_db`
/// it has the keys of that database alone. Unlike a converted dump, it names the shards' writer.
pub fn join(name: &Path, mut shards: Vec<Dump>, only_db: Option<u32>) -> Result<Dump, Error> {
    if let [only] = &shards[..]
        && only_db.is_none_or(|db| has_no_other(only, db))
    {
        return Ok(shards.remove(0));
    }
    let versions: Vec<_> = shards.iter().map(require_sound).collect::<Result<_, _>>()?;
    let newest = versions.into_iter().max_by_key(|version| version.number());
    let options = Options::default();
    let mut converter = Converter::new(&options, newest.expect("there is a shard")).for_base();
    let observer = shards[0].observer();
    let mut sinks = [converter.bare_sink(tempfile::tempfile().map_err(scratch_error)?)?];
    write_origin(&mut sinks[0], &shards, only_db.is_none())?;

    let mut router = Joined { only_db, is_first: true, libraries: HashMap::new() };
    // Each shard's room in `TMPDIR` is given back once it is copied.
    for shard in shards {
        converter.copy(&shard, &mut sinks, &mut router)?;
        router.is_first = false;
    }
    for (library, _) in router.libraries.iter().filter(|(_, library)| library.has_variants) {
        observer.note(format_args!(
            "note: the shards differ in the library {library}. This takes the first one's"
        ));
    }
    let [sink] = sinks;
    converter.finish(sink.keys, observer).map_err(|error| {
        Error::Unable(format!(
            "{} does not fit one dump. Name one whole server or one shard's file, and choose keys \
             with the filters. The cause: {error}",
            name.display()
        ))
    })?;
    let bytes = Mapping::of(&sink.finish()?).map_err(scratch_error)?;
    Ok(Dump::from_mapping(name, bytes, observer))
}

/// Damage is left for a later reading to find.
fn has_no_other(dump: &Dump, db: u32) -> bool {
    let Ok(mut reader) = Reader::new(dump.bytes()) else { return false };
    loop {
        match reader.next_record() {
            Ok(Some(Record::Key(key, _))) if key.db != db => return false,
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn write_origin(sink: &mut Sink<File>, shards: &[Dump], is_whole: bool) -> Result<(), Error> {
    let mut reader = Reader::new(shards[0].bytes())?;
    while let Some(Record::Aux { name, value }) = reader.next_record()? {
        if name.text().ends_with(b"-ver") {
            sink.aux(&name.text(), value)?;
        }
    }
    let origins: Vec<_> = shards.iter().map(Origin::of).collect::<Result<_, _>>()?;
    if let Some(saved_at) = origins.iter().filter_map(|origin| origin.saved_at).min() {
        sink.aux(b"ctime", Element::Int(saved_at.0 / 1000))?;
    }
    let add = |sum: i64, origin: &Origin| sum.checked_add_unsigned(origin.used_memory?);
    if let Some(used_memory) = origins.iter().try_fold(0, add).filter(|_| is_whole) {
        sink.aux(b"used-mem", Element::Int(used_memory))?;
    }
    Ok(())
}

/// Every node has its own copy of what lies outside keys, and one is enough.
struct Joined {
    only_db: Option<u32>,
    is_first: bool,
    libraries: HashMap<String, Library>,
}

struct Library {
    source: Vec<u8>,
    has_variants: bool,
}

impl Router for Joined {
    fn route(&mut self, key: &Key<'_>) -> Result<Option<usize>, Error> {
        Ok(self.only_db.is_none_or(|db| db == key.db).then_some(0))
    }

    fn keeps_keyless(&mut self) -> bool {
        self.is_first
    }

    fn keeps_library(&mut self, source: &[u8]) -> bool {
        let name = format!("\"{}\"", library_name(source));
        if let Some(known) = self.libraries.get_mut(&name) {
            known.has_variants |= known.source != source;
            return false;
        }
        self.libraries.insert(name, Library { source: source.into(), has_variants: false });
        true
    }

    fn keeps_commands(&self) -> bool {
        self.only_db.is_none()
    }
}

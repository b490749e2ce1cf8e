//! Loads some keys of an RDB base. The file is read as a stream, and not mapped.

use amber_aof::Rdb;
use amber_cli::Failure;
use amber_disk::File;
use amber_rdb::exact::{EXACT_FIELD, ExactValue};
use amber_rdb::support::Foreign;
use amber_rdb::{Record, Source};
use amber_store::library_name;
use amber_store::snapshot::{Restorable, apply_exact};
use amber_text::Escaped;

use super::Scope;
use crate::data::BEFORE_ANY_EXPIRY;
use crate::{Data, shown};

/// Loads the keys of the scope, and the function libraries.
pub(crate) fn load_base(
    file: &dyn File,
    data: &mut Data,
    scope: &mut Scope,
) -> Result<Rdb, Failure> {
    let mut problem = None;
    let read = Rdb::inspect(file, |record, _| {
        if problem.is_none() {
            problem = load_record(record, data, scope).err();
        }
    })?;
    match (read, problem) {
        (Rdb::Read { .. }, Some(problem)) => {
            Err(Failure::Unable(format!("{}: {problem}", shown(file.path()))))
        }
        (read, _) => Ok(read),
    }
}

fn load_record<S: Source>(
    record: &mut Record<'_, S>,
    data: &mut Data,
    scope: &mut Scope,
) -> Result<(), String> {
    let store = data.store();
    match record {
        Record::Key(key, _) if key.db as usize >= store.databases() => {
            return Err(format!("it has database {}. Pass a higher --databases", key.db));
        }
        Record::Key(key, value) if scope.contains(key.db, key.header.name) => {
            let (name, limits) = (key.header.name, store.settings.limits);
            let loaded = Restorable::of_key(key, value, &limits)
                .map_err(|error| format!("the key \"{:.200}\": {error}", Escaped(name)))?;
            if let Some(loaded) = loaded {
                scope.note_partners(key.db, loaded.stored());
                loaded.insert(&mut store.db(key.db as usize, BEFORE_ANY_EXPIRY.0));
            }
        }
        Record::Aux { name, value } if *name.text() == *EXACT_FIELD.as_bytes() => {
            let field = value.text();
            if ExactValue::decode(&field).is_some_and(|exact| scope.contains(exact.db, exact.key)) {
                apply_exact(store, &field);
            }
        }
        Record::Function(source) => {
            let source = source.text();
            let name = library_name(&source).ok_or("a function library has no name")?;
            store.libraries_mut().insert(name.to_vec(), source.to_vec());
        }
        Record::Command(_) => return Err(format!("AmberKV cannot hold {}", Foreign::Command)),
        _ => {}
    }
    Ok(())
}

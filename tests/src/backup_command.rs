//! The steps of a script that takes a backup with `BACKUP`.

use std::path::{Path, PathBuf};

use crate::{Connection, Launch, Value, wait_until};

#[track_caller]
pub fn wait_for_state(connection: &mut Connection, state: &str) {
    let start = format!("[\"state\", \"{state}\"");
    wait_until(&format!("the backup is {state}"), || {
        connection.call("BACKUP STATUS").to_string().starts_with(&start)
    });
}

/// Returns once it can be sealed.
#[track_caller]
pub fn start_backup(connection: &mut Connection) {
    connection.expect("BACKUP START", "OK");
    wait_for_state(connection, "incrementing");
}

/// Returns the manifest.
#[track_caller]
pub fn seal_backup(connection: &mut Connection) -> PathBuf {
    connection.expect("BACKUP SEAL", "OK");
    listed_files(connection).pop().expect("a sealed backup has files")
}

pub fn listed_files(connection: &mut Connection) -> Vec<PathBuf> {
    let Value::Array(files) = connection.call("BACKUP LIST") else { panic!("it is no list") };
    files.iter().map(|file| file.to_string().trim_matches('"').into()).collect()
}

/// The same folder, with `preload-file KIND:PATH` and these arguments.
pub fn preloading(launch: &Launch, kind: &str, path: &Path, args: &[&str]) -> Launch {
    launch.args(&[&["--preload-file", &format!("{kind}:{}", path.display())], args].concat())
}

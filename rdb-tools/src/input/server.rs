//! Copies a snapshot of a live server, or of all shards of its cluster, to `TMPDIR`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use amber_backup::Tap;
use amber_backup::snapshot::Facts;
use amber_cli::{Failure, Terminal, no_scratch};
use amber_client::{ConnectArgs, Endpoint, Server, refusal};
use amber_convert::{Dump, join};
use amber_disk::Mapping;
use amber_drafts::scratch_error;

use crate::capture::{CaptureArgs, Live, Source, take_shards};

/// If the URL names a database, the dump has only that one.
pub(super) fn open(
    url: &str,
    connection: &ConnectArgs,
    capture: &CaptureArgs,
) -> Result<Dump, Failure> {
    let (mut server, database) = connection.connect_with_database(url)?;
    if let Some(db @ 1..) = database {
        require_database(&mut server, db)?;
    }
    let endpoint = server.endpoint().clone();
    let max_wait = capture.max_wait.duration();
    let shards = if capture.takes_cluster(&mut server)? {
        take_shards(server, max_wait, |shard| {
            let node = shard.node;
            receive(&node.endpoint, |sink| shard.copy(sink))
        })?
    } else {
        let mut live = Live::request(server, max_wait)?;
        let source = Source::of_live(&mut live)?;
        vec![receive(&endpoint, |sink| source.copy(sink, &mut |_| {}))?]
    };
    let path = database.map(|db| format!("/{db}")).unwrap_or_default();
    Ok(join(Path::new(&(endpoint.public_url() + &path)), shards, database)?)
}

/// A user that may take snapshots need not be allowed to `SELECT`, so only a clear no counts.
fn require_database(server: &mut Server, db: u32) -> Result<(), Failure> {
    let reply = server.call(&[b"SELECT", db.to_string().as_bytes()])?;
    let is_missing =
        |error: &String| error.contains("out of range") || error.contains("cluster mode");
    match refusal(&reply).filter(is_missing) {
        Some(error) => Err(Failure::Unable(format!(
            "{} has no database {db}: {error}. Name another in the URL, or none",
            server.name()
        ))),
        None => Ok(()),
    }
}

fn receive(
    sender: &Endpoint,
    copy: impl FnOnce(&mut dyn Write) -> Result<Facts, Failure>,
) -> Result<Dump, Failure> {
    let mut file = BufWriter::new(tempfile::tempfile().map_err(no_scratch)?);
    copy(&mut Tap(io::sink(), |bytes: &[u8]| file.write_all(bytes).map_err(scratch_error)))?;
    let file: File = file.into_inner().map_err(|error| no_scratch(error.into_error()))?;
    let bytes = Mapping::of(&file).map_err(no_scratch)?;
    let dump = Dump::from_mapping(Path::new(&sender.public_url()), bytes, &Terminal);
    dump.note_later_version();
    Ok(dump)
}

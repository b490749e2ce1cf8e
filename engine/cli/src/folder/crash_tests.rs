//! A restore on the faulty disk, with a fault at each step, and then the server's own start-up.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use amber_disk::{Disk, FaultyDisk, mode};
use amber_persist::{Layout, Refusal, Settings, Start, recover};
use amber_rdb::{Element, KeyHeader, WriteOptions, Writer};
use amber_replay::Replayer;
use amber_time::Now;

use super::DataFolder;
use super::present::Present;
use super::staging::Staging;
use crate::Output;

const FOLDER: &str = "/data";
const LOG_FOLDER: &str = "/data/appendonlydir";
const NODE_CONFIG: &str = "nodes.conf";

/// Restores a node with one key. Its config has the key's name, so that a mixture shows.
fn restore(disk: &FaultyDisk, key: &str) -> io::Result<()> {
    let disk = Box::leak(Box::new(disk.clone()));
    let folder = DataFolder::new(FOLDER.as_ref());
    let mut staging = Staging::begin(disk, &folder)?;
    let mut dump = Output::on(disk, &staging.dump_path(), false, mode::PRIVATE_FILE)?;
    dump.write_all(&dump_with(key))?;
    dump.commit()?;
    staging.add_small_file(NODE_CONFIG, key.as_bytes())?;
    staging.make_log_of_dump(true)?;
    staging.install(&Present::in_folder(disk, &folder, Some(NODE_CONFIG))?)?;
    Ok(())
}

fn dump_with(key: &str) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    writer.select_db(0).unwrap();
    writer.key(KeyHeader::new(key.as_bytes())).unwrap().string(Element::Int(1)).unwrap();
    writer.finish().unwrap()
}

/// The keys that a server serves, or `None` if it refuses to start on an unfinished restore.
fn served(disk: &FaultyDisk, log_on: bool) -> Option<String> {
    let layout = Layout { folder: FOLDER.into(), ..Layout::default() };
    let settings = Settings { zero_fill: 0, headroom: 0, ..Settings::default() };
    let start = Start {
        disk: Arc::new(disk.clone()),
        layout,
        settings,
        log_on,
        accept_torn_tail: true,
        preload: None,
        seed: 1,
    };
    let mut data = Replayer::new(1, Default::default());
    match recover(start, &mut data, Now::default()) {
        Ok(_) => {}
        Err(Refusal::UnfinishedRestore { .. }) => return None,
        Err(other) => panic!("{other}"),
    }
    let keys: String =
        data.store().keys(0).map(|key| key.key().escape_ascii().to_string()).collect();
    let node_config = disk.read(&Path::new(FOLDER).join(NODE_CONFIG)).unwrap_or_default();
    assert_eq!(node_config, keys.as_bytes());
    Some(keys)
}

/// Of every file under `path`, wherever it is.
fn contents(disk: &FaultyDisk, path: &Path) -> BTreeSet<Vec<u8>> {
    if !disk.require(path).unwrap().is_folder {
        return BTreeSet::from([disk.read(path).unwrap()]);
    }
    disk.list(path).unwrap().iter().flat_map(|name| contents(disk, &path.join(name))).collect()
}

fn replace_old_data(is_log_mounted: bool) {
    FaultyDisk::try_every_fault(|disk, fault| {
        if is_log_mounted {
            disk.mount(LOG_FOLDER.as_ref());
        }
        restore(disk, "old").unwrap();
        assert_eq!(served(disk, true).unwrap(), "old");
        let old = contents(disk, FOLDER.as_ref());

        let restored = fault.strike(|| restore(disk, "new"));
        assert!(contents(disk, FOLDER.as_ref()).is_superset(&old), "an old file is lost");
        match served(disk, disk.steps().is_multiple_of(2)).as_deref() {
            Some("new") => {}
            Some("old") => assert!(restored.is_err()),
            Some(mixture) => panic!("a server has the keys {mixture:?}"),
            None => {
                assert!(restored.is_err() && fault.is_crash(), "an error was not undone");
                restore(disk, "new").unwrap();
                assert_eq!(served(disk, true).unwrap(), "new");
            }
        }
    });
}

#[test]
fn a_fault_at_any_step_leaves_the_old_data_or_the_new_or_a_refusal() {
    replace_old_data(false);
}

#[test]
fn so_does_one_with_the_log_on_a_file_system_of_its_own() {
    replace_old_data(true);
}

#[test]
fn a_first_restore_that_was_cut_short_does_not_count_as_data() {
    FaultyDisk::try_every_fault(|disk, fault| {
        let restored = fault.strike(|| restore(disk, "new"));
        let folder = DataFolder::new(FOLDER.as_ref());
        if Present::in_folder(disk, &folder, Some(NODE_CONFIG)).unwrap().has_data {
            assert_eq!(served(disk, true).unwrap(), "new");
        } else {
            assert!(restored.is_err());
        }
    });
}

//! What every `Disk` does while the power stays on.

use std::io::{Read, Write};
use std::path::Path;

use amber_disk::{Access, Disk, FaultyDisk, Reader, RealDisk, Writer};

fn keeps_the_contract(disk: &dyn Disk, root: &Path) {
    let (folder, moved) = (root.join("folder"), root.join("moved"));
    disk.create_folder(&folder).unwrap();
    let file = disk.create(&folder.join("b")).unwrap();
    assert!(file.map().unwrap().is_empty());
    assert!(disk.create(&folder.join("b")).is_err(), "a name that is taken");

    Writer::new(&*file).write_all(b"hello").unwrap();
    file.write_at(b"!", 7).unwrap();
    file.reserve(0, 1 << 20).unwrap();
    file.sync().unwrap();
    assert_eq!(&*file.map().unwrap(), b"hello\0\0!");
    file.set_len(4).unwrap();
    let mut rest = Vec::new();
    Reader::new(&*file, 1).read_to_end(&mut rest).unwrap();
    assert_eq!(rest, b"ell");

    disk.create(&folder.join("a")).unwrap();
    assert_eq!(disk.list(&folder).unwrap(), ["a", "b"]);
    disk.rename(&folder.join("b"), &folder.join("a")).unwrap();
    disk.sync_folder(&folder).unwrap();
    disk.rename(&folder, &moved).unwrap();
    assert_eq!(disk.read(&moved.join("a")).unwrap(), b"hell");
    assert_eq!(disk.metadata(&moved.join("a")).unwrap().unwrap().size, 4);
    assert!(disk.open(&moved.join("a"), Access::Read).unwrap().write_at(b"x", 0).is_err());

    assert!(disk.remove(&moved).is_err(), "a folder that is not empty");
    disk.remove(&moved.join("a")).unwrap();
    disk.remove(&moved).unwrap();
    assert_eq!(disk.metadata(&moved).unwrap(), None);
    let error = disk.read(&moved).unwrap_err();
    assert!(error.is_not_found());
    assert!(error.to_string().starts_with(&format!("cannot open {}: ", moved.display())));
    disk.lock_folder(root).unwrap();
}

#[test]
fn the_real_disk_keeps_the_contract() {
    keeps_the_contract(&RealDisk, tempfile::tempdir().unwrap().path());
}

#[test]
fn the_faulty_disk_keeps_the_contract() {
    keeps_the_contract(&FaultyDisk::new(0), Path::new("/"));
}

#[test]
fn a_file_that_is_written_back_as_it_grows_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("long");
    let content: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(20_000);
    let file = RealDisk.create(&path).unwrap();
    let mut writer = Writer::new(&*file);
    content.chunks(300_001).for_each(|piece| writer.write_all(piece).unwrap());
    file.sync().unwrap();
    assert!(RealDisk.read(&path).unwrap() == content);
}

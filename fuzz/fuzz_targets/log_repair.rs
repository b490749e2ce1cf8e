//! A damaged log, as a lone file and as a segment without a manifest. Whatever a repair makes of it
//! must be clean and load: a second repair, which runs every command, finds nothing to do.

#![no_main]

use std::io::ErrorKind;
use std::path::Path;

use amber_aof::Source;
use amber_aof::repair::{Draft, Options, RepairError, Repaired, repair};
use amber_disk::{Disk, FaultyDisk};
use amber_replay::Replayer;
use bstr::ByteSlice;

/// These may rightly run or allocate without end, so a log that names one is not run.
const UNBOUNDED: &[&str] = &[
    "eval", "fcall", "function", "json.", "bf.", "cf.", "cms.", "topk.", "setrange", "setbit",
    "bitfield",
];

fn run(
    disk: &FaultyDisk,
    source: &Source,
    folder: &str,
    options: Options,
) -> Result<Repaired, RepairError> {
    let folder = Path::new(folder);
    disk.create_folder(folder)?;
    repair(
        disk,
        source,
        Draft { disk, folder },
        options,
        &mut Replayer::new(16, Default::default()),
    )
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = input.to_ascii_lowercase();
    let untried = UNBOUNDED.iter().any(|name| text.contains_str(name));
    let logs = [
        ("/log/a.aof", Source::File("/log/a.aof".into())),
        ("/log/a.1.incr.aof", Source::Manifest("/log/a.manifest".into())),
    ];
    for (path, source) in logs {
        let disk = FaultyDisk::new(0);
        disk.create_folder(Path::new("/log")).expect("the disk has no faults");
        let file = disk.create(Path::new(path)).expect("the disk has no faults");
        file.write_at(input, 0).expect("the disk has no faults");
        let options = Options {
            salvage: !input.len().is_multiple_of(4),
            reseal: input.len().is_multiple_of(3),
            untried,
        };
        let first = match run(&disk, &source, "/first", options) {
            Ok(first) => first,
            // A base of a later version cannot be read.
            Err(RepairError::Disk(error)) if error.cause.kind() == ErrorKind::Unsupported => {
                continue;
            }
            Err(
                error @ (RepairError::Unsound(_) | RepairError::Disk(_) | RepairError::Write(_)),
            ) => {
                panic!("{error}")
            }
            Err(_) => continue,
        };
        let strict = Options { untried, ..Options::default() };
        let second =
            run(&disk, &first.result, "/second", strict).expect("the result loads").outcome;
        assert!(!second.has_losses() && second.mends.is_empty(), "{second:?}");
        assert_eq!(second.commands, first.outcome.commands);
    }
});

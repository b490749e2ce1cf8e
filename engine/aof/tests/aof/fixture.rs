//! Version 1 of the manifest, the base's label, the frames and their writers, as committed bytes.

use std::path::{Path, PathBuf};

use amber_aof::{
    BaseLabel, Entry, FileNames, Frame, FrameLine, Manifest, Predecessor, Run, Source, Verdict,
    Visitor,
};
use amber_disk::{DiskError, RealDisk};

use crate::support::{ID, OTHER_ID, Recorder, TIME_MS, base, commands};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1")
}

#[test]
fn version_1_opens() {
    let source = Source::find(&RealDisk, &folder()).unwrap();
    let mut recorder = Recorder::default();
    let report = amber_aof::scan(&RealDisk, &source, &mut recorder).unwrap();
    assert_eq!(report.verdict, Verdict::Clean);

    let ids: Vec<_> = report.files.iter().map(|file| file.id).collect();
    assert_eq!(ids, [None, Some(ID), Some(OTHER_ID)]);
    let label = report.files[0].rdb.as_ref().unwrap().label;
    assert_eq!(label, Some(BaseLabel { time_ms: TIME_MS, next: ID }));
    assert_eq!(report.newest_time_ms(), Some(TIME_MS + 2));
    let last = recorder.0.last().unwrap();
    assert_eq!((recorder.0.len(), last.db, &last.bytes), (10, 2, &commands("EXEC")));
}

#[test]
fn version_1_is_what_we_write() {
    let names = FileNames("appendonly.aof");
    let entry = |name, seq, id| Entry { name, seq, id };
    let mut manifest =
        Manifest { base: Some(entry(names.rdb_base(1), 1, None)), ..Manifest::default() };
    let mut files = vec![(names.rdb_base(1), base(Some(ID)))];
    let mut predecessor = None;
    for (seq, id) in [(1, ID), (2, OTHER_ID)] {
        let mut bytes = FrameLine::opening(id, predecessor, TIME_MS + seq).to_vec();
        let frames: [(_, _, &[_]); 3] = [
            (0, "SELECT 2; INCR a", &[]),
            (2, "MULTI; INCR a; EXEC", &[("later", "field")]),
            (2, "", &[]),
        ];
        for (db, text, fields) in frames {
            let (offset, commands) = (bytes.len() as u64, commands(text));
            let frame = Frame { time_ms: TIME_MS + seq, offset, db, synced: offset, fields };
            bytes.extend([&frame.line(id, &commands), &commands[..]].concat());
        }
        predecessor = Some(Predecessor { id: Some(id), len: bytes.len() as u64 });
        manifest.segments.push(entry(names.segment(seq), seq, Some(id)));
        files.push((names.segment(seq), bytes));
    }
    files.push((names.manifest(), manifest.encode()));
    for (name, bytes) in files {
        assert_eq!(std::fs::read(folder().join(&name)).unwrap(), bytes, "{name}");
    }
}

#[derive(Default)]
struct Writers(Vec<String>);

impl Visitor for Writers {
    type Error = DiskError;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), DiskError> {
        for attributed in run.attributed().filter(|seen| seen.command.args[0] == b"DEL") {
            let Some(writer) = attributed.writer else {
                self.0.push("-".into());
                continue;
            };
            let parts = [writer.user(), writer.addr(), writer.name()].into_iter().flatten();
            let parts = parts.map(|part| format!("|{}", part.escape_ascii()));
            self.0.push(format!("{}{}", writer.origin.name(), parts.collect::<String>()));
        }
        Ok(())
    }
}

#[test]
fn version_1_of_the_writers_opens() {
    let source = Source::File(folder().with_file_name("writers-v1.aof"));
    let mut writers = Writers::default();
    assert_eq!(amber_aof::scan(&RealDisk, &source, &mut writers).unwrap().verdict, Verdict::Clean);
    let want = [
        "client|default|10.0.0.7:5000",
        "client|default|10.0.0.7:5001",
        "client|a b\\xff|[::1]:5002|web-1",
        "expiry",
        "eviction",
        // A line does not reach past its frame.
        "-",
        "primary",
        "server",
        "-",
        "client|default|/run/redis.sock:0",
        "-",
    ];
    assert_eq!(writers.0, want);
}

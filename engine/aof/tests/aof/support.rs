//! Builds logs in memory, and scans them.

use std::path::Path;

use amber_aof::{
    BaseLabel, Entry, Frame, FrameLine, Kind, Manifest, Predecessor, Report, Run, SegmentId,
    Source, Visitor,
};
use amber_disk::{Disk, DiskError, FaultyDisk};

pub(crate) const ID: SegmentId = SegmentId::new(0x1234_5678_9abc_def0);
pub(crate) const OTHER_ID: SegmentId = SegmentId::new(0xfeed_face_0bad_f00d);
pub(crate) const TIME_MS: u64 = 1_735_000_000_123;
pub(crate) const SECTOR: usize = 512;

pub(crate) fn command(args: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    amber_resp::write_command(&mut bytes, args);
    bytes
}

/// Commands from text such as `MULTI; SET a 1; EXEC`.
pub(crate) fn commands(text: &str) -> Vec<u8> {
    let encode = |text: &str| command(&text.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    text.split_terminator("; ").flat_map(encode).collect()
}

/// An RDB file with no keys.
pub(crate) fn base(next: Option<SegmentId>) -> Vec<u8> {
    let mut bytes = b"REDIS0011".to_vec();
    for (name, value) in
        next.iter().flat_map(|&next| BaseLabel { time_ms: TIME_MS, next }.aux_fields())
    {
        bytes.extend([&[250, name.len() as u8], name.as_bytes()].concat());
        bytes.extend([&[value.len() as u8], value.as_bytes()].concat());
    }
    bytes.push(255);
    bytes.extend(amber_rdb::crc64::checksum(&bytes).to_le_bytes());
    bytes
}

/// A segment of ours.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) id: SegmentId,
    pub(crate) bytes: Vec<u8>,
    /// Where each frame starts.
    pub(crate) starts: Vec<usize>,
    pub(crate) synced: usize,
}

impl Segment {
    pub(crate) fn new(id: SegmentId, predecessor: Option<Predecessor>) -> Self {
        let bytes = FrameLine::opening(id, predecessor, TIME_MS).to_vec();
        Self { id, starts: vec![0], synced: bytes.len(), bytes }
    }

    /// A frame that is written once all before it are synced.
    pub(crate) fn commit(mut self, commands: &[u8]) -> Self {
        self.synced = self.bytes.len();
        self.write(commands)
    }

    /// A frame that is written with no sync since the last.
    pub(crate) fn write(mut self, commands: &[u8]) -> Self {
        let (offset, synced) = (self.bytes.len() as u64, self.synced as u64);
        let time_ms = TIME_MS + self.starts.len() as u64;
        let line = Frame { time_ms, offset, synced, ..Frame::default() }.line(self.id, commands);
        self.starts.push(self.bytes.len());
        self.bytes.extend([&line, commands].concat());
        self
    }

    pub(crate) fn as_predecessor(&self) -> Predecessor {
        Predecessor { id: Some(self.id), len: self.bytes.len() as u64 }
    }
}

pub(crate) fn flip(bytes: &[u8], bit: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[bit / 8] ^= 1 << (bit % 8);
    bytes
}

pub(crate) fn overwrite(bytes: &[u8], at: usize, patch: &[u8]) -> Vec<u8> {
    [&bytes[..at], patch, bytes.get(at + patch.len()..).unwrap_or_default()].concat()
}

pub(crate) fn find(bytes: &[u8], text: &str) -> usize {
    memchr::memmem::find(bytes, text.as_bytes()).unwrap()
}

pub(crate) fn disk_with(files: &[(&str, &[u8])]) -> FaultyDisk {
    let disk = FaultyDisk::new(0);
    disk.create_folder(Path::new("/log")).unwrap();
    for (name, bytes) in files {
        disk.create(&Path::new("/log").join(name)).unwrap().write_at(bytes, 0).unwrap();
    }
    disk
}

/// A command as a visitor saw it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seen {
    pub(crate) bytes: Vec<u8>,
    pub(crate) offset: usize,
    pub(crate) db: u32,
    pub(crate) time_ms: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Recorder(pub(crate) Vec<Seen>);

impl Visitor for Recorder {
    type Error = DiskError;

    fn commands(&mut self, run: &Run<'_>) -> Result<(), DiskError> {
        let last_mark = run.iter().filter(|seen| matches!(seen.kind, Kind::Multi | Kind::Exec));
        assert_ne!(last_mark.last().map(|seen| seen.kind), Some(Kind::Multi), "a split MULTI");
        for seen in run.iter() {
            let (bytes, offset) = (command(seen.args), seen.offset as usize);
            assert_eq!(bytes.len(), seen.len);
            self.0.push(Seen { bytes, offset, db: seen.db, time_ms: seen.time_ms });
        }
        Ok(())
    }
}

fn scan(files: &[(&str, &[u8])], source: Source) -> (Report, Vec<Seen>) {
    let mut recorder = Recorder::default();
    let disk = disk_with(files);
    let report = amber_aof::scan(&disk, &source, &mut recorder).unwrap();
    let mut relayed = Recorder::default();
    let ahead = amber_aof::scan_ahead(&disk, &source, &mut relayed).unwrap();
    assert!(ahead.verdict == report.verdict && relayed.0 == recorder.0, "scanning ahead differs");
    assert_eq!(report.commands(), recorder.0.len() as u64);
    (report, recorder.0)
}

pub(crate) fn scan_folder(files: &[(&str, &[u8])]) -> (Report, Vec<Seen>) {
    scan(files, Source::Manifest("/log/a.manifest".into()))
}

/// How much is known of a segment, apart from its bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Listing {
    /// Our manifest lists it as [`ID`].
    Ours,
    Redis,
    Lone,
}

pub(crate) fn scan_segment(bytes: &[u8], listing: Listing) -> (Report, Vec<Seen>) {
    let name = "a.1.incr.aof";
    let manifest = match listing {
        Listing::Lone => return scan(&[(name, bytes)], Source::File(Path::new("/log").join(name))),
        Listing::Redis => format!("file {name} seq 1 type i\n").into_bytes(),
        Listing::Ours => {
            let segments = vec![Entry { name: name.to_owned(), seq: 1, id: Some(ID) }];
            Manifest { segments, ..Manifest::default() }.encode()
        }
    };
    scan_folder(&[("a.manifest", &manifest), (name, bytes)])
}

//! How far a member's log is committed.

use amber_aof::{
    CommittedEnd, EntryId, Frame, FrameLine, MemberLog, MemberMark, SegmentId, Source,
};
use amber_disk::FaultyDisk;
use proptest::prelude::*;

use crate::support::{Segment, TIME_MS, command, commands, disk_with, flip};

/// A member's log, whose segments are called by their numbers.
struct Log {
    segments: Vec<Segment>,
    last: EntryId,
}

impl Log {
    fn new() -> Self {
        Self { segments: Vec::new(), last: EntryId::default() }.segment(0)
    }

    fn segment(mut self, commit: u64) -> Self {
        let id = SegmentId::new(self.segments.len() as u64 + 1);
        let predecessor = self.segments.last().map(Segment::as_predecessor);
        let mark = Some(MemberMark { member: 7, after: self.last, commit });
        let bytes = FrameLine::opening_with_mark(id, predecessor, TIME_MS, mark).to_vec();
        self.segments.push(Segment { id, starts: vec![0], synced: 0, bytes });
        self
    }

    fn entry(mut self, commit: u64, value: &[u8]) -> Self {
        self.last = EntryId { term: 1, index: self.last.index + 1 };
        let fields = [("entry", &*self.last.to_string()), ("commit", &commit.to_string())];
        self.frame(&fields, &[commands("SELECT 0"), command(&[b"SET", b"k", value])].concat())
    }

    fn frame(mut self, fields: &[(&str, &str)], content: &[u8]) -> Self {
        let Segment { id, bytes, starts, .. } = self.segments.last_mut().unwrap();
        let frame =
            Frame { time_ms: TIME_MS, offset: bytes.len() as u64, fields, ..Frame::default() };
        starts.push(bytes.len());
        bytes.extend([&frame.line(*id, content), content].concat());
        self
    }

    fn store(&self) -> (FaultyDisk, Source) {
        let names = Vec::from_iter((1..=self.segments.len()).map(|seq| seq.to_string()));
        let lines = names.iter().map(|seq| format!("file {seq} seq {seq} type i\n"));
        let manifest = String::from_iter(lines);
        let mut files = vec![("a.manifest", manifest.as_bytes())];
        files.extend(names.iter().zip(&self.segments).map(|(name, it)| (&**name, &*it.bytes)));
        (disk_with(&files), Source::Manifest("/log/a.manifest".into()))
    }

    fn committed_end(&self) -> Option<CommittedEnd> {
        let (disk, source) = self.store();
        CommittedEnd::find(&disk, &source, None).unwrap()
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn the_tools_stop_where_a_start_up_does(
        steps in prop::collection::vec((0..4_u8, 0..3_u64, 0..20_000_usize), 0..20),
    ) {
        let (mut log, mut commit) = (Log::new(), 0);
        for (kind, progress, len) in steps {
            commit = (commit + progress / 2).min(log.last.index);
            log = match kind {
                0 => log.segment(commit),
                1 => log.frame(&[("commit", &commit.to_string())], b""),
                _ => log.entry(commit, &vec![b'x'; len]),
            };
        }
        let (disk, source) = log.store();
        let loaded = MemberLog::read(&disk, &source, 0).unwrap().unwrap();
        let end = log.committed_end().unwrap();
        let point = end.uncommitted.map(|_| (end.path, end.offset));
        prop_assert_eq!(point, loaded.commit_point.clone().map(|it| (it.path, it.offset)));
        let count = end.uncommitted.map_or(0, |it| it.entries);
        prop_assert_eq!(count, loaded.uncommitted().count() as u64);
    }
}

#[test]
fn damage_or_an_edit_is_not_hidden_as_an_uncommitted_tail() {
    let log = || Log::new().entry(0, b"a").entry(1, b"b").entry(2, b"c").entry(3, b"d");
    let Segment { bytes, starts, .. } = log().segments.remove(0);
    let edited = [&bytes[..starts[3] - 2], b"longer", &bytes[starts[3] - 2..]].concat();
    let rows = [(flip(&bytes, starts[2] * 8 + 50), starts[4]), (edited, bytes.len() + 6)];
    for (changed, end) in rows {
        let mut log = log();
        log.segments[0].bytes = changed;
        assert_eq!(log.committed_end().unwrap().offset, end as u64);
    }
}

#[test]
fn a_frame_that_is_being_written_commits_nothing() {
    let mut log = Log::new().entry(0, b"a").entry(2, b"b");
    log.segments[0].bytes.pop();
    assert_eq!(log.committed_end().unwrap().offset, log.segments[0].starts[1] as u64);
}

#[test]
fn all_stands_once_redis_or_a_lone_server_has_gone_on() {
    for appended in [&b""[..], b"#TS:1735000001\r\n"] {
        let mut log = Log::new().entry(0, b"a");
        log.segments[0].bytes.extend([appended, &commands("SELECT 0; INCR n")].concat());
        assert_eq!(log.committed_end(), None);
    }
    let mut log = Log::new().entry(0, b"a");
    log.segments.push(Segment::new(SegmentId::new(2), Some(log.segments[0].as_predecessor())));
    assert_eq!(log.committed_end(), None);
}

#[test]
fn a_log_that_lacks_an_entry_is_no_members() {
    let with_gap = || Log { last: EntryId { term: 1, index: 2 }, ..Log::new().entry(0, b"a") };
    for log in [with_gap().segment(1), with_gap().entry(1, b"c")] {
        let (disk, source) = log.store();
        assert!(MemberLog::read(&disk, &source, 0).unwrap().is_none());
    }
}

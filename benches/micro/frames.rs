//! The log's frames, by the number of commands in each.

use amber_aof::{Frame, SegmentId, Source};
use amber_disk::RealDisk;
use amberkv_tests::{Launch, LogFolder};
use divan::{Bencher, black_box};

use crate::{key, set_commands};

const COMMANDS: usize = 64_000;
const FRAME_LENS: [usize; 2] = [1, 64];
const VALUE_LEN: usize = 32;

#[divan::bench(args = FRAME_LENS)]
fn seal(bencher: Bencher, frame_len: usize) {
    let commands = set_commands(frame_len, VALUE_LEN);
    let frame = Frame { time_ms: 1_735_000_000_000, offset: 1 << 20, ..Frame::default() };
    bencher
        .counter(frame_len)
        .bench_local(|| black_box(&frame).line(SegmentId::new(1), black_box(&commands)));
}

#[divan::bench(args = FRAME_LENS, sample_count = 20)]
fn scan(bencher: Bencher, frame_len: usize) {
    let commit = vec![format!("SET {} {}", key(0), "v".repeat(VALUE_LEN)); frame_len].join("; ");
    let commits = vec![commit.as_str(); COMMANDS / frame_len];
    let scratch = Launch::new();
    let log = LogFolder::write(&scratch.dir(), "appendonly.aof", &[&commits]);
    let source = Source::Manifest(log.manifest);
    bencher.counter(COMMANDS).bench_local(|| {
        let report = amber_aof::check(&RealDisk, &source).expect("the log is readable");
        assert!(report.commands() >= COMMANDS as u64);
    });
}

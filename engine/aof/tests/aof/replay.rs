//! What a visitor and a report are told.

use std::path::Path;

use amber_aof::{Rdb, Run, Source, Verdict, Visitor};
use amber_disk::{Access, Disk, DiskError, File};

use crate::support::{
    ID, Listing, Recorder, Segment, TIME_MS, command, commands, disk_with, overwrite, scan_segment,
};

#[test]
fn commands_come_with_their_place_time_and_database() {
    let ours = Segment::new(ID, None).commit(&commands("SELECT 3; INCR a")).commit(b"");
    let redis = [
        commands("MULTI; select 5; INCR b; EXEC"),
        b"#TS:1735000009\r\n".into(),
        commands("INCR c"),
    ];
    let log = [ours.bytes.clone(), redis.concat()].concat();
    let (report, seen) = scan_segment(&[&log[..], &[0; 99]].concat(), Listing::Ours);

    let (framed, stamped) = (Some(TIME_MS + 1), Some(1_735_000_009_000));
    let got: Vec<_> = seen.iter().map(|seen| (seen.db, seen.time_ms)).collect();
    let want = [(3, framed), (3, framed), (0, None), (5, None), (5, None), (5, None), (5, stamped)];
    assert_eq!(got, want);
    assert!(seen.iter().all(|seen| log[seen.offset..].starts_with(&seen.bytes)));

    let file = &report.files[0];
    assert_eq!((file.id, file.frames, file.unframed_commands), (Some(ID), 3, 5));
    assert_eq!((file.end, file.size), (log.len() as u64, log.len() as u64 + 99));
    assert_eq!(file.synced, ours.synced as u64);
    assert_eq!((report.oldest_time_ms(), report.newest_time_ms()), (Some(TIME_MS), stamped));
    assert!(report.redis_wrote_last());
    assert!(!scan_segment(&ours.bytes, Listing::Ours).0.redis_wrote_last());
}

#[test]
fn frames_and_transactions_may_be_larger_than_the_buffer() {
    let value = command(&[b"SET", b"k", &[b'v'; 700_000]]);
    let transaction = [commands("MULTI"), commands("INCR n").repeat(30_000), commands("EXEC")];
    let all = [value, transaction.concat(), commands("INCR m").repeat(20_000)].concat();
    let ours = Segment::new(ID, None).commit(&all).commit(&commands("INCR m")).bytes;
    let (report, seen) = scan_segment(&[ours, all.clone()].concat(), Listing::Ours);
    assert_eq!(report.verdict, Verdict::Clean);
    let seen: Vec<u8> = seen.into_iter().flat_map(|seen| seen.bytes).collect();
    assert!(seen == [&all[..], &commands("INCR m"), &all].concat());
}

#[test]
fn a_visitor_can_take_over_the_rdb_data() {
    struct Loader(Recorder);
    impl Visitor for Loader {
        type Error = DiskError;

        fn commands(&mut self, run: &Run<'_>) -> Result<(), DiskError> {
            self.0.commands(run)
        }

        fn rdb(&mut self, _: &dyn File) -> Result<Rdb, DiskError> {
            Ok(Rdb::Read { len: 12 })
        }
    }
    let disk = disk_with(&[("a", &[b"REDIS0011???", &commands("INCR n")[..]].concat())]);
    let mut loader = Loader(Recorder::default());
    let report = amber_aof::scan(&disk, &Source::File("/log/a".into()), &mut loader).unwrap();
    assert_eq!((report.verdict, loader.0.0[0].offset), (Verdict::Clean, 12));
}

#[test]
fn a_fault_in_a_live_segment_is_read_again() {
    /// Finishes the file once the scan has read it for the first time.
    struct Writer(Box<dyn File>, Vec<u8>);
    impl Visitor for Writer {
        type Error = DiskError;

        fn commands(&mut self, _: &Run<'_>) -> Result<(), DiskError> {
            self.0.write_at(&self.1, 0)
        }
    }
    let incr = commands("INCR n");
    let log = Segment::new(ID, None).commit(&incr).commit(&incr).commit(&incr);
    let moments = [
        ("a frame half written", log.bytes[..log.starts[2] + 60].to_vec()),
        ("padding, and then a later write", overwrite(&log.bytes, log.starts[2], &[0; 60])),
    ];
    for (name, bytes) in moments {
        let (disk, path) = (disk_with(&[("a", &bytes)]), Path::new("/log/a"));
        let mut writer = Writer(disk.open(path, Access::ReadWrite).unwrap(), log.bytes.clone());
        let report = amber_aof::scan(&disk, &Source::File(path.into()), &mut writer).unwrap();
        assert_eq!((report.commands(), report.verdict), (3, Verdict::Clean), "{name}");
    }
}

#[test]
fn a_visitor_that_gives_up_ends_a_scan_that_is_ahead() {
    struct Quitter;
    impl Visitor for Quitter {
        type Error = Box<dyn std::error::Error>;

        fn commands(&mut self, _: &Run<'_>) -> Result<(), Self::Error> {
            Err("enough".into())
        }
    }
    let disk = disk_with(&[("a.aof", &command(&[b"SET", b"k", &[b'v'; 1000]]).repeat(4000))]);
    let outcome = amber_aof::scan_ahead(&disk, &Source::File("/log/a.aof".into()), &mut Quitter);
    assert_eq!(outcome.unwrap_err().to_string(), "enough");
}

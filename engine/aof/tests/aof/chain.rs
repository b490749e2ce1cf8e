//! The verdict on a folder of several files.

use std::path::Path;

use amber_aof::{Fault, FileNames, Predecessor, Rule, SegmentId, Source, Verdict};

use crate::support::{ID, OTHER_ID, Segment, base, commands, disk_with, flip, scan_folder};

const THIRD_ID: SegmentId = SegmentId::new(3);

/// The file, rule and fault of the damage to a base and its segments, as Redis would list them.
fn damage(base: &[u8], segments: &[&[u8]]) -> Option<(String, Rule, Fault)> {
    let base_name = if base.starts_with(b"*") { "base.aof" } else { "base.rdb" };
    let mut manifest = format!("file {base_name} seq 1 type b\n");
    let mut files = vec![(base_name, base)];
    for (name, bytes) in ["1", "2", "3"].into_iter().zip(segments) {
        manifest += &format!("file {name} seq {name} type i\n");
        files.push((name, bytes));
    }
    files.push(("a.manifest", manifest.as_bytes()));
    match scan_folder(&files).0.verdict {
        Verdict::Clean => None,
        Verdict::Torn(torn) => panic!("{torn:?}"),
        Verdict::Damaged(damage) => {
            Some((damage.path.file_name()?.to_str()?.to_owned(), damage.rule, damage.cause))
        }
    }
}

fn segment(id: SegmentId, predecessor: Option<Predecessor>) -> Segment {
    Segment::new(id, predecessor).commit(&commands("SELECT 0; INCR n")).commit(b"")
}

#[test]
fn what_we_and_redis_leave_is_clean() {
    let (ours, theirs) = (base(Some(ID)), base(None));
    let redis = commands("SELECT 0; INCR r");
    let after = |id, bytes: &[u8]| {
        segment(THIRD_ID, Some(Predecessor { id, len: bytes.len() as u64 })).bytes
    };
    let rotated = segment(ID, Some(Predecessor { id: Some(OTHER_ID), len: 99 })).bytes;
    let first = segment(ID, None).bytes;
    let appended = [&first[..], &redis].concat();
    let padded = [&first[..], &[0; 99]].concat();
    let cases: [(_, _, &[&[u8]]); _] = [
        ("a base alone", &theirs, &[]),
        ("a rewrite", &ours, &[&rotated]),
        ("a restart", &ours, &[&first, &after(Some(ID), &first)]),
        ("padding that was not cut", &ours, &[&padded, &after(Some(ID), &first)]),
        ("Redis appended", &ours, &[&appended, &after(Some(ID), &appended)]),
        ("Redis began a segment", &ours, &[&first, &redis, &after(None, &redis)]),
        ("Redis cut all our frames", &ours, &[&redis, &after(None, &redis)]),
        ("an empty segment", &ours, &[&first, b"", &after(None, b"")]),
        ("taken over from Redis", &theirs, &[&redis, &after(None, &redis)]),
        ("a lone log taken over", &redis, &[&after(None, &redis)]),
    ];
    for (name, base, segments) in cases {
        assert_eq!(damage(base, segments), None, "{name}");
    }
}

#[test]
fn a_broken_chain_is_damage() {
    let (ours, theirs) = (base(Some(ID)), base(None));
    let redis = commands("SELECT 0; INCR r");
    let first = segment(ID, None);
    let second = segment(OTHER_ID, Some(first.as_predecessor()));
    let third = segment(THIRD_ID, Some(second.as_predecessor())).bytes;
    let (closing, stated) = (first.starts[2], first.bytes.len() as u64);
    let (first, second) = (first.bytes, second.bytes);
    let unlinked = segment(OTHER_ID, None).bytes;
    let grown = [&first[..], &redis].concat();
    let zeroed = [&redis[..], &[0; 99]].concat();

    let certain = |file: &str, fault| Some((file.to_owned(), Rule::NotFromACrash, fault));
    let wrong_length = || certain("1", Fault::WrongLength { stated });
    let not_last = |fault| Some(("1".to_owned(), Rule::NotLastSegment, fault));
    let in_base = |fault| Some(("base.aof".to_owned(), Rule::InBase, fault));
    let wrong_segment = Fault::WrongSegment { expected: ID, found: OTHER_ID };
    let cases = [
        ("the first dropped", damage(&ours, &[&second]), certain("1", wrong_segment)),
        ("one dropped", damage(&ours, &[&first, &third]), certain("2", Fault::WrongPredecessor)),
        ("another base", damage(&theirs, &[&second]), certain("1", Fault::WrongPredecessor)),
        ("no link", damage(&ours, &[&first, &unlinked]), certain("2", Fault::WrongPredecessor)),
        ("cut between frames", damage(&ours, &[&first[..closing], &second]), wrong_length()),
        ("emptied", damage(&ours, &[b"", &second]), wrong_length()),
        ("grown", damage(&ours, &[&grown, &second]), wrong_length()),
        ("torn", damage(&ours, &[&first[..closing + 9], b""]), not_last(Fault::CutFrame)),
        ("Redis's ends in zeros", damage(&theirs, &[&zeroed, &redis]), not_last(Fault::Zeros)),
        ("a cut base", damage(&redis[..30], &[b""]), in_base(Fault::CutCommand)),
        ("a base ends in zeros", damage(&zeroed, &[b""]), in_base(Fault::Zeros)),
    ];
    for (name, got, want) in cases {
        assert_eq!(got, want, "{name}");
    }
}

#[test]
fn a_flipped_bit_or_cut_in_an_rdb_base_is_damage() {
    let (base, first) = (base(Some(ID)), segment(ID, None).bytes);
    let flipped = (0..base.len() * 8).map(|bit| flip(&base, bit));
    for broken in flipped.chain((0..base.len()).map(|len| base[..len].to_vec())) {
        let found = damage(&broken, &[&first]);
        assert!(matches!(&found, Some((file, ..)) if file == "base.rdb"), "{found:?}");
    }
}

#[test]
fn missing_files_are_damage_before_anything_is_read() {
    let log = commands("INCR n");
    let manifest = b"file a.1.incr.aof seq 1 type i\nfile a.2.incr.aof seq 2 type i\n";
    let cases: [(&[(_, &[u8])], _); _] = [
        (&[("a.manifest", manifest), ("a.1.incr.aof", &log)], Fault::MissingFile),
        (&[("a.1.incr.aof", &log)], Fault::MissingManifest { found: "a.1.incr.aof".into() }),
    ];
    for (files, want) in cases {
        let (report, seen) = scan_folder(files);
        assert!(matches!(&report.verdict, Verdict::Damaged(damage) if damage.cause == want));
        assert_eq!(seen, []);
    }
}

#[test]
fn a_folder_has_a_log_if_it_has_any_of_its_files() {
    let cases = [("a.manifest", true), ("a.7.base.rdb", true), ("b.1.incr.aof", false)];
    for (name, want) in cases {
        let found =
            Source::in_folder(&disk_with(&[(name, b"")]), Path::new("/log"), FileNames("a"));
        assert_eq!(found.unwrap().is_some(), want, "{name}");
    }
}

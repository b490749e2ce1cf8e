//! The verdict on the last segment of a log, case by case.

use amber_aof::{Fault, Rule, Verdict};

use crate::support::{
    ID, Listing, OTHER_ID, SECTOR, Segment, command, commands, find, flip, overwrite, scan_segment,
};

#[derive(Debug, PartialEq)]
enum Want {
    Clean,
    Torn(usize),
    Damaged(Rule, usize),
}
use Rule::{CommandsFollow, Edited, NotFromACrash, RedisAppended, SyncedPast};
use Want::{Clean, Damaged, Torn};

#[track_caller]
fn expect(listing: Listing, cases: &[(&str, Vec<u8>, Want)]) {
    for (name, bytes, want) in cases {
        let verdict = scan_segment(bytes, listing).0.verdict;
        let got = match &verdict {
            Verdict::Clean => Clean,
            Verdict::Torn(torn) => Torn(torn.keep as usize),
            Verdict::Damaged(damage) => Damaged(damage.rule, damage.offset as usize),
        };
        assert_eq!(&got, want, "{name} ({listing:?}): {verdict:?}");
    }
}

fn join(first: &[u8], second: &[u8]) -> Vec<u8> {
    [first, second].concat()
}

fn many_sets() -> Vec<u8> {
    commands("SET key value").repeat(60)
}

/// An opening frame and three commits, each synced before the next.
fn committed() -> Segment {
    Segment::new(ID, None)
        .commit(&commands("SELECT 0; SET a 1"))
        .commit(&commands("MULTI; INCR a; INCR b; EXEC"))
        .commit(&commands("SET c 3; SET d 4"))
}

#[test]
fn our_frames() {
    let Segment { bytes: log, starts, .. } = committed();
    let (second, last, end) = (starts[2], starts[3], log.len());
    let incr = find(&log, "*2\r\n$4\r\nINCR");
    let unsynced = committed().commit(&many_sets()).write(&many_sets()).bytes;
    let hole = |at| overwrite(&unsynced, at, &[0; SECTOR][at % SECTOR..]);
    let open_multi = committed().commit(&commands("MULTI; INCR a")).bytes;
    let cases = [
        ("whole frames", log.clone(), Clean),
        ("empty", vec![], Clean),
        ("only zeros", vec![0; 20_000], Clean),
        ("zero padding", join(&log, &[0; 20_000]), Clean),
        ("a #TS: line", join(&log, b"#TS:1735000001\r\n"), Clean),
        ("cut in the opening frame", log[..20].to_vec(), Torn(0)),
        ("cut in a line", log[..last + 9].to_vec(), Torn(last)),
        ("cut between commands", log[..end - 27].to_vec(), Torn(last)),
        ("cut, then zeros", join(&log[..end - 5], &[0; 999]), Torn(last)),
        ("garbage", join(&log, b"\x07junk\r\n"), Torn(end)),
        ("a foreign # line", join(&log, b"# hello\r\n"), Torn(end)),
        ("a bad last frame", flip(&log, (end - 3) * 8), Torn(last)),
        ("a hole over an unsynced line", hole(end), Torn(end)),
        ("a hole in unsynced commands", hole(2 * SECTOR), Torn(end)),
        ("a bad synced frame", flip(&log, incr * 8 + 70), Damaged(SyncedPast, second)),
        ("# flipped", flip(&log, second * 8), Damaged(SyncedPast, second)),
        ("a line made foreign", flip(&log, second * 8 + 9), Damaged(SyncedPast, second)),
        ("a line made #TS:", overwrite(&log, second, b"#TS:"), Damaged(SyncedPast, second)),
        ("a command removed", join(&log[..incr], &log[incr + 21..]), Damaged(Edited, second)),
        ("a frame removed", join(&log[..second], &log[last..]), Damaged(Edited, second)),
        ("a frame repeated", join(&log, &log[last..]), Damaged(Edited, end)),
        (
            "a command inserted",
            [&log[..last], &commands("DEL a"), &log[last..]].concat(),
            Damaged(Edited, last),
        ),
        ("a sealed MULTI with no EXEC", open_multi, Damaged(NotFromACrash, end)),
    ];
    for listing in [Listing::Ours, Listing::Redis, Listing::Lone] {
        expect(listing, &cases);
    }
}

#[test]
fn the_opening_frame() {
    let Segment { bytes: log, starts, .. } = committed().commit(&many_sets()).commit(b"");
    let opening = &log[..starts[1]];
    let cases = [
        ("made foreign", flip(&log, 9), Damaged(SyncedPast, 0)),
        ("identity flipped", flip(&log, find(&log, "1234") * 8), Damaged(SyncedPast, 0)),
        ("line end flipped", flip(&log, starts[1] * 8 - 1), Damaged(SyncedPast, 0)),
        ("first sector zeroed", overwrite(&log, 0, &[0; SECTOR]), Damaged(SyncedPast, 0)),
        ("a later version", overwrite(&log, 2, b"2"), Damaged(NotFromACrash, 0)),
        ("torn, then zeros", join(&opening[..30], &[0; 99]), Torn(0)),
        ("torn, then garbage", join(&opening[..30], b"junk\r\n*"), Torn(0)),
    ];
    for listing in [Listing::Ours, Listing::Redis, Listing::Lone] {
        expect(listing, &cases);
    }
    let removed = || log[starts[1]..].to_vec();
    expect(Listing::Ours, &[("removed", removed(), Damaged(Edited, 0))]);
    expect(Listing::Redis, &[("removed", removed(), Damaged(NotFromACrash, 0))]);
    expect(Listing::Redis, &[("# flipped", flip(&log, 0), Damaged(SyncedPast, 0))]);
}

#[test]
fn redis_commands() {
    let log = commands("INCR n; INCR n; INCR n"); // 21 bytes each
    let long = join(&command(&[b"SET", b"k", &[b'v'; 100]]), &log);
    let stored_log = command(&[b"SET", b"k", &join(&log, &log)]);
    let inner_end = stored_log.len() - 2 - log.len();
    let hole = [b"#TS:17", &[0; SECTOR][..], b"\r\n", &log].concat();
    let cases = [
        ("whole commands", log.clone(), Clean),
        ("annotations", [b"#TS:1\r\n", &log[..], b"#A:1 \xff\n"].concat(), Clean),
        (
            "an annotation in a MULTI",
            [commands("MULTI"), b"#x\n".into(), commands("EXEC")].concat(),
            Clean,
        ),
        ("zero padding", join(&log, &[0; 99]), Clean),
        ("cut", log[..50].to_vec(), Torn(42)),
        ("cut, then zeros", join(&log[..50], &[0; 99]), Torn(42)),
        ("garbage", join(&log, b"*junk"), Torn(63)),
        ("an annotation with no line end", join(&log, b"#TS:17"), Torn(63)),
        ("a MULTI with no EXEC", commands("INCR n; MULTI; INCR n"), Torn(21)),
        ("cut in a MULTI", commands("INCR n; MULTI; INCR n; INCR n")[..70].to_vec(), Torn(21)),
        ("cut in a stored log", stored_log[..inner_end + 5].to_vec(), Torn(0)),
        ("cut between the commands of a stored log", stored_log[..inner_end].to_vec(), Torn(0)),
        (
            "junk between commands",
            [&log[..21], b"?", &log[21..]].concat(),
            Damaged(CommandsFollow, 21),
        ),
        ("a short length", overwrite(&log, 26, b"3"), Damaged(CommandsFollow, 21)),
        (
            "a length that swallows the rest",
            overwrite(&long, find(&long, "100"), b"9"),
            Damaged(CommandsFollow, 0),
        ),
        ("a lost EXEC", commands("MULTI; EXEB; MULTI; INCR n; EXEC"), Damaged(CommandsFollow, 29)),
        (
            "an overlong annotation that ends in zeros",
            [&log[..], b"#", &[b'x'; 1020], &[0; 9], b"junk"].concat(),
            Torn(63),
        ),
        ("a hole in an annotation", hole, Damaged(CommandsFollow, 0)),
        (
            "an overlong annotation",
            [b"#", &[b'x'; 1022][..], b"\n", &log].concat(),
            Damaged(CommandsFollow, 1023),
        ),
    ];
    expect(Listing::Redis, &cases);
    expect(Listing::Lone, &cases);
}

#[test]
fn redis_commands_after_our_frames() {
    let Segment { bytes: ours, starts, .. } = committed().commit(b"");
    let (closing, end) = (starts[4], ours.len());
    let appended = commands("SELECT 0; SET x 1; SET y 2");
    let log = join(&ours, &appended);
    let killed = join(&ours[..closing], &appended);
    let long = committed().commit(&many_sets()).bytes;
    let cut_by_redis = &long[..long.len() - many_sets().len() / 2];
    let cases = [
        ("appended", log.clone(), Clean),
        ("appended where it dropped our last line", killed.clone(), Clean),
        ("appended where it dropped all", appended.clone(), Clean),
        ("its own torn tail", log[..log.len() - 3].to_vec(), Torn(log.len() - 27)),
        ("its first byte flipped", flip(&log, end * 8), Damaged(CommandsFollow, end)),
        (
            "our last commands flipped",
            flip(&killed, closing * 8 - 24),
            Damaged(RedisAppended, starts[3]),
        ),
        (
            "our last line overwritten",
            overwrite(&log, closing + 5, b"????"),
            Damaged(RedisAppended, closing),
        ),
        (
            "a little after a frame that it cut",
            join(cut_by_redis, &appended),
            Damaged(RedisAppended, closing),
        ),
        (
            "a lot after a frame that it cut",
            join(cut_by_redis, &appended.repeat(40)),
            Damaged(RedisAppended, closing),
        ),
    ];
    expect(Listing::Ours, &cases);

    for bit in closing * 8..end * 8 {
        let name = format!("bit {bit} of our last line");
        expect(Listing::Ours, &[(&name, flip(&log, bit), Damaged(RedisAppended, closing))]);
    }
    let hole = overwrite(&join(&log, &many_sets()), closing, &[0; SECTOR]);
    expect(Listing::Redis, &[("a hole at the seam", hole, Damaged(RedisAppended, closing))]);
}

#[test]
fn stale_frames_of_another_segment_are_a_torn_tail() {
    let ours = committed().bytes;
    let add = |segment: Segment, _| segment.commit(&commands("SELECT 0; SET stale 1; SET stale 2"));
    let stale = (0..20).fold(Segment::new(OTHER_ID, None), add).commit(b"").bytes;
    for from in 0..SECTOR {
        let name = format!("stale from {from}");
        expect(Listing::Ours, &[(&name, join(&ours, &stale[from..]), Torn(ours.len()))]);
    }
}

#[test]
fn a_value_that_holds_this_very_log_proves_nothing() {
    let earlier = committed().commit(b"");
    let keep = earlier.bytes.len();
    let log = earlier.clone().commit(&command(&[b"SET", b"copy", &earlier.bytes])).bytes;
    expect(Listing::Ours, &[("whole", log.clone(), Clean)]);
    for len in keep + 1..log.len() {
        expect(Listing::Ours, &[(&format!("cut at {len}"), log[..len].to_vec(), Torn(keep))]);
    }
}

#[test]
fn a_file_that_an_editor_changed_is_not_a_torn_tail() {
    for log in [committed().bytes, commands("SET a 1; SET b 2")] {
        let text = String::from_utf8(log).unwrap();
        for changed in [text.replace("\r\n", "\n"), text.replace('\n', "\r\n")] {
            let verdict = scan_segment(changed.as_bytes(), Listing::Redis).0.verdict;
            assert!(matches!(verdict, Verdict::Damaged(damage) if damage.cause == Fault::LineEnds));
        }
        let verdict = scan_segment(format!("\u{feff}{text}").as_bytes(), Listing::Redis).0.verdict;
        assert!(matches!(verdict, Verdict::Damaged(_)), "{verdict:?}");
    }
    expect(Listing::Lone, &[("text", b"hello\n".to_vec(), Damaged(NotFromACrash, 0))]);
}

#[test]
fn nested_look_alikes_end_the_search() {
    // From each `*` on, all the rest reads as the arguments of one endless command.
    let tail = b"$9\r\n*9999999\r\n\r\n".repeat(10).repeat(4000);
    let nested = b"$8\r\n*9999999\r\n".repeat(40_000);
    let cases = [
        ("shallow", [b"*1\r\n?", &tail[..]].concat(), Torn(0)),
        ("nested", [b"*1\r\n?", &nested[..]].concat(), Damaged(CommandsFollow, 0)),
    ];
    expect(Listing::Redis, &cases);
}

#[test]
fn commands_that_are_larger_than_the_buffer() {
    let large = command(&[b"SET", b"k", &[b'v'; 600_000]]);
    let log = join(&large, &many_sets().repeat(300));
    let claim = |digit| overwrite(&log, find(&log, "600000"), digit);
    let cases = [
        ("cut in the value", large[..590_000].to_vec(), Torn(0)),
        ("cut in the line end", large[..large.len() - 1].to_vec(), Torn(0)),
        ("too short a length", claim(b"5"), Damaged(CommandsFollow, 0)),
        ("a length past the end", claim(b"9600000\r\n"), Damaged(CommandsFollow, 0)),
    ];
    expect(Listing::Redis, &cases);
}

//! What holds for any log.

use amber_aof::Verdict;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::support::{
    ID, Listing, OTHER_ID, SECTOR, Segment, command, commands, flip, overwrite, scan_segment,
};

fn plain_value() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..20), vec(any::<u8>(), 0..700), vec(Just(0), 0..700)]
}

fn any_value() -> impl Strategy<Value = Vec<u8>> {
    let log = commands("SELECT 0; SET a 1; MULTI; INCR a; EXEC");
    let segment = Segment::new(OTHER_ID, None).commit(&log).commit(b"").bytes;
    prop_oneof![4 => plain_value(), 1 => Just(log), 1 => Just(segment)]
}

/// One command, or one transaction.
fn write(value: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    vec(value.prop_map(|value| command(&[b"SET", b"k", &value])), 1..3).prop_map(|sets| match &sets
        [..]
    {
        [set] => set.clone(),
        _ => [commands("MULTI"), sets.concat(), commands("EXEC")].concat(),
    })
}

/// Some frames are written with no sync since the one before.
fn segment() -> impl Strategy<Value = Segment> {
    let line = prop_oneof![Just(""), Just("#W u=ann 10.0.0.1:5000\r\n"), Just("#W :5001\r\n")];
    let attributed =
        (line, write(any_value())).prop_map(|(line, write)| [line.as_bytes(), &write].concat());
    vec((vec(attributed, 0..4), any::<bool>()), 1..8).prop_map(|frames| {
        let first = Segment::new(ID, None).commit(&commands("SELECT 0; SET first 1"));
        frames.into_iter().fold(first, |segment, (writes, synced)| match synced {
            true => segment.commit(&writes.concat()),
            false => segment.write(&writes.concat()),
        })
    })
}

fn listing() -> impl Strategy<Value = Listing> {
    prop_oneof![Just(Listing::Ours), Just(Listing::Redis), Just(Listing::Lone)]
}

/// Asserts that `broken` is not damaged, and yields the commands of `whole` before `keep`.
#[track_caller]
fn assert_keeps(whole: &[u8], broken: &[u8], listing: Listing, keep: usize) {
    let (report, seen) = scan_segment(broken, listing);
    match &report.verdict {
        Verdict::Clean => assert!(broken[keep..].iter().all(|&byte| byte == 0)),
        Verdict::Torn(torn) => assert_eq!(torn.keep, keep as u64),
        Verdict::Damaged(damage) => panic!("{damage}"),
    }
    assert_eq!(report.files[0].end, keep as u64);
    let mut want = scan_segment(whole, listing).1;
    want.retain(|seen| seen.offset < keep);
    assert_eq!(seen, want);
}

/// Asserts damage at or before `at`, and that nothing from there on was handed over.
#[track_caller]
fn assert_damaged(broken: &[u8], listing: Listing, at: usize) {
    let (report, seen) = scan_segment(broken, listing);
    let Verdict::Damaged(damage) = report.verdict else {
        panic!("{:?}", report.verdict);
    };
    assert!(damage.offset <= at as u64, "{damage}");
    assert!(seen.iter().all(|seen| seen.offset + seen.bytes.len() <= at));
}

fn frame_at(segment: &Segment, offset: usize) -> usize {
    *segment.starts.iter().rfind(|&&start| start <= offset).unwrap()
}

fn first_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    a.iter().zip(b).position(|(a, b)| a != b)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_cut_of_ours_keeps_whole_frames(
        log in segment(), listing in listing(), cut: Index, zeros in 0..3usize,
    ) {
        let cut = cut.index(log.bytes.len());
        let broken = [&log.bytes[..cut], &vec![0; zeros * 300]].concat();
        assert_keeps(&log.bytes, &broken, listing, frame_at(&log, cut));
    }

    #[test]
    fn any_cut_of_redis_keeps_whole_transactions(
        writes in vec(write(plain_value()), 1..9), cut: Index, zeros in 0..3usize,
    ) {
        let log = writes.concat();
        let cut = cut.index(log.len());
        let ends = writes.iter().scan(0, |end, write| {
            *end += write.len();
            Some(*end)
        });
        let keep = ends.take_while(|&end| end <= cut).last().unwrap_or(0);
        let broken = [&log[..cut], &vec![0; zeros * 300]].concat();
        assert_keeps(&log, &broken, Listing::Redis, keep);
    }

    #[test]
    fn any_loss_of_unsynced_sectors_is_torn(
        log in segment(), lost in vec((any::<Index>(), prop_oneof![Just(0), Just(0xa5)]), 1..4),
    ) {
        let mut broken = log.bytes.clone();
        for (at, fill) in lost {
            let sector = (log.synced + at.index(broken.len() - log.synced)) / SECTOR * SECTOR;
            broken[sector.max(log.synced)..(sector + SECTOR).min(log.bytes.len())].fill(fill);
        }
        if let Some(first) = first_difference(&log.bytes, &broken) {
            assert_keeps(&log.bytes, &broken, Listing::Ours, frame_at(&log, first));
        }
    }

    #[test]
    fn any_flipped_bit_before_the_last_sync_is_damage(
        log in segment(), listing in listing(), bit: Index,
    ) {
        let bit = bit.index(log.synced * 8);
        assert_damaged(&flip(&log.bytes, bit), listing, bit / 8);
    }

    #[test]
    fn any_zeroed_sector_before_the_last_sync_is_damage(
        log in segment(), listing in listing(), sector: Index,
    ) {
        let log = log.commit(&command(&[b"SET", b"k", &[b'v'; SECTOR]])).commit(b"");
        let at = sector.index(log.synced / SECTOR) * SECTOR;
        let broken = overwrite(&log.bytes, at, &[0; SECTOR]);
        if let Some(first) = first_difference(&log.bytes, &broken) {
            assert_damaged(&broken, listing, first);
        }
    }

    #[test]
    fn any_command_removed_before_the_last_sync_is_damage(
        log in segment(), listing in listing(), which: Index,
    ) {
        let log = log.commit(b"").bytes;
        let seen = scan_segment(&log, listing).1;
        let gone = which.get(&seen);
        let broken = [&log[..gone.offset], &log[gone.offset + gone.bytes.len()..]].concat();
        assert_damaged(&broken, listing, gone.offset);
    }

    #[test]
    fn whatever_the_bytes_the_intact_part_is_clean(
        log in segment(),
        appended in vec(write(any_value()), 0..3),
        listing in listing(),
        splices in vec((any::<Index>(), 0..40usize, "[*$#A1 0-9a-f\r\n\0]{0,12}"), 1..5),
    ) {
        let mut bytes = [log.bytes, appended.concat()].concat();
        for (at, len, patch) in splices {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + len).min(bytes.len()), patch.into_bytes());
        }
        let (report, seen) = scan_segment(&bytes, listing);
        let intact = report.files.first().map_or(0, |file| file.end as usize);
        let (again, seen_again) = scan_segment(&bytes[..intact], listing);
        assert_eq!((again.verdict, seen_again), (Verdict::Clean, seen));
    }
}

#[test]
fn every_flipped_bit_of_a_small_closed_log_is_damage() {
    let log = Segment::new(ID, None).commit(&commands("SELECT 0; INCR n")).commit(b"");
    for listing in [Listing::Ours, Listing::Redis, Listing::Lone] {
        for bit in 0..log.synced * 8 {
            assert_damaged(&flip(&log.bytes, bit), listing, bit / 8);
        }
    }
}

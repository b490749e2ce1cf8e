//! Our LZF against the `lzf` crate.

use amber_rdb::lzf::{Compressor, decompress};
use proptest::collection::vec;
use proptest::prelude::*;

fn expand(compressed: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut buffer = b"kept".to_vec();
    decompress(compressed, len, &mut buffer, 4).ok()?;
    assert!(buffer.starts_with(b"kept"));
    Some(buffer[4..4 + len].to_vec())
}

fn repetitive() -> impl Strategy<Value = Vec<u8>> {
    vec((vec(0..6_u8, 1..40), 1..30_usize), 1..40)
        .prop_map(|runs| runs.into_iter().flat_map(|(run, times)| run.repeat(times)).collect())
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn each_reads_what_the_other_writes(inputs in vec(repetitive(), 1..3)) {
        let mut compressor = Compressor::default();
        for input in inputs {
            let ours = compressor.compress(&input, usize::MAX).unwrap().to_vec();
            assert_eq!(lzf::decompress(&ours, input.len()).unwrap(), input);
            assert_eq!(expand(&ours, input.len()).unwrap(), input);
            assert_eq!(Compressor::default().compress(&input, ours.len()), Some(&ours[..]));
            assert_eq!(compressor.compress(&input, ours.len() - 1), None);
            if let Ok(theirs) = lzf::compress(&input) {
                assert_eq!(expand(&theirs, input.len()).unwrap(), input);
                assert_eq!(expand(&theirs, input.len() + 1), None);
                assert_eq!(expand(&theirs, input.len() - 1), None);
            }
        }
    }
}

#[test]
fn the_ratio_is_close_to_the_oracle() {
    for rows in [10_u64, 100, 5000] {
        let row = |n: u64| format!(r#"{{"name":"{:x}","ok":true}},"#, n.pow(3) * 7919 % 100_003);
        let input = String::from_iter((0..rows).map(row)).into_bytes();
        let ours = Compressor::default().compress(&input, input.len()).unwrap().len();
        let theirs = lzf::compress(&input).unwrap().len();
        assert!(ours * 100 <= theirs * 105, "{rows} rows: {ours} against {theirs}");
    }
}

#[test]
fn a_false_length_gets_no_memory() {
    let mut buffer = Vec::new();
    assert!(decompress(b"\x00a", usize::MAX, &mut buffer, 0).is_err());
    assert!(decompress(&[0; 100_000], 8_000_000, &mut buffer, 0).is_err());
    assert_eq!(buffer.capacity(), 0);
}

#[test]
fn repeats_are_found_after_noise_of_any_length() {
    let (mut rng, mut compressor) = (fastrand::Rng::with_seed(1), Compressor::default());
    for noise in (0..100).chain([700, 1000, 9000]) {
        let mut input: Vec<u8> = (0..noise).map(|_| rng.u8(..)).collect();
        input.extend(b"ab".repeat(150 + noise / 10));
        let ours = compressor.compress(&input, input.len() - 200).expect("it shrinks");
        assert_eq!(lzf::decompress(ours, input.len()).unwrap(), input, "{noise} bytes of noise");
    }
}

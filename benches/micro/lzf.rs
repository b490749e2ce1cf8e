//! LZF by the length of the string, on JSON and on bytes that do not compress.

use std::iter::repeat_with;

use amber_rdb::lzf::{self, Compressor};
use divan::counter::BytesCount;
use divan::{Bencher, black_box};

const LENS: [usize; 2] = [256, 16_384];

fn json(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let records = repeat_with(|| format!(r#"{{"name":"{:x}","ok":true}},"#, random.u32(..)));
    records.flat_map(String::into_bytes).take(len).collect()
}

fn time_compression(bencher: Bencher, input: &[u8]) {
    let mut compressor = Compressor::default();
    bencher
        .counter(BytesCount::of_slice(input))
        .bench_local(|| compressor.compress(black_box(input), input.len()).map(<[u8]>::len));
}

#[divan::bench(args = LENS)]
fn compress_json(bencher: Bencher, len: usize) {
    time_compression(bencher, &json(len));
}

#[divan::bench(args = LENS)]
fn compress_noise(bencher: Bencher, len: usize) {
    let mut noise = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    time_compression(bencher, &noise);
}

#[divan::bench(args = LENS)]
fn decompress_json(bencher: Bencher, len: usize) {
    let (mut compressor, mut output) = (Compressor::default(), Vec::new());
    let packed = compressor.compress(&json(len), len).expect("JSON compresses");
    bencher
        .counter(BytesCount::new(len))
        .bench_local(|| lzf::decompress(black_box(packed), len, &mut output, 0).expect("intact"));
}

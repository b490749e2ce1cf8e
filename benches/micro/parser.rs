//! A pipeline of `SET` commands, by the length of the value.

use amber_resp::{Limits, Parsed, RequestParser, parse_command};
use divan::{Bencher, black_box};

use crate::set_commands;

const COMMANDS: usize = 1_000;
const VALUE_LENS: [usize; 2] = [16, 1_000];

#[divan::bench(args = VALUE_LENS)]
fn from_a_client(bencher: Bencher, value_len: usize) {
    let input = set_commands(COMMANDS, value_len);
    let limits = Limits::DEFAULT;
    let (mut parser, mut words) = (RequestParser::default(), Vec::new());
    bencher.counter(COMMANDS).bench_local(|| {
        words.clear();
        let mut rest = black_box(&input[..]);
        while let Ok(Parsed::Command { len }) = parser.parse(rest, limits, &mut words) {
            rest = &rest[len..];
        }
        assert!(rest.is_empty());
    });
}

#[divan::bench(args = VALUE_LENS)]
fn from_a_log(bencher: Bencher, value_len: usize) {
    let (input, mut words) = (set_commands(COMMANDS, value_len), Vec::new());
    bencher.counter(COMMANDS).bench_local(|| {
        words.clear();
        let mut rest = black_box(&input[..]);
        while let Ok(Some(len)) = parse_command(rest, &mut words) {
            rest = &rest[len..];
        }
        assert!(rest.is_empty());
    });
}

//! A client's bytes, which must give the same requests however they are cut into reads.

#![no_main]

use amber_resp::{Limits, Parsed, ProtocolError, RequestParser};
use amberkv_fuzz::within_memory;

type Request = Result<Vec<Vec<u8>>, ProtocolError>;

fn requests(input: &[u8], limits: Limits, read_len: usize) -> Vec<Request> {
    let (mut parser, mut requests) = (RequestParser::default(), Vec::new());
    let (mut start, mut arrived) = (0, 0);
    loop {
        let mut words = Vec::new();
        let (len, words) = match parser.parse(&input[start..arrived], limits, &mut words) {
            Ok(Parsed::Command { len }) => (len, words.iter().map(|word| word.to_vec()).collect()),
            Ok(Parsed::Inline { len, words }) => (len, words),
            Ok(Parsed::Incomplete) if arrived == input.len() => return requests,
            Ok(Parsed::Incomplete) => {
                arrived = input.len().min(arrived + read_len);
                continue;
            }
            Err(error) => {
                requests.push(Err(error));
                return requests;
            }
        };
        requests.push(Ok(words));
        start += len;
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let limits = Limits { authenticated: input.len().is_multiple_of(2), ..Limits::DEFAULT };
    within_memory(input, || {
        assert_eq!(
            requests(input, limits, input.len()),
            requests(input, limits, 1 + input.len() % 7)
        );
    });
});

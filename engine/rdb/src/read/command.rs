//! A command among the keys, as a forkless sync of Valkey leaves it.

use amber_resp::parse_i64;

use super::{Input, Source};
use crate::{Error, Malformed};

const BROKEN: Malformed = Malformed("a command among the keys is not an array of strings");
/// The digits of the largest length, and a carriage return.
const MAX_LINE_LEN: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command {
    /// The database that is selected at its place.
    pub db: u32,
    /// Never empty.
    pub words: Vec<Vec<u8>>,
}

impl Command {
    /// Nothing says how long it is, and a stream must not be read past its end.
    pub(super) fn read<S: Source>(input: &mut Input<S>, db: u32) -> Result<Self, Error> {
        let offset = input.offset();
        let mut words = Vec::new();
        for _ in 0..length_after(b'*', input)? {
            let len = length_after(b'$', input)?;
            words.push(input.take(len)?.to_vec());
            if input.array()? != *b"\r\n" {
                return Err(Error::new(offset, BROKEN));
            }
        }
        if words.is_empty() { Err(Error::new(offset, BROKEN)) } else { Ok(Self { db, words }) }
    }
}

fn length_after<S: Source>(mark: u8, input: &mut Input<S>) -> Result<usize, Error> {
    let offset = input.offset();
    let mut line = Vec::new();
    while line.len() <= MAX_LINE_LEN + 1 && line.last() != Some(&b'\n') {
        line.push(input.byte()?);
    }
    let digits = line.strip_prefix(&[mark]).and_then(|rest| rest.strip_suffix(b"\r\n"));
    let length = digits.and_then(parse_i64).and_then(|length| length.try_into().ok());
    length.ok_or_else(|| Error::new(offset, BROKEN))
}

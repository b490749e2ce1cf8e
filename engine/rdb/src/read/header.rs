//! The first nine bytes: a version, or a diagnosis of what the file is instead.

use super::{Input, Source};
use crate::format::HEADER_LEN;
use crate::{Cause, Error, Version, envelope};

pub(super) fn read<S: Source>(input: &mut Input<S>) -> Result<Version, Error> {
    let start = input.fetch(HEADER_LEN)?;
    let version = parse(&start[..start.len().min(HEADER_LEN)]);
    let version = version.map_err(|cause| Error::new(0, cause))?;
    input.take(HEADER_LEN)?;
    Ok(version)
}

fn parse(header: &[u8]) -> Result<Version, Cause> {
    for (magic, is_valkey) in [(&b"REDIS"[..], false), (b"VALKEY", true)] {
        let (name, digits) = header.split_at(magic.len().min(header.len()));
        if name.is_empty() || !magic.starts_with(name) || !digits.iter().all(u8::is_ascii_digit) {
            continue;
        }
        if header.len() < HEADER_LEN {
            return Err(Cause::Truncated { len: header.len() as u64 });
        }
        let number = digits.iter().fold(0, |number, digit| number * 10 + u16::from(digit - b'0'));
        return match (is_valkey, number) {
            (false, 1..) => Ok(Version::redis(number)),
            (true, 80..) => Ok(Version::valkey(number)),
            _ => Err(Cause::NotADump),
        };
    }
    if envelope::is_envelope(header) {
        envelope::Codec::of(header)?;
        return Err(Cause::Compressed("compressed Valkey"));
    }
    Err(match header {
        [] => Cause::Empty,
        [b'*', b'1'..=b'9', ..] | [b'#', ..] | [b'f', b'i', b'l', b'e', b' ', ..] => Cause::Log,
        [0x1F, 0x8B, ..] => Cause::Compressed("gzip"),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Cause::Compressed("zstd"),
        _ if header.iter().all(|&byte| byte == 0) => Cause::AllZeros,
        _ => Cause::NotADump,
    })
}

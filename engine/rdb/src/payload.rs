//! The payloads of `DUMP` and `FUNCTION DUMP`: a body, a 2-byte version and a checksum of both.

use crate::format::opcode;
use crate::read::{Input, Strings};
use crate::write::Output;
use crate::{
    Cause, Error, Malformed, RawValue, ValueWriter, Version, WriteError, WriteOptions, crc64,
};

const FOOTER_LEN: usize = 10;

/// A payload whose footer is right. Any error in [`Payload::verify`] is what Redis calls a wrong
/// version or checksum, and any later one a bad data format.
#[derive(Debug, Clone, Copy)]
pub struct Payload<'a> {
    version: Version,
    body: &'a [u8],
}

impl<'a> Payload<'a> {
    pub fn verify(bytes: &'a [u8]) -> Result<Self, Error> {
        let Some((body, &[low, high, crc @ ..])) = bytes.split_last_chunk::<FOOTER_LEN>() else {
            return Err(Error::new(0, Cause::Truncated { len: bytes.len() as u64 }));
        };
        let footer_error = |cause| Error::new(body.len() as u64, cause);
        let stored = u64::from_le_bytes(crc);
        let computed = crc64::checksum(&bytes[..bytes.len() - crc.len()]);
        if stored != computed {
            return Err(footer_error(Cause::Checksum { stored, computed }));
        }
        let number = u16::from_le_bytes([low, high]);
        let version = Version::new(number)
            .ok_or_else(|| footer_error(Cause::NewerVersion(format!("version {number}"))))?;
        Ok(Self { version, body })
    }

    pub fn version(self) -> Version {
        self.version
    }

    /// The value of a `DUMP`; [`RawValue::read`] reads it.
    pub fn value(self) -> Result<RawValue<'a>, Error> {
        let (&value_type, bytes) =
            self.body.split_first().ok_or_else(|| Error::new(0, Cause::Empty))?;
        Ok(RawValue { version: self.version, value_type, offset: 1, bytes, surroundings: None })
    }

    /// The sources of the libraries in a `FUNCTION DUMP`.
    pub fn functions(self) -> Result<Vec<Vec<u8>>, Error> {
        let mut strings = Strings::new(Input::new(self.body, 0, 0));
        let mut sources = Vec::new();
        while !strings.input.ahead().is_empty() {
            strings.release();
            let offset = strings.input.offset();
            let cause = match strings.input.byte()? {
                opcode::FUNCTION => {
                    strings.read_into(sources.push_mut(Vec::new()))?;
                    continue;
                }
                opcode::CANDIDATE_FUNCTION => Cause::Candidate("a function"),
                _ => Malformed("a record is not a function").into(),
            };
            return Err(Error::new(offset, cause));
        }
        Ok(sources)
    }
}

/// The `DUMP` payload of the value that `write` writes.
pub fn dump_value(
    options: WriteOptions,
    write: impl FnOnce(ValueWriter<'_, Vec<u8>>) -> Result<(), WriteError>,
) -> Result<Vec<u8>, WriteError> {
    let mut output = Output::new(Vec::new(), options)?;
    write(ValueWriter::new(&mut output, None))?;
    Ok(seal(output.finish()?, options.version))
}

/// The `FUNCTION DUMP` payload of these libraries.
pub fn dump_functions<'a>(
    options: WriteOptions,
    sources: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, WriteError> {
    let mut output = Output::new(Vec::new(), options)?;
    for source in sources {
        output.function(source)?;
    }
    Ok(seal(output.finish()?, options.version))
}

/// The `DUMP` payload of a value as it is stored, with the version of the server that stored it.
/// An unknown version gives way to the one that it was read as, so that the payload can be read too.
pub fn dump_raw(value: RawValue<'_>) -> Vec<u8> {
    let mut body = Vec::with_capacity(1 + value.bytes.len() + FOOTER_LEN);
    body.push(value.value_type);
    body.extend_from_slice(value.bytes);
    seal(body, value.version.read_as())
}

fn seal(mut body: Vec<u8>, version: Version) -> Vec<u8> {
    body.extend(version.number().to_le_bytes());
    with_checksum(body)
}

/// Completes a payload that has its body and its version.
pub fn with_checksum(mut covered: Vec<u8>) -> Vec<u8> {
    covered.extend(crc64::checksum(&covered).to_le_bytes());
    covered
}

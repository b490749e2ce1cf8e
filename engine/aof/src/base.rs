//! The RDB data at the start of a base, and the aux fields by which it names its place in the log.

use std::io::{self, BufReader, Read};
use std::path::Path;

use amber_disk::{DiskError, File, Operation};
use amber_rdb::support::is_foreign_format;
use amber_rdb::{Buffered, Cause, Reader, Record, Undecoded, Version, envelope};
use amber_resp::Identity;

use crate::SegmentId;

const TIME_FIELD: &str = "amber-time-ms";
/// See [`RdbInfo::as_of_ms`].
pub const AS_OF_FIELD: &str = "amber-as-of-ms";
const NEXT_FIELD: &str = "amber-next-segment";

/// The aux fields that name the writer, best first: we also say which Redis we stand in for.
const WRITERS: [(&str, &str); 3] =
    [("amberkv-ver", "AmberKV"), ("valkey-ver", "Valkey"), ("redis-ver", "Redis")];

/// The aux fields that a file starts with are looked for in this many bytes.
const HEADER_LEN: u64 = 64 << 10;

/// When a base was cut, and the segment that holds the writes after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BaseLabel {
    pub time_ms: u64,
    pub next: SegmentId,
}

impl BaseLabel {
    /// Names and values, to be written among the aux fields at the start of the base.
    pub fn aux_fields(&self) -> [(&'static str, String); 2] {
        [(TIME_FIELD, self.time_ms.to_string()), (NEXT_FIELD, self.next.to_string())]
    }
}

type StreamedRecord<'a, 'f> = Record<'a, Buffered<Box<dyn Read + 'f>>>;

/// How reading the RDB data at the start of a file went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rdb {
    /// Commands may follow the `len` bytes.
    Read {
        len: u64,
    },
    Damaged {
        offset: u64,
        problem: String,
    },
}

impl Rdb {
    /// Decodes every value, and keeps none.
    pub fn verify(file: &dyn File) -> Result<Self, DiskError> {
        Self::inspect(file, |_, _| {})
    }

    /// The same, and shows `see` each record with its offset.
    pub fn inspect(
        file: &dyn File,
        see: impl FnMut(&mut StreamedRecord<'_, '_>, u64),
    ) -> Result<Self, DiskError> {
        match Self::inspect_or_pass(file, see)? {
            (_, Some(undecoded)) => Err(unsupported(file, &undecoded)),
            (read, None) => Ok(read),
        }
    }

    /// For those who only keep the file. What cannot be decoded, and is not damaged, counts as read.
    pub fn inspect_or_pass(
        file: &dyn File,
        mut see: impl FnMut(&mut StreamedRecord<'_, '_>, u64),
    ) -> Result<(Self, Option<Undecoded>), DiskError> {
        let mut start = [0; 3];
        file.read_at(&mut start, 0)?;
        let envelope_len = envelope::is_envelope(&start).then_some(file.size()?);
        let mut read_all = || {
            let stored = amber_disk::Reader::new(file, 0);
            let plain: Box<dyn Read> = match envelope_len {
                Some(_) => Box::new(envelope::Decoder::new(BufReader::new(stored))?),
                None => Box::new(stored),
            };
            let mut reader = Reader::from_stream(plain)?;
            loop {
                let offset = reader.offset();
                let Some(mut record) = reader.next_record()? else { break };
                let offset = if let Record::Key(key, _) = &record { key.offset } else { offset };
                see(&mut record, offset);
                if let Record::Key(_, value) = record {
                    value.verify()?;
                }
            }
            let end = reader.offset();
            if envelope_len.is_some() {
                // The frame's own checksum comes last.
                let rest = io::copy(&mut reader.into_rest().1, &mut io::sink());
                rest.map_err(|error| amber_rdb::Error::new(end, error))?;
            }
            Ok::<_, amber_rdb::Error>(envelope_len.unwrap_or(end))
        };
        let error = match read_all() {
            Ok(len) => return Ok((Self::Read { len }, None)),
            Err(error) => error,
        };
        if !matches!(error.cause(), Cause::Io(_))
            && let Ok(plain) = envelope::open(&file.map()?)
            && let Some(undecoded) = Undecoded::in_file(&plain, &error)
        {
            let len = envelope_len.unwrap_or(undecoded.ending.len);
            return Ok((Self::Read { len }, Some(undecoded)));
        }
        Ok((Self::from_error(file, &error)?, None))
    }

    /// Tells damage in `file` from a failure to read it. A format that we do not know is such a
    /// failure: nothing shows that it is damaged.
    fn from_error(file: &dyn File, error: &amber_rdb::Error) -> Result<Self, DiskError> {
        match error.cause() {
            Cause::Io(cause) if !envelope::is_damage(cause) => {
                let inner = cause.get_ref().and_then(|inner| inner.downcast_ref::<DiskError>());
                let text = inner.map_or(cause, |inner| &inner.cause).to_string();
                Err(DiskError::new(
                    Operation::Read,
                    file.path(),
                    io::Error::new(cause.kind(), text),
                ))
            }
            cause if is_foreign_format(cause) => Err(unsupported(file, error)),
            cause => Ok(Self::Damaged { offset: error.offset(), problem: cause.to_string() }),
        }
    }
}

pub(crate) fn unsupported(file: &dyn File, why: &impl std::fmt::Display) -> DiskError {
    let unknown = io::Error::new(io::ErrorKind::Unsupported, why.to_string());
    DiskError::new(Operation::Read, file.path(), unknown)
}

/// What RDB data says about itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RdbInfo {
    pub len: u64,
    pub version: Option<Version>,
    /// Such as `Redis 7.4.7`. The version is the file's own text, with unprintable bytes escaped.
    pub writer: Option<String>,
    /// Unix milliseconds. Redis records whole seconds.
    pub time_ms: Option<u64>,
    /// Only from a replica that was behind: the Unix millisecond up to which it had its primary's
    /// writes, or 0 if it never had them or could not tell.
    pub as_of_ms: Option<u64>,
    pub label: Option<BaseLabel>,
    pub identity: Option<Identity>,
}

impl RdbInfo {
    /// Reads the aux fields at the start of `file`, whose first `len` bytes were found sound.
    pub fn read(file: &dyn File, len: u64) -> Result<Self, DiskError> {
        let mut header = vec![0; len.min(HEADER_LEN) as usize];
        let filled = file.read_at(&mut header, 0)?;
        if envelope::is_envelope(&header) {
            return Ok(Self::of(&envelope::peek(&file.map()?), len));
        }
        Ok(Self::of(&header[..filled], len))
    }

    pub(crate) fn of(header: &[u8], len: u64) -> Self {
        let Ok(mut reader) = Reader::new(header) else {
            return Self { len, ..Self::default() };
        };
        let mut fields = Vec::new();
        while let Ok(Some(Record::Aux { name, value })) = reader.next_record() {
            fields.push((name.text().to_vec(), value.text().to_vec()));
        }
        let field = |wanted: &str| {
            let found = fields.iter().find(|(name, _)| name == wanted.as_bytes());
            found.map(|(_, value)| value.as_slice())
        };
        let number = |name| u64::try_from(amber_resp::parse_i64(field(name)?)?).ok();
        let next = field(NEXT_FIELD).and_then(SegmentId::parse);
        Self {
            len,
            version: Some(reader.version()),
            writer: WRITERS.iter().find_map(|(name, product)| {
                Some(format!("{product} {}", field(name)?.escape_ascii()))
            }),
            time_ms: number(TIME_FIELD).or_else(|| number("ctime")?.checked_mul(1000)),
            as_of_ms: number(AS_OF_FIELD),
            label: number(TIME_FIELD).zip(next).map(|(time_ms, next)| BaseLabel { time_ms, next }),
            identity: Identity::from_aux(field),
        }
    }
}

/// Redis goes by the first bytes alone, so it takes an `.rdb` base that was emptied for a log with
/// no commands.
pub(crate) fn is_rdb(path: &Path, start: &[u8]) -> bool {
    let named_so = path.extension().is_some_and(|extension| extension == "rdb");
    start.starts_with(b"REDIS")
        || start.starts_with(b"VALKEY")
        || envelope::is_envelope(start)
        || named_so && !start.starts_with(b"*")
}

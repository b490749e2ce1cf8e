//! What is settled around the loading of a snapshot: its envelope, its version, how far its bitmaps
//! expand, and whether a fault in it is damage.

use amber_rdb::envelope::{self, MAX_RATIO};
use amber_rdb::support::{Remedy, Unloadable, Unsupported};
use amber_rdb::{Cause, Kind, Reader, Record, Undecoded, Version};
use amber_store::snapshot;

/// All Roaring bitmaps of a snapshot may become strings of this size, and [`MAX_RATIO`] times its own.
/// Twenty bytes can ask for 512 MiB.
const FREE_BITMAP_BYTES: u64 = 1 << 30;

/// Has `load` load the dump that `stored` is or holds. Both return how many bytes they have used.
pub(crate) fn admit(
    stored: &[u8],
    load: impl FnOnce(&[u8]) -> Result<u64, Unloadable>,
) -> Result<u64, Unloadable> {
    let dump = envelope::open(stored).map_err(|error| match error.cause() {
        Cause::Io(cause) if !envelope::is_damage(cause) => for_other_release(0, cause.to_string()),
        _ => error.into(),
    })?;
    let version = Reader::new(&dump)?.version();
    if !version.is_known() {
        return Err(refuse_unknown(&dump, version));
    }
    let survey = Survey::of(&dump);
    if survey.expands_too_far(&dump) {
        let problem = format!(
            "its Roaring bitmaps take {} bytes as strings, which is too much to load unasked",
            survey.bitmap_bytes
        );
        let databases = snapshot::inspect(&dump)?.needs.databases();
        return Err(Unsupported { offset: 0, problem, remedy: Remedy::Convert, databases }.into());
    }
    let len = load(&dump).map_err(|cause| match cause {
        Unloadable::Damaged { .. } if let Some(undecoded) = Undecoded::find(&dump) => {
            for_other_release(undecoded.offset, undecoded.problem)
        }
        _ => cause,
    })?;
    if survey.never_evicted_keys > 0 {
        tracing::warn!(
            "AmberKV has no never-evict marks, so {} of the loaded keys lose theirs. They can be \
             evicted unless maxmemory-policy is noeviction",
            survey.never_evicted_keys
        );
    }
    Ok(if envelope::is_envelope(stored) { stored.len() as u64 } else { len })
}

/// Whether a server refuses `dump` as it is, even if it can hold all of the data.
pub fn needs_converting(dump: &[u8]) -> bool {
    Reader::new(dump).is_ok_and(|reader| !reader.version().is_known())
        || Survey::of(dump).expands_too_far(dump)
}

/// A server does not guess at a format: its operator has to, by converting the dump.
fn refuse_unknown(dump: &[u8], version: Version) -> Unloadable {
    match snapshot::inspect(dump) {
        Ok(inspected) => inspected.needs.refusal_of_format(version).into(),
        Err(_) => for_other_release(0, Cause::NewerVersion(version.to_string()).to_string()),
    }
}

fn for_other_release(offset: u64, problem: String) -> Unloadable {
    Unsupported { offset, problem, remedy: Remedy::OtherRelease, databases: 0 }.into()
}

/// What Redis 8.12 can have in a dump.
#[derive(Default)]
struct Survey {
    bitmap_bytes: u64,
    never_evicted_keys: u64,
}

impl Survey {
    /// Loading reports any fault.
    fn of(dump: &[u8]) -> Self {
        let mut survey = Self::default();
        let Ok(mut reader) = Reader::new(dump) else { return survey };
        while reader.version().has_redis_8_12_types()
            && let Ok(Some(record)) = reader.next_record()
        {
            if let Record::Key(key, value) = record {
                survey.bitmap_bytes +=
                    value.bitmap_len().filter(|_| key.kind == Kind::String).unwrap_or(0);
                survey.never_evicted_keys += u64::from(key.is_never_evicted);
            }
        }
        survey
    }

    fn expands_too_far(&self, dump: &[u8]) -> bool {
        self.bitmap_bytes > FREE_BITMAP_BYTES + dump.len() as u64 * MAX_RATIO
    }
}

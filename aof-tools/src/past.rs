//! Some keys as they were at one moment, for `get` and `diff`.

use amber_cli::Failure;
use amber_text::Time;

use crate::convert::rewind_keys;
use crate::partial::Scope;
use crate::{Data, Databases, Playback};

/// Without what had expired by the playback's moment.
pub(crate) fn keys_as_of(
    playback: &Playback,
    databases: Databases,
    wanted: &Scope,
) -> Result<Data, Failure> {
    let (mut data, failed) = rewind_keys(playback, databases, wanted)?;
    if let Some(first) = failed.first.first() {
        return Err(Failure::Unable(format!(
            "a write to these keys cannot be run: {first}. `aof-tools convert --match` can leave \
             it out, with --skip-failing"
        )));
    }
    data.expire(playback.moment().min(Time::now()));
    Ok(data)
}

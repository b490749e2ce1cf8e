//! What a server that is kept in step records of how far it has come. `docs/formats.md` has the form.

use amber_rdb::crc64;
use amber_text::Time;
use serde::{Deserialize, Serialize};

use crate::timeline::FileTag;
use crate::{CommandId, Entry};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) v: u32,
    /// The log's `dataset_id`, or the path of one that has none.
    pub(super) source: String,
    /// The name of the follower that wrote it, which is also that of its connection.
    pub(super) owner: String,
    /// Rises whenever a follower connects.
    pub(super) run: u64,
    pub(super) state: State,
    /// The server has every write before this.
    #[serde(flatten)]
    pub(super) applied: Place,
    /// No write before this has left a key that is still to be mended.
    pub(super) verified: CommandId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum State {
    /// The base is being sent.
    Loading,
    Following,
    /// A write since the verified place has failed, so all of their keys are to be mended.
    WriteFailed,
    /// A command without keys has failed, which nothing mends.
    Diverged,
}

/// The start of a segment, or the end of a command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) next: CommandId,
    /// Of the segment's commands so far. Another log of Redis's may have the same ids.
    digest: u32,
    /// That of the last of those commands.
    time: Option<Time>,
}

impl Checkpoint {
    pub(super) fn new(source: String, owner: String, run: u64, start: Place) -> Self {
        let state = State::Loading;
        Self { v: VERSION, source, owner, run, state, applied: start, verified: start.next }
    }

    /// `None` for anything else, and for a later version.
    pub(super) fn parse(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(stored).ok().filter(|checkpoint| checkpoint.v == VERSION)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has only strings and numbers")
    }
}

impl Place {
    pub(super) fn start_of(file: FileTag) -> Self {
        Self { next: CommandId { file, offset: 0 }, digest: 0, time: None }
    }

    /// The place after `entry`, which is the next command.
    pub(super) fn after(self, entry: &Entry<'_>) -> Self {
        let digest =
            entry.args.iter().fold(self.digest.into(), |sum, word| crc64::update(sum, word));
        Self {
            next: CommandId { offset: entry.id.offset + entry.len as u64, ..entry.id },
            digest: digest as u32,
            time: entry.time,
        }
    }
}

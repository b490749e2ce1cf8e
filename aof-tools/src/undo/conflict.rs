//! Why an undo leaves a key alone, and what can be done about it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::content::Item;

pub(super) type Conflicts = BTreeMap<Item, Conflict>;

#[derive(Clone)]
pub(super) enum Conflict {
    /// A later write fails on the wanted value.
    Misfit {
        write: String,
        error: String,
    },
    /// A write fails even on the value that the server had.
    Unreplayable {
        write: String,
        error: String,
    },
    Busy,
    NotAsLogged,
    /// The answer of a cluster's node.
    Elsewhere(String),
    /// The server's error.
    Refused(String),
}

impl Conflict {
    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self::Misfit { .. } => "To give up the writes that no longer fit, add --skip-failing.",
            Self::Busy => {
                "A busy key may get through on another run, or with a longer --max-pause."
            }
            Self::NotAsLogged => "A copy of the log lacks later writes: give the server's folder.",
            Self::Elsewhere(_) => "Run it again once no slot is moving.",
            Self::Unreplayable { .. } | Self::Refused(_) => {
                "`aof-tools get --before ID` prints a key's earlier value, to put back by hand."
            }
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misfit { write, error } => {
                write!(f, "the later write {write} no longer fits: {error}")
            }
            Self::Unreplayable { write, error } => write!(f, "{write} cannot be replayed: {error}"),
            Self::Busy => f.write_str("other clients kept writing to it"),
            Self::NotAsLogged => f.write_str("the server holds something else than the log says"),
            Self::Elsewhere(answer) => {
                write!(f, "its slot is moving, or is another node's: {answer}")
            }
            Self::Refused(error) => write!(f, "the server refused: {error}"),
        }
    }
}

impl Serialize for Conflict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

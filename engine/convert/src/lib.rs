//! What both tools do with a dump: check it, convert it for another server, and send it to a live
//! one as commands. Nothing here prints: notes and progress go to the dump's [`Observer`].

mod changes;
mod check;
mod convert;
mod dump;
mod error;
mod filter;
mod fit;
mod key_list;
mod key_map;
mod origin;
mod problem;
mod replay;
mod seal;
mod sorter;
mod target;
mod unpacked;

use amber_text::Escaped;
pub use changes::{Changes, new_history, version_of};
pub use check::{Fingerprints, Report, check, require_sound, require_undamaged};
pub use convert::{Clock, Converter, Options, Router, Sink, Ttl, convert, convert_with, join};
pub use dump::{Dump, Observer, Pass};
pub use error::Error;
pub use filter::{Filter, NameFilter};
pub use fit::Fit;
pub use key_map::{KeyMap, SeriesLinks, UnusedPrefixes};
pub use origin::{Origin, Product};
pub use problem::{Problem, Verdict};
pub use replay::{ExpiryHolder, Replay, ReplayRules, Replayed, replay_base};
pub use seal::{Seal, is_command};
pub use sorter::Sorter;
pub use target::{Loss, Target, TargetArgs};
pub use unpacked::{Compression, Unpacked};

/// The name in a function library's first line; empty if there is none.
pub fn library_name(source: &[u8]) -> Escaped<Vec<u8>> {
    Escaped(amber_store::library_name(source).unwrap_or_default().to_vec())
}

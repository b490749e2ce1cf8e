//! The log's manifest and frames, and the verdict on a log. `docs/formats.md` has the bytes.
//!
//! A writer encodes with [`Manifest`], [`Frame`] and [`BaseLabel`]. Every reader, the server's
//! start-up and the tools alike, goes through [`scan`], so they cannot disagree about a log.

pub mod archive;
mod base;
mod command_base;
mod committed;
mod dataset;
mod fault;
mod frame;
mod hex;
mod in_use;
mod load;
mod manifest;
mod member;
mod names;
pub mod repair;
mod report;
mod restore_mark;
mod run;
mod scan;
pub mod signs;
mod source;
mod stamps;
mod verdict;
mod verify;

pub use amber_resp::writer::{Origin, Writer};
pub use base::{AS_OF_FIELD, BaseLabel, Rdb, RdbInfo};
pub use command_base::{timestamp_line, write_command_base};
pub use committed::{CommittedEnd, Uncommitted};
pub use dataset::{Dataset, Expired, KeyDigest, LoadTimes, Loader, Strictness, Taken};
pub use fault::Fault;
pub use frame::{
    COMMIT_FIELD, ENTRY_FIELD, Frame, FrameLine, IDENTITY_FIELD, POSITION_FIELD, Predecessor,
    STEP_FIELD, SegmentId,
};
pub use in_use::{Process, redis_servers_in, writer_of};
pub use load::{Loaded, databases_needed, load, load_until};
pub use manifest::{Entry, Manifest, ManifestError};
pub use member::{
    CommitPoint, EntryId, EntryPlace, MemberLog, MemberMark, ROSTER_PREFIX, StoredEntry,
    entry_commands,
};
pub use names::{BACKUP_FOLDER, FileNames, MEMBER_FILE, is_plain_name};
pub use report::{FileReport, Report, Role};
pub use restore_mark::{DataNames, RestoreMark};
pub use run::{Attributed, Command, Kind, Run};
pub use scan::{Tail, Visitor, check, scan, scan_ahead};
pub use signs::LOG_OFF_FILE;
pub use source::{FindError, Source};
pub use stamps::StampRange;
pub use verdict::{Damage, Rule, Torn, Verdict};
pub use verify::{FrameVerifier, SegmentLink, has_commands_from};

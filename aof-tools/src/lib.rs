//! Inspects, checks and rewinds Redis append-only logs.
//!
//! A command opens an [`Input`], and reads its [`Timeline`] into a [`Player`]. Each public module
//! is one command.

mod advice;
pub mod backup;
pub mod backups;
pub mod cat;
pub mod check;
mod content;
pub mod convert;
mod data;
pub mod diff;
mod divergence;
pub mod get;
pub mod history;
mod input;
mod line;
mod listing;
mod partial;
mod past;
pub mod repair;
pub mod replay;
pub mod restore;
mod selection;
pub mod summary;
mod timeline;
pub mod undo;
mod writer;

use amber_text::shown;

pub use check::{Check, CheckOptions};
pub use data::{Data, Databases};
pub use input::{Input, PATH_HELP, UncommittedArgs};
pub use selection::{Selection, SkipArgs};
pub use timeline::{
    CommandId, Entry, Follower, Moment, Playback, Player, Selected, Selectors, Skipped, Timeline,
};

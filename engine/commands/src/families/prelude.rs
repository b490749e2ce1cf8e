//! What every family needs to write its rows and handlers.

pub(crate) use super::row::{Family, Row};
pub(crate) use crate::args::{self, Args, Keyword, Options};
pub(crate) use crate::context::Context;
pub(crate) use crate::error::{Error, Outcome};
pub(crate) use crate::notify::Notifications as Class;
pub(crate) use crate::table::Arity::{AtLeast, Exactly};
pub(crate) use crate::table::{Categories, Flags, KeyFlags, Secrets, Tips};

macro_rules! bare_names {
    ($type:ident: $($name:ident)*) => { $(pub(crate) const $name: $type = $type::$name;)* };
}

bare_names!(Flags: WRITE READONLY DENYOOM ADMIN NOSCRIPT BLOCKING LOADING STALE FAST);
bare_names!(KeyFlags: RO RW OW RM ACCESS UPDATE INSERT DELETE);

/// Needs no data, and so runs in any state of the server.
pub(crate) const ANY_TIME: Flags = LOADING.union(STALE);

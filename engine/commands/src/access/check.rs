//! Whether a user may make a request.

use std::sync::Arc;

use super::Selector;
use super::denials::Reason;
use super::selector::KeyUse;
use crate::args::Args;
use crate::channels::Topic;
use crate::table::{Command, Flags, KeyFlags};

/// The selectors of which a request must fit one; `None` for a user who may do everything.
pub(crate) type Restrictions = Option<Arc<Vec<Selector>>>;

/// Why a request does not fit, and at which argument. The greater got further.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Denial {
    Command,
    Key(usize),
    Channel(usize),
}

/// The denial is that of the selector which came nearest to allowing the request.
pub(crate) fn check(
    selectors: &[Selector],
    command: &Command,
    args: Args<'_>,
) -> Result<(), Denial> {
    let mut nearest = Denial::Command;
    for selector in selectors {
        let Some(denial) = denial_by(selector, command, args) else { return Ok(()) };
        nearest = nearest.max(denial);
    }
    Err(nearest)
}

/// Whether one selector allows both the request, and reading any key.
pub(crate) fn allows_reading_every_key(
    selectors: &[Selector],
    command: &Command,
    args: Args<'_>,
) -> bool {
    selectors.iter().any(|selector| {
        selector.allows_every_key(KeyUse::READ) && denial_by(selector, command, args).is_none()
    })
}

/// Whether one selector allows both the request, and reading `key`.
pub(crate) fn allows_reading_key(
    selectors: &[Selector],
    command: &Command,
    args: Args<'_>,
    key: &[u8],
) -> bool {
    selectors.iter().any(|selector| {
        selector.allows_key(key, KeyUse::READ) && denial_by(selector, command, args).is_none()
    })
}

fn denial_by(selector: &Selector, command: &Command, args: Args<'_>) -> Option<Denial> {
    if !selector.allows_command(command, args) {
        return Some(Denial::Command);
    }
    if !selector.allows_every_key(KeyUse::all()) {
        // A command whose keys cannot be found is malformed, which its handler will say.
        for (index, flags) in command.find_keys(args).unwrap_or_default() {
            let is_key = !flags.contains(KeyFlags::NOT_KEY);
            if is_key && !selector.allows_key(args[index], flags.into()) {
                return Some(Denial::Key(index));
            }
        }
    }
    let (topic, mut channels) = if command.is(Flags::TO_CHANNEL) {
        (Topic::Channel, 1..2)
    } else if command.is(Flags::JOINS_CHANNELS) {
        (Topic::Channel, 1..args.len())
    } else if command.is(Flags::JOINS_PATTERNS) {
        (Topic::Pattern, 1..args.len())
    } else {
        return None;
    };
    channels.find(|&index| !selector.allows_channel(topic, args[index])).map(Denial::Channel)
}

impl Denial {
    pub(crate) fn subject<'a>(self, command: &Command, args: Args<'a>) -> (Reason, &'a [u8]) {
        match self {
            Self::Command => (Reason::Command, command.name.as_bytes()),
            Self::Key(index) => (Reason::Key, args[index]),
            Self::Channel(index) => (Reason::Channel, args[index]),
        }
    }

    pub(crate) fn explain(self, user: &[u8], command: &Command, args: Args<'_>) -> Vec<u8> {
        let (reason, object) = self.subject(command, args);
        let verb = if self == Self::Command { "run" } else { "access" };
        let (middle, kind) = (format!(" has no permissions to {verb} the '"), reason.name());
        [b"User ", user, middle.as_bytes(), object, b"' ", kind.as_bytes()].concat()
    }
}

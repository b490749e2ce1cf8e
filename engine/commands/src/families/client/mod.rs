//! `CLIENT`: naming, listing, closing and pausing connections, and client-side caching.

mod control;
mod filter;
mod kill;
mod list;
mod own;
mod tracking;

use super::prelude::*;

pub(super) fn family() -> Family {
    let any = NOSCRIPT | LOADING | STALE;
    let admin = any | ADMIN;
    let commands = vec![
        Row::new("client|caching", Exactly(3), any, tracking::caching)
            .help("(YES|NO)", "Track the keys of the next command, or not, under OPTIN or OPTOUT."),
        Row::new("client|capa", AtLeast(3), any | Flags::ALLOW_BUSY, own::capa)
            .help("<capability> ...", "Has no effect: no capability is known, not even REDIRECT."),
        Row::new("client|getname", Exactly(2), any, own::getname)
            .help("", "Give this connection's name."),
        Row::new("client|getredir", Exactly(2), any, tracking::getredir)
            .help("", "Give the id of the client that gets this connection's invalidations."),
        Row::new("client|id", Exactly(2), any, own::id).help("", "Give this connection's id."),
        Row::new("client|info", Exactly(2), any, list::info)
            .tips(Tips::VARIES)
            .help("", "Describe this connection."),
        Row::new("client|kill", AtLeast(3), admin, kill::kill).help(
            "<ip:port> | <filter> <value> [<filter> <value> ...]",
            "Close the connections that fit every filter. CLIENT LIST has the same filters.",
        ),
        Row::new("client|list", AtLeast(2), admin, list::list).tips(Tips::VARIES).help(
            "[<filter> <value> ...]",
            "Describe connections. The filters are MAXAGE, IDLE, SKIPME, and, also after NOT-: ID, \
             TYPE, USER, ADDR, LADDR, IP, NAME, LIB-NAME, LIB-VER, DB, FLAGS, CAPA.",
        ),
        Row::new("client|no-evict", Exactly(3), admin, own::no_evict)
            .help("(ON|OFF)", "Only sets a flag: no client is ever closed to save memory."),
        Row::new("client|no-touch", Exactly(3), any, own::no_touch)
            .help("(ON|OFF)", "Keep this connection's commands from counting as uses of keys."),
        Row::new("client|pause", AtLeast(3), admin, control::pause)
            .help("<milliseconds> [WRITE|ALL]", "Make all commands wait, or those that may write."),
        Row::new("client|reply", Exactly(3), any, own::reply)
            .help("(ON|OFF|SKIP)", "Send replies, send none, or drop that of the next command."),
        Row::new("client|setinfo", Exactly(4), any, own::setinfo)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("(LIB-NAME|LIB-VER) <value>", "Say which library this connection uses."),
        Row::new("client|setname", Exactly(3), any, own::setname)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("<name>", "Name this connection."),
        Row::new("client|tracking", AtLeast(3), any, tracking::tracking).help(
            "(ON|OFF) [REDIRECT <id>] [BCAST] [PREFIX <prefix> ...] [OPTIN] [OPTOUT] [NOLOOP]",
            "Be told when keys change, so as to cache them.",
        ),
        Row::new("client|trackinginfo", Exactly(2), any, tracking::trackinginfo)
            .help("", "Describe this connection's tracking."),
        Row::new("client|unblock", AtLeast(3), admin, control::unblock)
            .help("<id> [TIMEOUT|ERROR]", "End the wait of a blocked client."),
        Row::new("client|unpause", Exactly(2), admin, control::unpause)
            .help("", "End a pause of writes."),
    ];
    Family { group: "connection", category: Categories::CONNECTION, commands }
}

/// Whether `arg` is the first of two keywords rather than the second.
fn is_first_of(arg: &[u8], keywords: [&str; 2]) -> Result<bool, Error> {
    let place = keywords.iter().position(|keyword| keyword.as_bytes().eq_ignore_ascii_case(arg));
    place.map(|place| place == 0).ok_or(Error::SYNTAX)
}

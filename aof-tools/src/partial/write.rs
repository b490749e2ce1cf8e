//! A logged write, with the keys that it reads and changes.

use amber_aof::Kind;
use amber_commands::logged::{self, KeyUse};
use amber_resp::writer::Request;

use crate::Entry;

/// A command, or the part for one key of a command such as `MSET`.
pub(crate) struct Write<'a> {
    pub(crate) db: u32,
    pub(crate) args: &'a [&'a [u8]],
    pub(crate) action: Action,
    pub(crate) keys: Vec<Use<'a>>,
    /// What it is the result of, if that would have had another on other data.
    pub(crate) request: Option<Request<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// It changes the keys that it names, and those depend on each other.
    OnKeys,
    /// It is one key's share of a command that names several.
    OnOneOfSeveral,
    /// Of that database, or of all.
    Flush(Option<u32>),
    Swap(u32, u32),
    /// It changes function libraries, if anything.
    WithoutKeys,
}

/// As a [`KeyUse`], with the key's database.
#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub(crate) db: u32,
    pub(crate) name: &'a [u8],
    pub(crate) is_written: bool,
    pub(crate) is_source: bool,
    pub(crate) is_replaced: bool,
}

impl<'a> Write<'a> {
    /// Shows `take` each write of the command. `MULTI` and `EXEC` have none.
    pub(crate) fn each_of(entry: &Entry<'_>, mut take: impl FnMut(&Write<'_>)) {
        if entry.kind != Kind::Other {
            return;
        }
        let Some(parts) = logged::split(entry.args) else {
            return take(&Write::new(entry, entry.args));
        };
        for part in &parts {
            take(&Write { action: Action::OnOneOfSeveral, ..Write::new(entry, part) });
        }
    }

    fn new(entry: &Entry<'a>, args: &'a [&'a [u8]]) -> Self {
        let db = entry.db;
        let request = entry.writer.and_then(|writer| writer.request());
        let in_db = |KeyUse { key, is_written, is_source, is_replaced }| Use {
            db,
            name: key,
            is_written,
            is_source,
            is_replaced: is_replaced && request.is_none(),
        };
        let keys = logged::key_uses(args).map(in_db).collect();
        let mut write = Self { db, args, action: Action::OnKeys, keys, request };
        match args[1..] {
            _ if write.is("FLUSHALL") => write.action = Action::Flush(None),
            _ if write.is("FLUSHDB") => write.action = Action::Flush(Some(db)),
            [one, other] if write.is("SWAPDB") => {
                write.action = Action::Swap(number(one).unwrap_or(db), number(other).unwrap_or(db));
            }
            _ if write.keys.is_empty() => write.action = Action::WithoutKeys,
            [_, to] if write.is("MOVE") => {
                let db = number(to).unwrap_or(db);
                write.keys.push(Use { db, is_source: false, ..write.keys[0] });
            }
            [_, _, ref options @ ..] if write.is("COPY") => {
                let named = options.windows(2).rfind(|pair| pair[0].eq_ignore_ascii_case(b"DB"));
                write.keys[1].db = named.and_then(|pair| number(pair[1])).unwrap_or(db);
            }
            _ => {}
        }
        write
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.args[0].eq_ignore_ascii_case(name.as_bytes())
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = &Use<'a>> {
        self.keys.iter().filter(|key| key.is_written)
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Use<'a>> {
        self.keys.iter().filter(|key| key.is_source)
    }

    /// It may also read any key whose name begins with one of these.
    pub(crate) fn source_prefixes(&self) -> impl Iterator<Item = &'a [u8]> {
        logged::key_prefixes(self.args)
    }

    /// Whether it can make one key from another.
    pub(crate) fn links_keys(&self) -> bool {
        self.keys.len() > 1
    }
}

fn number(word: &[u8]) -> Option<u32> {
    amber_resp::parse_i64(word)?.try_into().ok()
}

//! The filters of `CLIENT LIST` and `CLIENT KILL`: Redis's, and those that Valkey adds.

use std::time::Duration;

use amber_resp::parse_i64;
use bstr::ByteSlice;
use indexmap::IndexSet;

use super::is_first_of;
use crate::client::{Client, ClientKind};
use crate::client_line::ClientLine;
use crate::families::prelude::*;
use crate::{ClientId, Status};

/// The letters of Valkey's flags, of which some are never set here.
const FLAGS: &[u8] = b"OSMPxbtRBdcuArUeTIiEN";

/// A client must fit every one of them.
pub(super) struct Filters<'a> {
    /// Each with the outcome that it must have.
    tests: Vec<(Test<'a>, bool)>,
    ids: IndexSet<ClientId>,
    skips_caller: bool,
}

enum Test<'a> {
    Id(IndexSet<ClientId>),
    Kind(ClientKind),
    Db(usize),
    MinAge(Duration),
    MinIdle(Duration),
    Flags(&'a [u8]),
    Capabilities(&'a [u8]),
    Text(Attribute, &'a [u8]),
}

type Attribute = for<'c> fn(&ClientLine<'c>) -> &'c [u8];

/// The command that the filters are of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    List,
    Kill,
}

impl<'a> Filters<'a> {
    pub(super) fn parse(
        cx: &mut Context<'_>,
        args: Args<'a>,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let mut filters = Self {
            tests: Vec::new(),
            ids: IndexSet::new(),
            skips_caller: purpose == Purpose::Kill,
        };
        let mut options = Options::new(args);
        while let Some(keyword) = options.keyword() {
            let value = options.value()?;
            match keyword.as_bytes() {
                b"SKIPME" => filters.skips_caller = is_first_of(value, ["YES", "NO"])?,
                b"ID" => filters.ids.extend(ids(value, &mut options, purpose)?),
                b"NOT-ID" => {
                    filters.tests.push((Test::Id(ids(value, &mut options, purpose)?), false))
                }
                b"MAXAGE" => filters.tests.push((Test::MinAge(seconds(value, "maxage")?), true)),
                b"IDLE" => filters.tests.push((Test::MinIdle(seconds(value, "idle")?), true)),
                name => {
                    let negated = name.strip_prefix(b"NOT-");
                    let test = Test::parse(cx, negated.unwrap_or(name), value)?;
                    filters.tests.push((test, negated.is_none()));
                }
            }
        }
        Ok(filters)
    }

    /// In the order of `ID`, or else of their ids. Those that only wait to be closed are left out.
    pub(super) fn choose<'c>(&self, cx: &'c Context<'_>) -> Vec<ClientLine<'c>> {
        let others = cx.shared.clients.iter().map(|Client { session, output, .. }| ClientLine {
            session,
            db: session.db,
            reply: &output.reply,
            shared: cx.shared,
        });
        let mut lines =
            Vec::from_iter(others.chain((!self.skips_caller).then(|| cx.client_line())));
        lines.retain(|line| {
            line.session.ending != Some(Status::Killed)
                && (self.ids.is_empty() || self.ids.contains(&line.session.id))
                && self.tests.iter().all(|(test, outcome)| test.holds_for(line) == *outcome)
        });
        lines.sort_by_key(|line| (self.ids.get_index_of(&line.session.id), line.session.id));
        lines
    }
}

impl<'a> Test<'a> {
    fn parse(cx: &mut Context<'_>, name: &[u8], value: &'a [u8]) -> Result<Self, Error> {
        let letters = |known: &[u8], what: &str| match value.find_not_byteset(known) {
            None => Ok(value),
            Some(_) => Err(Error::new(format!(
                "ERR Unknown {what} found in the provided filter: {}",
                value.as_bstr()
            ))),
        };
        Ok(match name {
            b"TYPE" => Self::Kind(ClientKind::named(value).ok_or_else(|| {
                Error::new(format!("ERR Unknown client type '{}'", value.as_bstr()))
            })?),
            b"DB" => Self::Db(database(value, cx.db.store().databases())?),
            b"FLAGS" => Self::Flags(letters(FLAGS, "flags")?),
            b"CAPA" => Self::Capabilities(letters(b"r", "capa")?),
            b"USER" if cx.shared.access.user(value).is_none() => {
                return Err(Error::new(format!("ERR No such user '{}'", value.as_bstr())));
            }
            b"USER" => Self::Text(|line| &line.session.user_name, value),
            b"NAME" => Self::Text(|line| &line.session.name, value),
            b"LIB-NAME" => Self::Text(|line| &line.session.library_name, value),
            b"LIB-VER" => Self::Text(|line| &line.session.library_version, value),
            b"ADDR" => Self::Text(|line| line.session.endpoints.remote.as_bytes(), value),
            b"LADDR" => Self::Text(|line| line.session.endpoints.local.as_bytes(), value),
            b"IP" => Self::Text(|line| line.session.endpoints.remote_host().as_bytes(), value),
            _ => return Err(Error::SYNTAX),
        })
    }

    fn holds_for(&self, line: &ClientLine<'_>) -> bool {
        let (session, now) = (line.session, line.shared.now.uptime);
        match *self {
            Self::Id(ref ids) => ids.contains(&session.id),
            Self::Kind(kind) => kind == session.kind(),
            Self::Db(db) => db == line.db,
            Self::MinAge(age) => now - session.connected_at >= age,
            Self::MinIdle(time) => now - session.active_at >= time,
            Self::Flags(letters) => letters.find_not_byteset(line.flags()).is_none(),
            // `CLIENT CAPA` grants none.
            Self::Capabilities(letters) => letters.is_empty(),
            // A client that has set no name does not have the empty one.
            Self::Text(attribute, text) => !text.is_empty() && attribute(line) == text,
        }
    }
}

/// `first`, and the numbers that follow it.
fn ids(
    first: &[u8],
    options: &mut Options<'_>,
    purpose: Purpose,
) -> Result<IndexSet<ClientId>, Error> {
    let more = options.rest().iter().take_while(|word| parse_i64(word).is_some()).count();
    let id = |word: &[u8]| match (parse_i64(word), purpose) {
        (Some(id @ 1..), _) | (Some(id), Purpose::List) => Ok(ClientId::from(id)),
        (None, Purpose::List) => Err(Error::fixed("ERR Invalid client ID")),
        (_, Purpose::Kill) => Err(Error::fixed("ERR client-id should be greater than 0")),
    };
    [first].iter().chain(options.values(more).unwrap_or_default()).map(|word| id(word)).collect()
}

fn seconds(arg: &[u8], name: &str) -> Result<Duration, Error> {
    match parse_i64(arg) {
        Some(seconds @ 1..) => Ok(Duration::from_secs(seconds.unsigned_abs())),
        Some(_) => Err(Error::new(format!("ERR {name} should be greater than 0"))),
        None => Err(Error::new(format!("ERR {name} is not an integer or out of range"))),
    }
}

fn database(arg: &[u8], databases: usize) -> Result<usize, Error> {
    let index = parse_i64(arg).ok_or(Error::fixed("ERR DB is not an integer or out of range"))?;
    usize::try_from(index).ok().filter(|&index| index < databases).ok_or_else(|| {
        Error::new(format!("ERR DB number should be between 0 and {}", databases - 1))
    })
}

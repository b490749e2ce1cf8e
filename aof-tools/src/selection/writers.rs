//! The options that choose commands by who made them.

use std::ffi::OsString;

use amber_aof::{Origin, Writer};
use amber_resp::Glob;
use amber_resp::writer::as_recorded;
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub(crate) struct WriterFilter {
    /// Only the writes of this ACL user, or of those that match this pattern
    #[arg(long = "user", value_name = "GLOB", value_parser = Pattern::parser())]
    users: Vec<Pattern>,
    /// Only the writes of clients with such a name, from CLIENT SETNAME
    #[arg(long = "client-name", value_name = "GLOB", value_parser = Pattern::parser())]
    client_names: Vec<Pattern>,
    /// Only the writes from such an address: HOST:PORT, or a HOST alone
    #[arg(long = "addr", value_name = "GLOB", value_parser = Pattern::parser())]
    addrs: Vec<Pattern>,
    /// Only what these made
    #[arg(long = "origin", value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = origin_parser())]
    origins: Vec<Origin>,
}

impl WriterFilter {
    pub(crate) fn is_active(&self) -> bool {
        !(self.users.is_empty()
            && self.client_names.is_empty()
            && self.addrs.is_empty()
            && self.origins.is_empty())
    }

    pub(super) fn selects(&self, writer: &Writer<'_>) -> bool {
        (self.origins.is_empty() || self.origins.contains(&writer.origin))
            && (self.users.is_empty() || any_matches(&self.users, writer.user().as_deref()))
            && (self.client_names.is_empty()
                || any_matches(&self.client_names, writer.name().as_deref()))
            && (self.addrs.is_empty() || self.selects_addr(writer))
    }

    fn selects_addr(&self, writer: &Writer<'_>) -> bool {
        let host = writer.host();
        let host = host.as_deref();
        let bare_ipv6 = host.and_then(|host| host.strip_prefix(b"[")?.strip_suffix(b"]"));
        [host, bare_ipv6, writer.addr().as_deref()]
            .into_iter()
            .any(|spelling| any_matches(&self.addrs, spelling))
    }
}

fn any_matches(patterns: &[Pattern], text: Option<&[u8]>) -> bool {
    text.is_some_and(|text| patterns.iter().any(|pattern| pattern.matches(text)))
}

/// A name, or a pattern as in `SCAN`.
#[derive(Debug, Clone)]
struct Pattern {
    glob: Vec<u8>,
    /// What the log has if it is a name, which may be cut there or contain `[`.
    recorded: Vec<u8>,
}

impl Pattern {
    fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text: OsString| match text.into_encoded_bytes() {
            glob if glob.is_empty() => Err("it is empty"),
            glob => Ok(Self { recorded: as_recorded(&glob), glob }),
        })
    }

    fn matches(&self, text: &[u8]) -> bool {
        text == self.recorded || Glob(&self.glob).matches(text)
    }
}

fn origin_parser() -> impl TypedValueParser<Value = Origin> {
    PossibleValuesParser::new(Origin::ALL.map(Origin::name)).map(|name| {
        let is_named = |origin: &Origin| name.eq_ignore_ascii_case(origin.name());
        Origin::ALL.into_iter().find(is_named).expect("it is one of the possible values")
    })
}

//! Whether amberkv will load a sound dump, as the reports tell it.

use std::fmt;
use std::path::Path;

use amber_rdb::Version;
use amber_rdb::support::{DEFAULT_DATABASES, Found, Needs};
use amber_text::{Counted, Escaped};
use serde::Serialize;

/// It displays as nothing if a server with default settings loads and understands the dump.
#[derive(Debug, Serialize)]
pub struct Fit {
    /// What amberkv cannot hold.
    unsupported: Vec<Finding>,
    /// What it holds without having its commands.
    carried: Vec<Finding>,
    #[serde(skip)]
    databases: u32,
    #[serde(skip)]
    way_out: Option<String>,
}

#[derive(Debug, Serialize)]
struct Finding {
    what: String,
    count: u64,
    first_key: Option<Escaped<Vec<u8>>>,
}

impl Fit {
    pub fn new(needs: &Needs, version: Option<Version>, path: &Path) -> Self {
        let unknown = version.filter(|version| !version.is_known());
        let format = unknown.map(|version| Finding {
            what: format!("the format {version}"),
            count: 1,
            first_key: None,
        });
        let refusal = match unknown {
            Some(version) => Some(needs.refusal_of_format(version)),
            None => needs.refusal(usize::MAX),
        };
        let unsupported = needs.foreign().map(Finding::new);
        Self {
            unsupported: format.into_iter().chain(unsupported).collect(),
            carried: needs.carried().map(Finding::new).collect(),
            databases: needs.databases(),
            way_out: refusal.map(|refusal| refusal.way_out_of_dump(path)),
        }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.databases > DEFAULT_DATABASES {
            writeln!(f, "A server needs `databases {}`.", self.databases)?;
        }
        if !self.carried.is_empty() {
            writeln!(f, "amberkv carries these unchanged, but lacks their commands:")?;
            self.carried.iter().try_for_each(|finding| writeln!(f, "  {finding}"))?;
        }
        let Some(way_out) = &self.way_out else { return Ok(()) };
        writeln!(f, "amberkv will not load it, as it cannot hold:")?;
        self.unsupported.iter().try_for_each(|finding| writeln!(f, "  {finding}"))?;
        writeln!(f, "{way_out}")
    }
}

impl Finding {
    fn new((what, found): (impl fmt::Display, &Found)) -> Self {
        let first_key = found.key.clone().map(|(_, name)| Escaped(name));
        Self { what: what.to_string(), count: found.count, first_key }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, count, first_key } = self;
        match first_key {
            Some(key) => write!(f, "{what}: {}, such as \"{key:.60}\"", Counted(*count, "key")),
            None => f.write_str(what),
        }
    }
}

//! Who made a write, as the tools show it.

use std::fmt;

use amber_aof::Writer;
use amber_text::Escaped;
use serde::Serialize;

/// As text it is one word: `user@address/name`, or an origin such as `expiry`.
#[derive(Debug, Serialize)]
pub(crate) struct ShownWriter {
    origin: &'static str,
    user: Option<Escaped<Vec<u8>>>,
    addr: Option<Escaped<Vec<u8>>>,
    client_name: Option<Escaped<Vec<u8>>>,
}

impl From<Writer<'_>> for ShownWriter {
    fn from(writer: Writer<'_>) -> Self {
        let [user, addr, client_name] = [writer.user(), writer.addr(), writer.name()]
            .map(|text| text.map(|text| Escaped(text.into_owned())));
        Self { origin: writer.origin.name(), user, addr, client_name }
    }
}

impl fmt::Display for ShownWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(user), Some(addr)) = (&self.user, &self.addr) else {
            return f.write_str(self.origin);
        };
        let name = self.client_name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        f.write_str(&format!("{user}@{addr}{name}").replace(' ', "\\x20"))
    }
}

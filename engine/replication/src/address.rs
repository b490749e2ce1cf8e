//! Where a server takes connections.

use std::fmt::{self, Display};

use amber_resp::parse_i64;
use bstr::ByteSlice;

const MAX_HOST_LEN: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// The error is the cause.
    pub fn parse(host: &[u8], port: &[u8]) -> Result<Self, &'static str> {
        let port = parse_i64(port).and_then(|port| port.try_into().ok());
        Ok(Self { host: Self::parse_host(host)?, port: port.ok_or("Invalid master port")? })
    }

    /// From `HOST:PORT`, where an IPv6 address may stand in brackets. The error is the cause.
    pub fn parse_joined(text: &[u8]) -> Result<Self, &'static str> {
        const FORM: &str = "An address is HOST:PORT, with a port from 1 to 65535";
        let (host, port) = text.rsplit_once_str(":").ok_or(FORM)?;
        let host = host.strip_prefix(b"[").and_then(|host| host.strip_suffix(b"]")).unwrap_or(host);
        Self::parse(host, port).ok().filter(|address| address.port != 0).ok_or(FORM)
    }

    /// A host is shown in `INFO`, where it must not pass for another field.
    pub fn parse_host(host: &[u8]) -> Result<String, &'static str> {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b",=".contains(byte);
        let is_valid = (1..=MAX_HOST_LEN).contains(&host.len()) && host.iter().all(is_plain);
        is_valid
            .then(|| String::from_utf8_lossy(host).to_ascii_lowercase())
            .ok_or("Invalid host name")
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

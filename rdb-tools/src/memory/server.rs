//! The server whose memory is estimated.

use std::fmt;

use amber_convert::{Origin, Product, Target};
use amber_rdb::Version;

use super::amberkv::AmberKv;
use super::layout::Layout;
use super::redis::Redis;

/// With its major and minor version.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Server {
    Redis((u32, u32)),
    Valkey((u32, u32)),
    AmberKv,
}

impl Server {
    /// The writer, or if it is not named, the likeliest writer of this format.
    pub(super) fn that_wrote(origin: &Origin, format: Version) -> Self {
        match (origin.writer, origin.release()) {
            (Some(Product::AmberKV), _) => Self::AmberKv,
            (Some(Product::Valkey), Some(release)) => Self::Valkey(release),
            // A development build is 255.255.255.
            (Some(Product::Redis), Some(release @ (..255, _))) => Self::Redis(release),
            _ => match format.number() {
                ..=9 => Self::Redis((6, 2)),
                10 => Self::Redis((7, 0)),
                11 => Self::Redis((7, 2)),
                12 => Self::Redis((7, 4)),
                13 => Self::Redis((8, 6)),
                _ if format.is_valkey() => Self::Valkey((9, 1)),
                _ => Self::Redis((8, 8)),
            },
        }
    }

    pub(super) fn layout(self) -> Box<dyn Layout> {
        match self {
            Self::AmberKv => Box::new(AmberKv),
            _ => Box::new(Redis(self)),
        }
    }
}

impl From<Target> for Server {
    fn from(target: Target) -> Self {
        match target {
            Target::Redis(release) => Self::Redis(release),
            Target::Valkey(release) => Self::Valkey(release),
            Target::Amberkv => Self::AmberKv,
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Redis((major, minor)) => write!(f, "Redis {major}.{minor}"),
            Self::Valkey((major, minor)) => write!(f, "Valkey {major}.{minor}"),
            Self::AmberKv => f.write_str("AmberKV"),
        }
    }
}

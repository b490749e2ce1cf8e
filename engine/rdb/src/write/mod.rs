//! The writer. It takes no lock and logs nothing, so a forked child can run it.

mod array;
mod file;
mod output;
mod relabel;
mod stream;
mod value;

pub use file::Writer;
pub use relabel::{relabel, relabel_undecoded};
pub use stream::StreamWriter;
pub use value::{Collection, ItemWriter, ValueWriter};

pub(crate) use output::Output;

use crate::Version;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WriteOptions {
    /// 9 or later.
    pub version: Version,
    /// Whether long strings are compressed.
    pub compress: bool,
    /// Without it a dump's final checksum is zero. Block sums and payloads keep theirs.
    pub checksum: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { version: Version::REDIS_7_2, compress: true, checksum: true }
    }
}
